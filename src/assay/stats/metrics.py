"""Figures that need no interval of their own: Cohen's kappa, the Pareto front, pass@k and pass^k."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from math import comb


def cohens_kappa(one: Sequence[Hashable], other: Sequence[Hashable]) -> float | None:
    """Agreement beyond chance. None if chance alone would give full agreement."""
    n = len(one)
    agreed = sum(ours == theirs for ours, theirs in zip(one, other, strict=True))
    their_counts = Counter(other)
    by_chance = sum(count * their_counts[rating] for rating, count in Counter(one).items())
    return None if by_chance == n * n else (n * agreed - by_chance) / (n * n - by_chance)


def pareto_front(options: Mapping[str, tuple[float, float]]) -> set[str]:
    """Of options given as (cost, quality), those that no other matches on both and beats on one."""
    return {
        name
        for name, (cost, quality) in options.items()
        if not any(c <= cost and q >= quality and (c, q) != (cost, quality) for c, q in options.values())
    }


def pass_at_k(passes: int, scored: int, k: int) -> float | None:
    """pass@k: the chance that at least one of k tries passes. None with fewer than k scored replicates."""
    all_fail = pass_all_k(scored - passes, scored, k)
    return None if all_fail is None else 1 - all_fail


def pass_all_k(passes: int, scored: int, k: int) -> float | None:
    """pass^k: the chance that all of k tries pass. None with fewer than k scored replicates."""
    return comb(passes, k) / comb(scored, k) if scored >= k else None
