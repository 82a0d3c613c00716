"""Measuring a study's folders again. The values that this replaces are kept beside the new ones.

Figures that a lab made by text matching can change. Text matching misses methods and callbacks, counts comments in
Code Mass, takes tests from one file and complexity only from files directly in `src/`, counts the phases that an agent
announced, and counts Claude's tokens once for each line of a message and without subagents. Tokens are counted again
from the transcript, at today's prices. Without a transcript they stay as they were.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

from assay.errors import AssayError, UsageError
from assay.hashing import digest
from assay.katas.activity.tdd import measure_process
from assay.katas.agents.usage import usage_from_transcript
from assay.katas.analysis import analyse, analyser_hash
from assay.katas.kata import read_kata
from assay.katas.run_folders import MetricsJson, RunFolder, merged
from assay.katas.sandbox import find_sandbox
from assay.katas.study.experiments import kata_parts
from assay.katas.study.metrics import SECTION_PREFIXES, RunMetrics
from assay.katas.study.source import KataRuns
from assay.llm.models import Catalog
from assay.study.source import RunSource


@dataclass(frozen=True)
class Reanalysed:
    run: str
    state: Literal["measured", "current", "skipped", "failed"]
    detail: str = ""


async def reanalyse(source: RunSource, on_each: Callable[[Reanalysed], None], *, force: bool) -> list[Reanalysed]:
    """Measures one run at a time, since a busy machine could make a scenario pass its time limit."""
    if not isinstance(source, KataRuns):
        raise UsageError(f"{source.study.id} is not a study of katas. Its outcomes are worked out afresh each time.")
    done = []
    for cell, runs in source.matched.items():
        for run in runs:
            try:
                done.append(await _one(source, run, kata_parts(cell)[run.names.kata], force))
            except AssayError as error:
                done.append(Reanalysed(run.folder.name, "failed", str(error)))
            on_each(done[-1])
    return done


async def _one(source: KataRuns, run: RunMetrics, names: tuple[str, str], force: bool) -> Reanalysed:
    project, folder, name = source.project, RunFolder(run.folder), run.folder.name
    if run.left_out and not run.awaits_analysis:
        return Reanalysed(name, "skipped", run.left_out)
    if (run.folder / "src").is_dir() or run.at("assay.run_id"):
        kata = read_kata(source.experiments.folder / "katas", *names)
        mutation = source.wants_mutation or run.measured.get("mutation_score") is not None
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
        model = str(run.document.get("cli_model") or run.names.model)
        changes = merged(changes, _known(usage_from_transcript(run.folder, Catalog(project), model) or {}))
    document = merged(run.document, dict(_blanked_zeros(run)), {"assay": {}}, changes)
    if document == run.document:
        return Reanalysed(name, "current")
    folder.keep_earlier_metrics()
    folder.write(document)
    status = str(changes.get("analyze_status", "ok"))
    return Reanalysed(name, "measured") if status == "ok" else Reanalysed(name, "failed", status)


def _known(sections: MetricsJson) -> MetricsJson:
    return {name: {key: v for key, v in values.items() if v is not None} for name, values in sections.items() if values}


def _blanked_zeros(run: RunMetrics) -> Iterator[tuple[str, Any]]:
    """Once a run is ours its zeros are believed, so those that stood for no measurement become null."""
    for section, prefix in SECTION_PREFIXES.items():
        if isinstance(values := run.document.get(section), dict):
            yield section, {key: None for key in values if run.measured.get(prefix + key) is None}
