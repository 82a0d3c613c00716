"""The gate for CI: today's scores against an earlier export's. It fails on evidence of a drop, and not on noise."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from statistics import fmean

from assay.errors import UsageError
from assay.evals.comparisons import Comparison, ScoreTable, Stopping, paired
from assay.evals.data.fields import Row, as_text, lookup
from assay.evals.data.sources import Source, read_rows
from assay.evals.reporting.wording import Scale, named
from assay.evals.samples import Sample
from assay.evals.scoring.scores import scorer_raised
from assay.stats.comparisons import Gate, gate
from assay.stats.estimates import Bounds, bounds_of
from assay.text import counted, joined

_MOST_MISSING = 0.1

_DECIMAL_COMMA = re.compile(r"^(?!-?[1-9]\d{0,2},\d{3}$)(-?\d+),")  # 1,234 could be either.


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


@dataclass(frozen=True)
class _Export:
    scores: dict[str, dict[str, float]]
    """By candidate, and by today's id of each sample."""
    edited: set[str]
    """Its samples that have been edited or removed since."""
    stopped_early: bool


def check(
    samples: Sequence[Sample], table: ScoreTable, against: Source, *, margin: float = 0, name: str = "the eval"
) -> Check:
    """On the primary scorer. `margin` is a drop, in the scorer's own units, that is too small to matter."""
    scorer = table.scorers[0]
    if not 0 <= margin < (1 if table.is_share(scorer) else math.inf):
        raise UsageError(f"The margin is in the scorer's own units, so 2 points is 0.02. It cannot be {margin:g}.")
    export = _read(against, samples, scorer.name)
    names = table.rivals if scorer.pairwise else list(table.results)  # The baseline's loss is a rival's gain.
    former_names = _former_names(names, list(export.scores))
    changes = [_change(table, export, pair, margin, len(former_names)) for pair in former_names.items()]
    changes += [ScoreChange(one, one, scorer.name, in_export=False) for one in names if one not in former_names]
    caveats = list(_caveats(table, export, changes))
    earlier = {one: export.scores[former] for one, former in former_names.items()}
    return Check(name, changes, margin, Scale.of(table, scorer), caveats, samples, earlier)


def _former_names(names: Sequence[str], exported: Sequence[str]) -> dict[str, str]:
    """Each candidate's name in the export, if it is there."""
    if same := {name: name for name in names if name in exported}:
        return same
    if len(names) == len(exported) == 1:  # The one candidate has a new model or prompt.
        return {names[0]: exported[0]}
    raise UsageError(f"The export's candidates ({named(exported)}) are not this eval's ({named(names)}).")


def _change(table: ScoreTable, export: _Export, names: tuple[str, str], margin: float, shared_by: int) -> ScoreChange:
    """`names` are a candidate's, now and in the export. The chance of a false alarm is `shared_by` so many."""
    scorer, (candidate, former) = table.scorers[0], names
    now, then = table.values(candidate, scorer), export.scores[former]
    differences = paired(now, then)
    missing = [one for one in table.results[candidate] if one.sample.id in then and one.sample.id not in now]
    if not (differences or missing):
        raise UsageError(f"No row of {candidate} is in the export. Its ids or its rows have changed, so export again.")

    def tested(changes: Mapping[str, float]) -> Gate | None:
        # Where either side stopped early, the stop chose its rows.
        stopping = Stopping(anytime=table.anytime or export.stopped_early, largest_group=table.largest_group)
        return gate(table.grouped(changes), _bounds(table, export), margin=margin, comparisons=shared_by, **stopping)

    shown = tested(differences)
    gains = tested({sample: -change for sample, change in differences.items()}) if scorer.lower_is_better else shown
    return ScoreChange(
        **vars(Comparison.of(names, scorer, differences, shown)),
        failed=bool(gains and gains.failed),
        detectable=gains.detectable if gains else None,
        mean=fmean([now[sample] for sample in differences]) if differences else None,
        earlier_mean=fmean([then[sample] for sample in differences]) if differences else None,
        missing=len({one.sample.id for one in missing}),
        scorer_raised=len({one.sample.id for one in missing if scorer_raised(one.scores[scorer.name])}),
    )


def _bounds(table: ScoreTable, export: _Export) -> Bounds:
    """Today's scores may all be from 0 to 1 where the export's were not."""
    if not table.is_share(scorer := table.scorers[0]):
        return table.bounds(scorer)
    return bounds_of(value for own in export.scores.values() for value in own.values())


def _caveats(table: ScoreTable, export: _Export, changes: Sequence[ScoreChange]) -> Iterator[str]:
    known = {*table.results, *(one.baseline for one in changes)}
    if gone := [name for name in export.scores if name not in known]:
        yield f"{joined(gone)} {'are' if len(gone) > 1 else 'is'} in the export, but not in the eval."
    for one in changes:
        if one.candidate != one.baseline:
            yield f"{one.candidate} is set against {one.baseline}, the export's one candidate."
    if export.edited:
        yield f"Left out: {counted(len(export.edited), 'row')} edited or removed since the export."
    if lacking := [one for one in changes if one.missing and not one.incomplete]:
        rows = [f"{counted(one.missing, 'row')} of {one.candidate}" for one in lacking]
        yield f"Left out: {joined(rows)} with no score now."


def _read(source: Source, samples: Sequence[Sample], scorer: str) -> _Export:
    scores: dict[str, list[tuple[str, float | None]]] = defaultdict(list)
    hashes, stopped_early = {}, False
    for row in read_rows(source, ("sample_id", "candidate")):
        try:
            sample, candidate = row.name_in("sample_id"), row.name_in("candidate")
        except UsageError as error:
            raise UsageError(f"{error} Check against a file that `assay eval export` wrote.") from error
        scores[candidate].append((sample, _value(row, scorer)))
        hashes[sample] = as_text(lookup(row.values, "sample_hash"))
        stopped_early |= as_text(lookup(row.values, "until_settled")).lower() == "true"
    ids = _ids_today(hashes, samples)
    means = {candidate: _means(own, ids) for candidate, own in scores.items()}
    return _Export(means, hashes.keys() - ids.keys(), stopped_early)


def _ids_today(exported: Mapping[str, str], samples: Sequence[Sample]) -> dict[str, str]:
    """Today's id of each exported sample that is unchanged, given the `task_hash` of each, or "" if it has none.

    A row whose id has changed is found by its input and target, if no other row has the same, then or now.
    """
    today = {sample.id: sample.task_hash for sample in samples}
    counts = Counter(today.values()) | Counter(exported.values())  # The greater count of each.
    by_hash = {today[one.id]: one.id for one in samples if one.input is not None and counts[today[one.id]] == 1}
    moved = {sample: by_hash[content] for sample, content in exported.items() if content in by_hash}
    in_place = [sample for sample, content in exported.items() if sample in today and content in ("", today[sample])]
    return moved | {sample: sample for sample in in_place}


def _means(scores: Sequence[tuple[str, float | None]], ids: Mapping[str, str]) -> dict[str, float]:
    """Of each sample's replicates, by its id today."""
    replicates = defaultdict(list)
    for sample, value in scores:
        if sample in ids and value is not None:
            replicates[ids[sample]].append(value)
    return {sample: fmean(values) for sample, values in replicates.items()}


def _value(row: Row, scorer: str) -> float | None:
    if (given := row.field(f"scores.{scorer}")) in (None, ""):
        return None
    with suppress(TypeError, ValueError):
        if math.isfinite(value := float(_DECIMAL_COMMA.sub(r"\1.", given) if isinstance(given, str) else given)):
            return value
    raise UsageError(f"{row.place}: the score {given!r:.40} is not a number.")
