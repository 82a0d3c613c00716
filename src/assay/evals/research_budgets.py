"""The eval that sets research at several budgets against a single call on the same sources."""

from collections.abc import Iterable
from pathlib import Path

from assay.config import Project
from assay.evals import definitions
from assay.evals.samples import load_samples
from assay.files import write_text
from assay.research.candidates import RUBRIC
from assay.research.knobs import inherited


def budgets_eval(
    project: Project, name: str, questions: Path, sources: Path | None, budgets: Iterable[int], model: str, judge: str
) -> definitions.Definition:
    """Writes the judge's rubric beside the eval, for the user to edit, unless it is there already."""
    knobs = inherited(project) | ({"sources_path": project.shorten(sources.resolve())} if sources else {})
    shared = {key: value for key, value in knobs.items() if key.startswith(("sources_", "judgement_"))}
    candidates = [{"name": "single call", "workflow": "single_call", "model": model, "knobs": shared}]
    candidates += [
        {"name": f"budget {units}", "workflow": "research", "model": model, "knobs": knobs | {"budget": units}}
        for units in sorted(set(budgets))
    ]
    by_target = ["contains"] if all(sample.target not in (None, "") for sample in load_samples(questions)) else []
    if not (rubric := definitions.file_of(project, name).with_suffix(".rubric.md")).exists():
        write_text(rubric, f"{RUBRIC}\n")
    scorers = [f"pairwise:{project.shorten(rubric)}", *by_target, "quotations"]
    fields = {"data": project.shorten(questions.resolve()), "candidates": candidates, "scorers": scorers}
    return definitions.Definition.model_validate(fields | {"judge": judge})
