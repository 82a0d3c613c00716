"""Quality against cost."""

from collections.abc import Mapping


def pareto_front(options: Mapping[str, tuple[float, float]]) -> set[str]:
    """Of options given as (cost, quality), those that no other matches on both and beats on one."""
    return {
        name
        for name, (cost, quality) in options.items()
        if not any(c <= cost and q >= quality and (c, q) != (cost, quality) for c, q in options.values())
    }
