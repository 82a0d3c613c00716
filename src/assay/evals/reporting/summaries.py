"""Each candidate's means and cost, over all the rows and over slices of them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal

from assay.errors import UsageError
from assay.evals.comparisons import Comparison, Interval, ScoreTable
from assay.evals.data.fields import as_text, lookup
from assay.evals.evaluation import Eval
from assay.evals.samples import Sample
from assay.evals.scoring.scores import Scorer, State, has_a_reply
from assay.money import total
from assay.stats.estimates import MeanInterval
from assay.stats.metrics import pareto_front, pass_all_k, pass_at_k

MOST_SLICES = 50
_NO_VALUE = "(none)"


@dataclass(frozen=True)
class Mean:
    n: int = 0
    """Rows. A row's replicates are averaged, and count once."""
    mean: float | None = None
    ci: Interval = None

    @classmethod
    def of(cls, found: MeanInterval | None) -> "Mean":
        return cls(found.n, found.mean, found.ci) if found else cls()


@dataclass(frozen=True)
class Summary(Mean):
    """One candidate on one scorer. The counts are of outputs, so each replicate counts."""

    unreadable: int = 0
    unmeasured: int = 0
    not_run: int = 0
    pass_at: dict[int, Mean] = field(default_factory=dict)
    """By k: the chance that at least one of k replicates passes. `pass_all` is the chance that all do."""
    pass_all: dict[int, Mean] = field(default_factory=dict)


@dataclass(frozen=True)
class CandidateSummary:
    name: str
    cost_usd: Decimal | None
    """What its runs cost at list price, whichever command paid for them. Judging is not in it."""
    cost_per_run_usd: Decimal | None
    """None if that is unknown, as it is for stored outputs."""
    scores: dict[str, Summary]


@dataclass(frozen=True)
class Slice:
    """The rows that share one value of a field, on the primary scorer."""

    field: str
    value: str
    candidates: dict[str, Mean]
    comparisons: list[Comparison]


@dataclass(frozen=True)
class GroupMeans:
    """The primary scorer's figures with each group counting once, however many rows it has. Each `n` is of groups."""

    candidates: dict[str, Mean]
    comparisons: list[Comparison]
    effective_groups: float
    """So many equal groups would be as much evidence for the means over rows."""


def summarise(evaluation: Eval, table: ScoreTable) -> list[CandidateSummary]:
    summaries = []
    for name, results in table.results.items():
        costs = {one.run_id: one.cost_usd for one in results if one.run_id and has_a_reply(one.failure)}
        cost = total(costs.values())
        replicates = 1 if name in evaluation.columns else evaluation.replicates
        scores = {scorer.name: _summary(table, name, scorer, replicates) for scorer in table.scorers}
        summaries.append(
            CandidateSummary(name, cost, cost / len(costs) if costs and cost is not None else None, scores)
        )
    return summaries


def judging_cost(table: ScoreTable) -> Decimal | None:
    costs = dict(run for results in table.results.values() for result in results for run in result.judge_runs)
    return total(costs.values())


def dominated(candidates: Iterable[CandidateSummary], scorer: Scorer) -> set[str]:
    """Those off the Pareto front of quality against cost, going by the means alone."""
    sign = -1 if scorer.lower_is_better else 1
    options = {
        one.name: (float(one.cost_per_run_usd), sign * mean)
        for one in candidates
        if one.cost_per_run_usd is not None and (mean := one.scores[scorer.name].mean) is not None
    }
    return options.keys() - pareto_front(options)


def ids_by_value(samples: Sequence[Sample], by: str) -> dict[str, list[str]]:
    """Raises if the rows cannot be sliced by this field."""
    members = defaultdict(list)
    for sample in samples:
        value = lookup(sample.row, by)
        for one in (value or [None]) if isinstance(value, list) else [value]:  # A row can have several tags.
            members[as_text(one).strip() or _NO_VALUE].append(sample.id)
    if members.keys() == {_NO_VALUE}:
        samples[0].field(by)
    if len(members) > MOST_SLICES:
        raise UsageError(f"The field '{by}' has {len(members):,} values. Slice by one with at most {MOST_SLICES}.")
    return members


def slices(evaluation: Eval, table: ScoreTable, by: str) -> list[Slice]:
    """The largest first. Their comparisons share one error rate."""
    members = ids_by_value(evaluation.samples, by)
    primary = table.scorers[0]
    values = {name: table.values(name, primary) for name in table.results}
    differences = {name: table.differences(name, primary) for name in table.rivals}
    return [
        Slice(
            by,
            value,
            {name: Mean.of(table.mean(_only(own, ids), primary)) for name, own in values.items()},
            [table.compare(name, primary, _only(own, ids), looks=len(members)) for name, own in differences.items()],
        )
        for value, ids in sorted(members.items(), key=lambda item: (-len(item[1]), item[0]))
    ]


def group_means(table: ScoreTable) -> GroupMeans | None:
    """None unless the groups differ enough in size for these to differ from the means over rows."""
    if not table.has_uneven_groups:
        return None
    primary = table.scorers[0]
    return GroupMeans(
        {name: Mean.of(table.mean(table.values(name, primary), primary, by_group=True)) for name in table.results},
        [table.compare(name, primary, by_group=True) for name in table.rivals],
        table.effective_groups,
    )


def _only(values: Mapping[str, float], ids: Iterable[str]) -> dict[str, float]:
    return {sample: values[sample] for sample in ids if sample in values}


def _summary(table: ScoreTable, candidate: str, scorer: Scorer, replicates: int) -> Summary:
    states = Counter(result.scores[scorer.name].state for result in table.results[candidate])
    measured = table.replicates(candidate, scorer) if replicates > 1 else {}
    one_is_a_pass = not (scorer.unit or scorer.lower_is_better)
    passes_or_fails = one_is_a_pass and all(value in (0, 1) for values in measured.values() for value in values)
    ks = [k for k in (2, 3, 5, 10, 100) if k < replicates] + [replicates] if passes_or_fails and replicates > 1 else []

    def chances(chance: Callable[[int, int, int], float | None], k: int) -> Mean:
        each = {sample: chance(int(sum(values)), len(values), k) for sample, values in measured.items()}
        return Mean.of(table.mean({sample: one for sample, one in each.items() if one is not None}, scorer))

    return Summary(
        **vars(Mean.of(table.mean(table.values(candidate, scorer), scorer))),
        unreadable=states[State.UNREADABLE],
        unmeasured=states[State.UNMEASURED],
        not_run=states[State.NOT_RUN],
        pass_at={k: chances(pass_at_k, k) for k in ks},
        pass_all={k: chances(pass_all_k, k) for k in ks},
    )
