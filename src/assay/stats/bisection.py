"""Where a condition stops holding."""

from collections.abc import Callable


def last_where(holds: Callable[[float], bool], start: float, end: float, steps: int) -> float:
    """The furthest point from `start` towards `end` at which `holds` is true, or `start` if there is none."""
    for _ in range(steps):
        middle = (start + end) / 2
        start, end = (middle, end) if holds(middle) else (start, middle)
    return start
