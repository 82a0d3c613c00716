"""Unbiased estimates, from one sample's replicates, of how k tries would go."""

from math import comb


def pass_at_k(passes: int, scored: int, k: int) -> float | None:
    """pass@k: the chance that at least one of k tries passes. None with fewer than k scored replicates."""
    all_fail = pass_all_k(scored - passes, scored, k)
    return None if all_fail is None else 1 - all_fail


def pass_all_k(passes: int, scored: int, k: int) -> float | None:
    """pass^k: the chance that all of k tries pass. None with fewer than k scored replicates."""
    return comb(passes, k) / comb(scored, k) if scored >= k else None
