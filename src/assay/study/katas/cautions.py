"""What a reader must know about how a study's runs were made and measured."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from assay.study.design import Study
from assay.study.katas.metrics import Metrics
from assay.text import counted

_NOT_OURS = "not assay's"
# Runs with one name need not have had one thing behind it: which name, what to call that, and where it is recorded.
_VERSIONED = (
    ("workflow", "workflow", ["assay.hashes.workflow"]),
    ("workflow", "harness", ["assay.package"]),
    ("kata", "kata", ["assay.hashes.kata", "assay.hashes.prompt"]),
    ("model", "model", ["assay.model"]),
)


def cautions_for(study: Study, cells: Mapping[str, Sequence[Metrics]]) -> Iterator[str]:
    """`cells` holds the runs that count, under each cell's name."""
    runs = [run for own in cells.values() for run in own]
    for name, own in cells.items():
        yield from (f"The cell {name} mixes {mixture}." for mixture in _mixtures(own))
    yield from _analysers(study, cells, runs)

    def so_many(test: Callable[[Metrics], object]) -> str | None:
        return counted(n, "run") if (n := sum(bool(test(run)) for run in runs)) else None

    if some := so_many(lambda run: run.at("assay.requests") == 0 and run.at("assay.tokens_from") == "gateway"):
        yield f"{some} made no call to a model, and counted all the same. Check the harness."
    if some := so_many(lambda run: run.at("assay.code_outside_src")):
        yield f"{some} wrote code outside src/, which no code measure sees. Each metrics.json names the files."
    if {"total_tokens", "cost_usd"} & study.outcomes.keys():
        if some := so_many(lambda run: run.at("assay.subagents_uncounted")):
            yield f"Tokens and cost are too low for {some}: the transcript leaves subagents out."
        theirs = so_many(lambda run: run.measured.get("total_tokens") and not run.at("assay.tokens_from"))
        if theirs and so_many(lambda run: run.at("assay.tokens_from")):
            yield f"assay did not count the tokens and cost of {theirs}, so those may not compare with the rest."


def _mixtures(runs: Sequence[Metrics]) -> Iterator[str]:
    """Names that a study pools on purpose are each held against themselves."""
    for key, noun, places in _VERSIONED:
        versions: dict[tuple[object, str], Counter[str]] = defaultdict(Counter)
        for run in runs:
            for place in filter(run.at, places):
                version = str(run.at(place))
                versions[str(run.document.get(key)), place][version[:8] if ".hashes." in place else version] += 1
        if mixed := next((counts for counts in versions.values() if len(counts) > 1), None):
            yield f"versions of its {noun} ({_tally(mixed)})"


def _analysers(study: Study, cells: Mapping[str, Sequence[Metrics]], runs: Sequence[Metrics]) -> Iterator[str]:
    def used(some: Sequence[Metrics]) -> Counter[str]:
        return Counter(str(run.at("assay.hashes.analyser") or "")[:8] or _NOT_OURS for run in some)

    remedy = f"Their measures differ; `assay study reanalyze {study.id}` measures alike all that have their code."
    mixed = {name: counts for name, own in cells.items() if len(counts := used(own)) > 1}
    yield from (f"The cell {name} mixes analysers ({_tally(counts)}). {remedy}" for name, counts in mixed.items())
    if not mixed and len(counts := used(runs)) > 1:
        yield f"Its cells were measured by different analysers ({_tally(counts)}). {remedy}"


def _tally(counts: Counter[str]) -> str:
    return ", ".join(f"{n} × {name}" for name, n in counts.most_common())
