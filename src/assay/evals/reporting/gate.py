"""The gate for CI: today's scores against an earlier export's. It fails on evidence of a drop, and not on noise."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from statistics import fmean

from assay.errors import UsageError
from assay.evals.comparisons import Comparison, ScoreTable, paired
from assay.evals.data.fields import Row, as_text, lookup
from assay.evals.data.sources import Source, read_rows
from assay.evals.reporting.wording import Scale, named
from assay.evals.samples import Sample
from assay.evals.scoring.scores import scorer_raised
from assay.hashing import digest
from assay.llm.messages import Json
from assay.stats.comparisons import gate
from assay.stats.estimates import bounds_of
from assay.text import counted, joined

_MOST_MISSING = 0.1


@dataclass(frozen=True)
class ScoreChange(Comparison):
    """A candidate now, less its `baseline`, which is the same candidate in the export."""

    failed: bool = False
    detectable: float | None = None
    """The smallest drop that would be caught four times in five. None if no drop could be."""
    mean: float | None = None
    earlier_mean: float | None = None
    missing: int = 0
    """Rows that had a score then, and are unmeasured or not run now."""
    scorer_raised: int = 0
    """Those among them on which the scorer raised, perhaps because the output has got worse."""
    in_export: bool = True

    @property
    def incomplete(self) -> bool:
        """Neither an outage nor a renamed candidate may pass for a clean result."""
        return not self.in_export or self.scorer_raised > 0 or self.missing > _MOST_MISSING * (self.n + self.missing)


@dataclass(frozen=True)
class Check:
    name: str
    comparisons: list[ScoreChange]
    margin: float
    scale: Scale
    caveats: list[str]
    samples: Sequence[Sample] = field(repr=False)
    earlier: dict[str, dict[str, float]] = field(default_factory=dict, repr=False)
    """The export's scores, by today's candidate and sample."""

    @property
    def failed(self) -> bool:
        return any(change.failed for change in self.comparisons)

    @property
    def incomplete(self) -> bool:
        return any(change.incomplete for change in self.comparisons)

    @property
    def flipped(self) -> list[str]:
        """The rows whose score changed: first those that got worse, and then those that got better."""
        lost = [sample for change in self.comparisons for sample in change.lost]
        return list(dict.fromkeys(lost + [sample for change in self.comparisons for sample in change.gained]))

    def sentence(self, change: ScoreChange) -> str:
        scale, who = self.scale, f"{change.candidate} on {change.scorer}"
        if not change.in_export:
            return f"Cannot check {who}: it is not in the export. Export again."
        if change.incomplete and not change.failed:
            lacking = f"there is no score now for {counted(change.missing, 'row')} that had one"
            advice = "The scorer raised; see `assay eval report`" if change.scorer_raised else "Run the eval again"
            return f"Cannot check {who}: {lacking}. {advice}."
        figures = (
            f"from {scale.value(change.earlier_mean)} to {scale.value(change.mean)} "
            f"({scale.gap(change.difference, signed=True)}; {scale.evidence(change)})"
        )
        beyond = f" of more than {scale.gap(self.margin)}" if self.margin else ""
        if change.failed:
            return f"Regression{beyond}: {who} went {figures}. Rows that got worse: {named(change.lost, 5)}."
        unseen = (
            "With so few rows it could not have seen any drop."
            if change.detectable is None
            else f"A drop of less than {scale.gap(change.detectable)} could have gone unseen."
        )
        return f"No evidence of a regression{beyond}: {who} went {figures}. {unseen}"

    @property
    def verdict(self) -> str:
        worst_first = sorted(self.comparisons, key=lambda change: (not change.failed, not change.incomplete))
        return "\n".join(map(self.sentence, worst_first))


def check(
    samples: Sequence[Sample], table: ScoreTable, against: Source, *, margin: float = 0, name: str = "the eval"
) -> Check:
    """On the primary scorer. `margin` is a drop, in the scorer's own units, that is too small to matter."""
    scorer = table.scorers[0]
    if not 0 <= margin < (1 if table.is_share(scorer) else math.inf):
        raise UsageError(f"The margin is in the scorer's own units, so 2 points is 0.02. It cannot be {margin:g}.")
    earlier, edited, stopped_early = _read(against, samples, scorer.name)
    names = table.rivals if scorer.pairwise else list(table.results)  # The baseline's loss is a rival's gain.
    matched = {name: name for name in names if name in earlier}
    if not matched and len(names) == len(earlier) == 1:  # The one candidate has a new model or prompt.
        matched = dict(zip(names, earlier, strict=True))
    if not matched:
        raise UsageError(f"The export's candidates ({named(earlier)}) are not this eval's ({named(names)}).")

    everything = [value for own in earlier.values() for value in own.values()]
    bounds = bounds_of(everything) if table.is_share(scorer) else table.bounds(scorer)
    sign = -1 if scorer.lower_is_better else 1
    # Where either side stopped early, the stop chose its rows.
    stopping: Json = {"anytime": table.anytime or stopped_early, "largest_group": table.largest_group}
    changes = []
    for candidate, then_name in matched.items():
        now, then = table.values(candidate, scorer), earlier[then_name]
        differences = paired(now, then)
        missing = [one for one in table.results[candidate] if one.sample.id in then and one.sample.id not in now]
        if not (differences or missing):
            raise UsageError(
                f"No row of {candidate} is in the export. Its ids or its rows have changed, so export again."
            )
        gains = table.grouped({sample: sign * change for sample, change in differences.items()})
        tested = gate(gains, bounds, margin=margin, comparisons=len(matched), **stopping)
        shown = gate(table.grouped(differences), bounds, comparisons=len(matched), **stopping) if sign < 0 else tested
        changes.append(
            ScoreChange(
                **vars(Comparison.of((candidate, then_name), scorer, differences, shown)),
                failed=bool(tested and tested.failed),
                detectable=tested.detectable if tested else None,
                mean=fmean([now[sample] for sample in differences]) if differences else None,
                earlier_mean=fmean([then[sample] for sample in differences]) if differences else None,
                missing=len({one.sample.id for one in missing}),
                scorer_raised=len({one.sample.id for one in missing if scorer_raised(one.scores[scorer.name])}),
            )
        )
    changes += [ScoreChange(name, name, scorer.name, in_export=False) for name in names if name not in matched]
    gone = [then for then in earlier if then not in (*table.results, *matched.values())]
    caveats = [f"{joined(gone)} {'are' if gone[1:] else 'is'} in the export, but not in the eval."] * bool(gone)
    caveats += [
        f"{name} is set against {then}, the export's one candidate." for name, then in matched.items() if name != then
    ]
    caveats += [f"Left out: {counted(len(edited), 'row')} edited or removed since the export."] * bool(edited)
    lost = [
        f"{counted(one.missing, 'row')} of {one.candidate}" for one in changes if one.missing and not one.incomplete
    ]
    caveats += [f"Left out: {joined(lost)} with no score now."] * bool(lost)
    scores_then = {name: earlier[then] for name, then in matched.items()}
    return Check(name, changes, margin, Scale.of(table, scorer), caveats, samples, scores_then)


def sample_hash(sample: Sample) -> str:
    """Of the input and the target. It tells that a row was edited, and finds one whose id has changed."""
    return "h" + digest(as_text(sample.input), as_text(sample.target))[:11]


def _read(source: Source, samples: Sequence[Sample], scorer: str) -> tuple[dict[str, dict[str, float]], set[str], bool]:
    """The scores by candidate and today's sample id, the samples that have changed, and whether it stopped early."""
    hashes = {sample.id: sample_hash(sample) for sample in samples}
    counts = Counter(hashes.values())
    by_hash = {content: sample for sample, content in hashes.items() if counts[content] == 1}
    values: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    edited, stopped_early = set(), False
    for row in read_rows(source, ("sample_id", "candidate")):
        try:
            then, own = as_text(row.field("sample_id")), values[as_text(row.field("candidate"))]
        except UsageError as error:
            raise UsageError(f"{error} Check against a file that `assay eval export` wrote.") from error
        stopped_early |= as_text(lookup(row.values, "until_settled")).lower() == "true"
        content = as_text(lookup(row.values, "sample_hash")) or hashes.get(then, "")
        if (sample := then if then in hashes and hashes[then] == content else by_hash.get(content)) is None:
            edited.add(then)
        elif (value := _value(row, scorer)) is not None:
            own[sample].append(value)
    means = {name: {sample: fmean(each) for sample, each in own.items()} for name, own in values.items()}
    return means, edited, stopped_early


def _value(row: Row, scorer: str) -> float | None:
    if (given := row.field(f"scores.{scorer}")) in (None, ""):
        return None
    with suppress(TypeError, ValueError):
        if math.isfinite(value := float(given)):
            return value
    raise UsageError(f"{row.place}: the score {given!r:.40} is not a number.")
