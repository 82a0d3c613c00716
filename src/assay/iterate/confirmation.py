"""Which rows of an eval are held out, and the test of a search's leader on some of them.

A hash of its group decides a row's side, so no row changes sides as the data grows. Each confirmation is one test
of one change on a number of rows that was fixed before any of them was run, so no choice flatters its gain.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from statistics import NormalDist

from assay.engine.lab import Lab
from assay.evals.samples import Sample
from assay.hashing import digest
from assay.iterate.experiments import Sweep
from assay.iterate.punch_lists import all_punch_lists
from assay.iterate.search import RunLimit
from assay.stats.comparisons import Difference, compare

MOST_ROWS = 500
_SHARES_OF_THE_RUNS = (0.2, 0.7)  # The least and the most. A small gain takes more rows to confirm.
_MOST_WAVES, _FEWEST_GROUPS_IN_A_WAVE = 4, 20
_HOPELESS_BELOW = 0.05


class Confirmation(Sweep):
    """A sweep in which every row counts, and which no lucky streak ends. It stops early only to give up."""

    @property
    def gains(self) -> list[float]:
        return [gain for score in self.scores.values() for gain in score.by_row]

    @property
    def comparison(self) -> Difference | None:
        """Before the last row, its interval is the wider one that holds at every look."""
        return self._compare(anytime=self.n_left > 0)

    @property
    def verdict(self) -> str:
        verdict = found.verdict if (found := self.comparison) else "undecided"
        return "undecided" if self.n_left and verdict == "better" else verdict

    @property
    def abandoned(self) -> bool:
        """Whether the rows so far leave the rest almost no chance to confirm a gain (predictive power)."""
        if not (self.n_left and (found := self._compare(anytime=False)) and found.ci):
            return False
        scored = sum(bool(score.by_row) for score in self.scores.values())
        done, z = scored / (scored + self.n_left), NormalDist().inv_cdf
        error = (found.mean - found.low) / z(1 - self.alpha)
        return found.mean <= error * (z(1 - self.alpha) * math.sqrt(done) + z(_HOPELESS_BELOW) * math.sqrt(1 - done))

    @property
    def groups_needed(self) -> None:
        return None

    def waves(self) -> Iterator[Sequence[str]]:
        waves = min(_MOST_WAVES, len(self.groups) // _FEWEST_GROUPS_IN_A_WAVE) or 1
        for start, end in pairwise(len(self.groups) * wave // waves for wave in range(waves + 1)):
            if self.abandoned:
                return
            yield self.groups[start:end]

    def _compare(self, *, anytime: bool) -> Difference | None:
        groups = [score.by_row for score in self.scores.values()]
        return compare(groups, self._bounds, alpha=2 * self.alpha, anytime=anytime)

    def _why_undecided(self, seen: str) -> str:
        if not self.gains:
            return f"No {self.noun} has been scored."
        if self.abandoned:
            return f"It led the search, but did too poorly on {seen} for the rest to be worth running."
        if self.n_left:
            return f"The confirmation stopped after {seen}, and is not finished."
        return f"It led the search, but {seen} did not show that it is better than the baseline."


def is_held_out(group: str) -> bool:
    return int(digest("search", group)[:8], 16) % 2 == 1


def run_limit(max_runs: int | None, rows: int, replicates: int = 1) -> RunLimit:
    """`rows` are held out. In a confirmation, the baseline and the change each run on every row."""
    most = 2 * replicates * min(rows, MOST_ROWS)
    if max_runs is None:
        return RunLimit(math.inf, most, most)
    return RunLimit(max_runs, *(min(most, int(share * max_runs)) for share in _SHARES_OF_THE_RUNS))


def fewest_groups(alpha: float) -> int:
    """To decide a sign test, if the change wins on each."""
    return math.floor(math.log2(2 / alpha)) + 1


def by_group(samples: Iterable[Sample]) -> dict[str, list[Sample]]:
    groups = defaultdict(list)
    for sample in samples:
        groups[sample.group].append(sample)
    return groups


def fitting(groups: Mapping[str, Sequence[Sample]], order: Iterable[str], rows: int) -> list[str]:
    """Whole groups, with no more than so many rows in all."""
    chosen = []
    for group in order:
        if len(groups[group]) <= rows:
            chosen.append(group)
            rows -= len(groups[group])
    return chosen


def least_used(
    lab: Lab, own_id: str, groups: Mapping[str, Sequence[Sample]], rows: int, alpha: float
) -> tuple[list[str], int, int]:
    """The groups to confirm on, how many other iterates have used the most used of them, and the unused rows left."""
    searches = (found.search for run_id, found in all_punch_lists(lab).items() if run_id != own_id)
    used = Counter(row for search in searches if search for row in search.used_rows)
    uses = {group: max(used[sample.digest] for sample in samples) for group, samples in groups.items()}
    chosen = fitting(groups, sorted(groups, key=uses.__getitem__), rows)
    if len(unused := [group for group in chosen if not uses[group]]) >= max(len(chosen) / 2, fewest_groups(alpha)):
        chosen = unused
    spare = sum(len(groups[group]) for group in groups.keys() - chosen if not uses[group])
    return chosen, max((uses[group] for group in chosen), default=0), spare
