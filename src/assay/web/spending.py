"""The JSON API's writes. All need the token, and those that spend need a cap."""

import asyncio
from typing import Annotated, Self

from fastapi import APIRouter, Request, Response
from pydantic import ConfigDict, Field, model_validator

from assay import forks
from assay.background import BackgroundCommand
from assay.engine.lab import Lab
from assay.engine.planning.plans import BatchResult
from assay.engine.spending.budget import unpriced
from assay.errors import AssayError, UsageError
from assay.evals.batches import Batch
from assay.evals.forked import candidate_from
from assay.evals.reporting.grid import grid_of
from assay.evals.reporting.labels import EvalLabels
from assay.forks import Firing, Overrides
from assay.forks.branches import rehearse
from assay.validation import Strict, explained
from assay.versus.judges.judge import DEFAULT_DIMENSION, Choice
from assay.versus.reporting.user_labels import UserLabels
from assay.views.batches import batch_document
from assay.views.forks import firing_document
from assay.web.rendering import OpenLab, as_response

router = APIRouter()

_MOST_SAMPLES = 100
_SECONDS_TO_BEGIN = 60
_SECONDS_TO_REFUSE = 10


class Body(Strict):
    model_config = ConfigDict(defer_build=False)  # FastAPI needs its fields at once.


class Capped(Body):
    max_cost: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    dry_run: bool = False

    @model_validator(mode="after")
    def _needs_a_cap(self) -> Self:
        if self.max_cost is None and not self.dry_run:
            raise ValueError("max_cost, in dollars, is needed unless this is a dry_run")
        return self


class Fire(Capped):
    overrides: dict[str, object] = Field(default_factory=dict)
    samples: Annotated[int, Field(ge=1, le=_MOST_SAMPLES)] = 1
    retry_failed: bool = False


class OutputLabel(Body):
    choice: Annotated[float, Field(ge=0, le=1)]


class PairChoice(Body):
    choice: Choice
    dimension: str = DEFAULT_DIMENSION


@router.post("/exchanges/{exchange_id}/forks")
def fire(lab: OpenLab, exchange_id: str, order: Fire) -> Response:
    """As `fork fire`: top these overrides up to `samples`, and answer when they are in."""
    with explained("The overrides"):
        overrides = Overrides.model_validate(order.overrides)
    plan = forks.plan_firing(lab, exchange_id, overrides, samples=order.samples, retry_failed=order.retry_failed)
    if plan.todo and order.max_cost is not None and (target := plan.rewritten.sent.target).price is None:
        raise unpriced(target)
    firing = Firing(plan) if order.dry_run else asyncio.run(forks.fire(lab, plan, max_cost=order.max_cost))
    if firing.stopped_by:  # Any samples that were drawn are kept.
        raise firing.stopped_by
    return as_response(firing_document(firing, plan.estimate_usd))


@router.post("/forks/{fork_id}/continue")
def continue_from(request: Request, lab: OpenLab, fork_id: str, order: Capped) -> Response:
    """Start the branch in a process that outlives the server.

    The answer has its `run_id`, the `estimate_usd`, and a `warning` if the step cannot use the fork's reply.
    """
    plan = lab.plan([job := forks.branch_job(lab, fork_id)])
    warning = {"warning": rehearse(lab, job)}
    if order.dry_run or not plan.todo:
        document = batch_document([BatchResult.not_begun(plan)])
        return as_response(document | warning | {"run_id": document["runs"][0]["id"]})
    command = _start(request, lab, ["fork", "continue"], fork_id, order, _SECONDS_TO_BEGIN)
    state = command.state()
    if state["run_id"] is None:
        raise AssayError(f"The run did not begin. Its log is in {lab.project.shorten(command.folder)}.")
    return as_response({"run_id": state["run_id"], "estimate_usd": plan.estimate_usd} | warning)


@router.post("/forks/{fork_id}/candidate")
def add_candidate(request: Request, lab: OpenLab, fork_id: str, order: Capped) -> Response:
    """Add the fork's edit to its eval as a candidate, and run the eval in a process of its own."""
    forked = candidate_from(lab, fork_id)
    batch, name = Batch(lab, forked.evaluation), forked.evaluation.name
    if not order.dry_run:
        if target := next((one for one in batch.targets if one.price is None), None):
            raise unpriced(target)
        forked.save()
        _start(request, lab, ["eval", "run"], name, order, _SECONDS_TO_REFUSE)
    planned = {"planned": batch.planned(), "estimate_usd": batch.estimate.usd}
    return as_response({"eval": name, "candidate": forked.name} | planned)


def _start(
    request: Request, lab: Lab, words: list[str], subject: str, order: Capped, seconds: float
) -> BackgroundCommand:
    """Starts a command that spends, and waits up to `seconds` for its first run. Raises if it fails before that."""
    flags = ["--json", f"--max-cost={order.max_cost}", *(["--prod"] if request.app.state.prod else [])]
    command = BackgroundCommand.start(lab.project, [*words, *flags, "--", subject])
    command.wait(seconds, for_a_run=True)
    if "error" in (result := command.state()["result"] or {}):
        raise UsageError(result["error"])
    return command


@router.post("/versus/labels/{pair_id}")
def label(lab: OpenLab, pair_id: str, given: PairChoice) -> Response:
    """Record your own verdict on a pair of the blind page."""
    UserLabels(lab, given.dimension).label(pair_id, given.choice)
    return as_response({"id": pair_id, "gold": given.choice})


@router.post("/evals/{name}/labels/{item}")
def label_output(lab: OpenLab, name: str, item: str, given: OutputLabel) -> Response:
    """Record your own label for an output of the eval's labelling page."""
    report = grid_of(lab, name).report
    EvalLabels(report.eval, report.table).label(item, given.choice)
    return as_response({"id": item, "label": given.choice})
