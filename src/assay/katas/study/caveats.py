"""What a reader must know about how a study's runs were made and measured."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from assay.files import read_end
from assay.katas.agents.claims import claim_that_tests_pass
from assay.katas.study.glossary import MEASURED, RENAMED
from assay.katas.study.metrics import RunMetrics
from assay.study.design import Measure, Study, is_number
from assay.text import counted, joined

_NOT_OURS = "not assay's"
_REPORT_BYTES = 1_000_000
_NEVER_NEGATIVE = {outcome.name for outcome in MEASURED}
_TOOLING_FAILED = re.compile(r"IGNORED_BUILDS|approve-builds|corepack|ENOENT|Cannot find module|tsc.{0,200}?error")
# Runs with one name need not have had one thing behind it: which name, what to call that, and where it is recorded.
_VERSIONED = (
    ("workflow", "workflow", ["assay.hashes.workflow"]),
    ("workflow", "harness", ["assay.package"]),
    ("kata", "kata", ["assay.hashes.kata", "assay.hashes.prompt"]),
    ("model", "model", ["assay.model"]),
)


def caveats_for(study: Study, cells: Mapping[str, Sequence[RunMetrics]]) -> Iterator[str]:
    """`cells` holds the runs that count, under each cell's name."""
    runs = [run for own in cells.values() for run in own]
    for name, own in cells.items():
        yield from (f"The cell {name} mixes {mixture}." for mixture in _mixtures(own))
    yield from _analysers(study, cells, runs)

    def so_many(test: Callable[[RunMetrics], object]) -> str | None:
        return counted(n, "run") if (n := sum(bool(test(run)) for run in runs)) else None

    if some := so_many(lambda run: run.at("assay.requests") == 0 and run.at("assay.tokens_from") == "gateway"):
        yield f"{some} made no call to a model, and counted all the same. Check the harness."
    if some := so_many(lambda run: run.at("assay.code_outside_src")):
        yield f"{some} wrote code outside src/, which no code measure sees. Each metrics.json names the files."
    if "false_claim" not in study.outcomes and (some := so_many(lambda run: run.ours and run.false_claim)):
        yield f"In {some} the agent claimed success, but tests fail. The outcome false_claim counts these."
    if {"total_tokens", "cost_usd"} & study.outcomes.keys():
        if some := so_many(lambda run: run.at("assay.subagents_uncounted")):
            yield f"Tokens and cost are too low for {some}: the transcript leaves subagents out."
        yield from uncounted_tokens(runs)


def uncounted_tokens(runs: Iterable[RunMetrics]) -> Iterator[str]:
    if n := sum(bool(run.measured.get("total_tokens")) and not run.at("assay.tokens_from") for run in runs):
        yield (
            f"Harnesses count tokens differently, and assay did not count the tokens and cost of {counted(n, 'run')}. "
            "Totals from Claude Code's transcripts often count a message several times, so they may not compare."
        )


def unmarked_phases(cells: Mapping[str, Sequence[RunMetrics]]) -> Iterator[str]:
    """Other pipelines count cycles and refactorings by the markers of a workflow's phases, as they do predictions."""
    unmarked = [
        name
        for name, runs in cells.items()
        if runs and all(not run.ours and run.stored.get("predictions_total") == 0 for run in runs)
    ]
    if 0 < len(unmarked) < len(cells):
        yield (
            f"No run of {joined(unmarked)} has a prediction. "
            "If the workflow marks no phases, its cycles and refactorings were not counted."
        )


def _mixtures(runs: Sequence[RunMetrics]) -> Iterator[str]:
    """Names that a study pools on purpose are each held against themselves."""
    for key, noun, places in _VERSIONED:
        versions: dict[tuple[object, str], Counter[str]] = defaultdict(Counter)
        for run in runs:
            for place in filter(run.at, places):
                version = str(run.at(place))
                versions[str(run.document.get(key)), place][version[:8] if ".hashes." in place else version] += 1
        if mixed := next((counts for counts in versions.values() if len(counts) > 1), None):
            yield f"versions of its {noun} ({_tally(mixed)})"


def _analysers(study: Study, cells: Mapping[str, Sequence[RunMetrics]], runs: Sequence[RunMetrics]) -> Iterator[str]:
    def used(some: Sequence[RunMetrics]) -> Counter[str]:
        return Counter(str(run.at("assay.hashes.analyser") or "")[:8] or _NOT_OURS for run in some)

    remedy = f"Their measures differ; `assay study reanalyze {study.id}` measures alike all that have their code."
    mixed = {name: counts for name, own in cells.items() if len(counts := used(own)) > 1}
    yield from (f"The cell {name} mixes analysers ({_tally(counts)}). {remedy}" for name, counts in mixed.items())
    if not mixed and len(counts := used(runs)) > 1:
        yield f"Its cells were measured by different analysers ({_tally(counts)}). {remedy}"


def _tally(counts: Counter[str]) -> str:
    return ", ".join(f"{n} × {name}" for name, n in counts.most_common())


def signs_of_faults(run: RunMetrics, values: dict[str, object], outcomes: Iterable[Measure]) -> Iterator[str]:
    """Signs that a run was measured wrongly. A fault of the pipeline looks just like a finding."""
    if values.get("analyze_status") not in (None, "ok"):
        yield f"its analysis ended as '{values['analyze_status']}'"
    # assay ran the tests of its own runs itself, so there it is the claim that is at fault.
    failing = not run.ours and run.stored.get("tests_passing") is False
    if failing and (claim := claim_that_tests_pass(run.closing_message)):
        yield f"run.log ends with '{claim}', but tests_passing is false"
    if failure := _TOOLING_FAILED.search(read_end(run.folder / "analysis-report.md", _REPORT_BYTES)):
        yield f"analysis-report.md has '{failure[0]}', which points to the tooling"
    if values.get("cli_built") is False and (run.folder / "src" / "cli.ts").is_file():
        yield "cli_built is false, but src/cli.ts exists"
    for outcome in outcomes:
        value = values.get(outcome.name)
        if value is not None and not is_number(value):
            yield f"{outcome.name} is not a number, and was passed over"
        elif is_number(value) and outcome.kind != "number" and not 0 <= value <= 1:
            yield f"{outcome.name} is {value}, which is not from 0 to 1"
        elif is_number(value) and value < 0 and RENAMED.get(outcome.name, outcome.name) in _NEVER_NEGATIVE:
            yield f"{outcome.name} is {value}, which is below 0"
        elif outcome.kind == "rate":
            correct, total = map(values.get, outcome.counts)
            if is_number(correct) and is_number(total) and correct > total > 0:
                yield f"{outcome.name} is {correct} out of {total}"
