"""How far judges agree with gold labels."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from statistics import fmean

from assay.stats.agreement import cohens_kappa
from assay.stats.intervals import clustered_share
from assay.text import folded
from assay.versus.judges.judge import Choice


@dataclass(frozen=True)
class Marked:
    """One judge's verdicts on one pair, as outputs 1 and 2 whichever was shown first."""

    judge: str
    group: str | None
    gold: Choice
    original: Choice | None
    swapped: Choice | None
    consistent: bool
    pair: Hashable
    """Equal for rows that are one pair, which is one piece of evidence however often it is listed."""
    input: Hashable
    """Equal for pairs that continue one essay, and so are not independent."""


@dataclass(frozen=True)
class Score:
    judge: str
    group: str | None
    n: int
    accuracy: float
    """Over both orders. A missing verdict is wrong."""
    accuracy_ci: tuple[float, float]
    order_consistency: float
    """The share of pairs with the same verdict in both orders. Two missing verdicts do not agree."""
    kappa: float | None
    """Against gold, in the original order."""
    kappa_swapped: float | None
    n_no_verdict: int


@dataclass(frozen=True)
class Calibration:
    judges: list[Score]
    """For each judge and group."""
    overall: list[Score]
    """For each judge over all its pairs, the most accurate first."""
    n_unjudged: int = 0
    """Pairs not scored, because their run has not ended: an outage is no wrong answer."""


def calibration_of(marked: Sequence[Marked], unjudged: int = 0) -> Calibration:
    cells: dict[tuple[str, str | None], list[Marked]] = defaultdict(list)
    judges: dict[str, list[Marked]] = defaultdict(list)
    spellings: dict[str, str] = {}
    for one in marked:
        judge = spellings.setdefault(folded(one.judge), one.judge)
        cells[judge, one.group and spellings.setdefault(folded(one.group), one.group)].append(one)
        judges[judge].append(one)
    overall = sorted((_score(judge, None, own) for judge, own in judges.items()), key=lambda score: -score.accuracy)
    return Calibration([_score(judge, group, own) for (judge, group), own in cells.items()], overall, unjudged)


def _score(judge: str, group: str | None, marked: Sequence[Marked]) -> Score:
    right: dict[Hashable, list[bool]] = defaultdict(list)
    for one in marked:
        right[one.pair] += [one.original == one.gold, one.swapped == one.gold]
    share = fmean(map(fmean, right.values()))
    input_of = {one.pair: one.input for one in marked}
    sizes = Counter(input_of.values()).values()
    # Kish's effective number, were all the pairs of one input judged alike.
    effective_n = sum(sizes) ** 2 // sum(size**2 for size in sizes)
    accuracy = clustered_share([[share]] * effective_n)
    assert accuracy
    gold = [one.gold for one in marked]
    return Score(
        judge=judge,
        group=group,
        n=len(marked),
        accuracy=share,
        accuracy_ci=(accuracy.low, accuracy.high),
        order_consistency=sum(one.consistent for one in marked) / len(marked),
        kappa=cohens_kappa(gold, [one.original for one in marked]),
        kappa_swapped=cohens_kappa(gold, [one.swapped for one in marked]),
        n_no_verdict=sum([one.original, one.swapped].count(None) for one in marked),
    )
