"""Agreement between two raters."""

from collections import Counter
from collections.abc import Hashable, Sequence


def cohens_kappa(one: Sequence[Hashable], other: Sequence[Hashable]) -> float | None:
    """Agreement beyond chance. None if chance alone would give full agreement."""
    n = len(one)
    agreed = sum(ours == theirs for ours, theirs in zip(one, other, strict=True))
    their_counts = Counter(other)
    by_chance = sum(count * their_counts[rating] for rating, count in Counter(one).items())
    return None if by_chance == n * n else (n * agreed - by_chance) / (n * n - by_chance)
