"""Buying rows in a seeded random order, and no more for a candidate once its comparison is decided."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import TypeVar

from assay.hashing import digest
from assay.stats.comparisons import RunningComparison

T = TypeVar("T")
C = TypeVar("C", bound=Hashable)

# Each look waits for the slowest run before it. These keep looks few, and overshoot by about a tenth at most.
_SMALLEST_WAVE = 4
_GROWTH = 10


def in_random_order(items: Iterable[T], group: Callable[[T], object], seed: int = 0) -> list[T]:
    """An order that owes nothing to the items' own, keeps each group together, and stays as others are added."""
    return sorted(items, key=lambda item: digest(group(item), seed) if seed else digest(group(item)))


def until_settled(
    groups: Sequence[T],
    candidates: Sequence[C],
    look: Callable[[C], RunningComparison],
    smallest_wave: int = _SMALLEST_WAVE,
) -> Iterator[tuple[Sequence[T], list[C]]]:
    """The groups to run next, and the candidates to run on them. `look` gives a candidate's comparison so far."""
    start, undecided = 0, list(candidates)
    while start < len(groups):
        tests = {name: test for name in undecided if (test := look(name)).verdict == "undecided"}
        if not (undecided := list(tests)):
            return
        size = max(min(test.fewest_more() for test in tests.values()), start // _GROWTH, smallest_wave)
        yield groups[start : start + size], undecided
        start += size
