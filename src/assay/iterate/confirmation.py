"""Which rows of an eval are held out, and which of them a confirmation uses.

A hash of its group decides a row's side, so no row changes sides as the data grows. Each confirmation is one test
of one change on a number of rows that was fixed before any of them was run, so no choice flatters its gain.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from assay.engine.lab import Lab
from assay.evals.samples import Sample
from assay.hashing import digest
from assay.iterate.punch_lists import all_punch_lists
from assay.iterate.search import RunLimit

_SHARES_OF_THE_RUNS = (0.35, 0.7)  # The least and the most. A small gain takes more rows to confirm.
_MOST_ROWS = 500


def is_held_out(group: str) -> bool:
    return int(digest("search", group)[:8], 16) % 2 == 1


def run_limit(max_runs: int | None, rows: int, replicates: int = 1) -> RunLimit:
    """`rows` are held out. In a confirmation, the baseline and the change each run on every row."""
    most = 2 * replicates * min(rows, _MOST_ROWS)
    if max_runs is None:
        return RunLimit(math.inf, most, most)
    return RunLimit(max_runs, *(min(most, int(share * max_runs)) for share in _SHARES_OF_THE_RUNS))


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


def least_used(lab: Lab, own_id: str, groups: Mapping[str, Sequence[Sample]], rows: int) -> tuple[list[str], int]:
    """The groups to confirm on, and how many other iterates have used the most used of them."""
    searches = (found.search for run_id, found in all_punch_lists(lab).items() if run_id != own_id)
    used = Counter(row for search in searches if search for row in search.used_rows)
    uses = {group: max(used[sample.digest] for sample in samples) for group, samples in groups.items()}
    chosen = fitting(groups, sorted(groups, key=uses.__getitem__), rows)
    if 2 * len(unused := [group for group in chosen if not uses[group]]) >= len(chosen):
        return unused, 0
    return chosen, max(uses[group] for group in chosen)
