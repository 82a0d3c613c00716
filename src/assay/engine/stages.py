"""Batches that follow one another, and their plans. Studies of katas import this, so it loads no engine."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from assay.engine.lab import Lab
    from assay.engine.planning.estimates import Estimate
    from assay.engine.planning.plans import Plan
    from assay.engine.workflows.jobs import Job


@dataclass(frozen=True)
class Stage:
    noun: str
    jobs: Callable[[], list["Job"]]
    expected: Callable[["Plan"], list["Job"]] | None = None
    """For a stage whose jobs depend on the one before: stand-ins to estimate by, given that one's plan."""
    estimate: Callable[["Plan"], "Estimate"] | None = None
    """For a stage with better evidence than the journal's."""


def plans_for(
    lab: "Lab", stages: Iterable[Stage], *, limit: int | None = None, retry_failed: bool = False
) -> Iterator["Plan"]:
    plans: list[Plan] = []
    for stage in stages:
        jobs = stage.expected(plans[-1]) if stage.expected else stage.jobs()
        plan = lab.plan(jobs, limit=limit, retry_failed=retry_failed)
        plans.append(replace(plan, estimate=stage.estimate(plan)) if stage.estimate else plan)
        yield plans[-1]
