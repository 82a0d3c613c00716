"""Measuring a study's folders again. The values that this replaces are kept beside the new ones."""

from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from typing import Any, Literal

from assay.errors import AssayError, UsageError
from assay.hashing import digest
from assay.katas.activity.tdd import measure_process
from assay.katas.analysis import analyse, analyser_hash, usage_from_transcript
from assay.katas.kata import read_kata
from assay.katas.run_folders import Document, RunFolder, merged
from assay.katas.sandbox import find_sandbox
from assay.llm.models import Catalog
from assay.study.katas.metrics import SECTION_PREFIXES, Metrics
from assay.study.katas.names import kata_parts
from assay.study.katas.task import Katas
from assay.study.task import Task


@dataclass(frozen=True)
class Reanalysed:
    run: str
    state: Literal["measured", "current", "skipped", "failed"]
    detail: str = ""


async def reanalyse(task: Task, *, force: bool) -> AsyncIterator[Reanalysed]:
    """One run after another, so that a scenario's time limit means what it did."""
    if not isinstance(task, Katas):
        raise UsageError(f"{task.study.id} is a study of essays, whose outcomes are worked out afresh each time.")
    for cell, runs in task.matched.items():
        for run in runs:
            if run.left_out and not run.awaits_analysis:
                yield Reanalysed(run.folder.name, "skipped", run.left_out)
                continue
            try:
                yield await _one(task, run, kata_parts(cell)[run.identity.kata], force)
            except AssayError as error:
                yield Reanalysed(run.folder.name, "failed", str(error))


async def _one(task: Katas, run: Metrics, names: tuple[str, str], force: bool) -> Reanalysed:
    project, folder, name = task.project, RunFolder(run.folder), run.folder.name
    changes: Document = {}
    if (run.folder / "src").is_dir() or run.at("assay.run_id"):
        kata = read_kata(task.experiments.folder / "katas", *names)
        mutation = task.wants_mutation or run.measured.get("mutation_score") is not None
        same = (run.at("assay.hashes.analyser"), run.at("assay.hashes.kata")) == (analyser_hash(), kata.hash)
        if same and run.stored["analyze_status"] == "ok" and (run.at("assay.mutation") or not mutation) and not force:
            return Reanalysed(name, "current")
        memory_mb = project.settings.katas.memory_mb
        changes = await analyse(find_sandbox(project), kata, folder, mutation=mutation, memory_mb=memory_mb)
    elif any(run.folder.glob("transcript*")):
        # Its code measures stay another analyser's, so it is like neither an untouched run nor a whole new one.
        partly = {"hashes": {"analyser": digest("transcript alone", analyser_hash())}}
        changes = merged(measure_process(run.folder, "typescript"), {"assay": partly})
    else:
        return Reanalysed(name, "skipped", "it has neither code nor a transcript")

    if not run.at("assay.run_id"):  # Our own runs' tokens were counted as they were spent.
        model = str(run.document.get("cli_model") or run.identity.model)
        changes = merged(changes, _known(usage_from_transcript(run.folder, Catalog(project), model) or {}))
    document = merged(run.document, dict(_blanked_zeros(run)), {"assay": {}}, changes)
    if document == run.document:
        return Reanalysed(name, "current")
    folder.keep_earlier_metrics()
    folder.write(document)
    status = str(changes.get("analyze_status", "ok"))
    return Reanalysed(name, "measured") if status == "ok" else Reanalysed(name, "failed", status)


def _known(sections: Document) -> Document:
    return {name: {key: v for key, v in values.items() if v is not None} for name, values in sections.items() if values}


def _blanked_zeros(run: Metrics) -> Iterator[tuple[str, Any]]:
    """Once a run is ours its zeros are believed, so those that stood for no measurement become null."""
    for section, prefix in SECTION_PREFIXES.items():
        if isinstance(values := run.document.get(section), dict):
            yield section, {key: None for key in values if run.measured.get(prefix + key) is None}
