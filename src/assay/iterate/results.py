"""What an iterate gives back. This is stored as its run's output, so a field may be added but never changed."""

from decimal import Decimal
from typing import Literal

from pydantic import BaseModel
from sqlalchemy import Connection, select

from assay.engine.journal.tables import configs, runs
from assay.engine.lab import Lab
from assay.errors import UsageError
from assay.iterate.changes import Change
from assay.llm.messages import Json

WORKFLOW = "iterate"

Priority = Literal["P0", "P1", "P2", "P3"]
Classification = Literal["bug_fix", "prompt_iteration", "structural_change"]
Standing = Literal["confirmed", "needs_sweep", "refuted", "observation"]


class Citation(BaseModel):
    run_id: str
    exchange_id: str | None
    """None only for a run that failed outside its exchanges."""
    step: str | None
    quotation: str


class Evidence(BaseModel):
    citations: list[Citation]
    forks: list[str] = []
    runs: list[str] = []
    """The branches, variants and judgments that tested the fix."""
    n_forks: int = 0
    n_pairs: int = 0
    """Pairs scored, after the forks and in the sweep."""
    cut: list[str] | None = None
    """Passages that gave way to the change. None if it was not tried."""
    swept: list[str] = []
    """The essays, or gold items, that the sweep took, in order."""


class Impact(BaseModel):
    basis: Literal["sweep", "forks"] | None = None
    n: int = 0
    win_rate: float | None = None
    """For a writer: against its baseline."""
    accuracy_gain: float | None = None
    """For a judge: its accuracy less its baseline's."""
    ci: tuple[float, float] | None = None
    usd_per_run: Decimal | None = None
    """What the fix adds to the cost of a run."""
    wasted_usd: Decimal | None = None
    """What the cited exchanges cost, where they bought nothing."""
    expected: str = ""
    """The investigator's guess, which is no measurement."""


class Variant(BaseModel):
    entry: Json
    """For a file of variants."""
    files: dict[str, str]
    """The prompts that it names, by their paths from that file."""


class Item(BaseModel):
    id: str
    priority: Priority
    classification: Classification
    status: Standing
    problem: str
    fix: str
    reason: str
    """Why it has that status."""
    evidence: Evidence
    impact: Impact
    risk: str = ""
    found_by: str
    """The kind of a detector's flag, or `investigator`."""
    workflow: str
    reference: str
    """What `--workflow` takes."""
    model: str | None
    dimension: str | None = None
    change: Change | None = None
    variant: Variant | None = None
    essays_needed: int | None = None
    """The fewest more held-out essays, or gold items, that could settle its sweep."""
    escalated: bool = False


class Examined(BaseModel):
    id: str
    label: str
    variant: str
    full_cost_usd: Decimal | None
    score: float | None
    """A writer's against the original, or how often a judge chose the original."""
    flags: int
    investigated: bool = False
    remarks: list[str] = []
    """The investigator's, on what was used downstream and on cost. Unlike findings, they are not checked."""


class Discarded(BaseModel):
    run_id: str
    problem: str
    reason: str


class PunchList(BaseModel):
    items: list[Item] = []
    examined: list[Examined] = []
    discarded: list[Discarded] = []
    alpha: float | None = None
    """The error rate of each candidate's sweep."""
    shared_among: int = 0
    """How many ways the iterate's error rate was split to give that."""
    finished: bool = False
    """False if it was stopped, or errors left gaps in it."""


def punch_list(lab: Lab, run_id: str) -> PunchList:
    """That of an iterate, as far as it has come."""
    trace = lab.trace(run_id)
    if trace.config.workflow != WORKFLOW:
        raise UsageError(f"Run {trace.run.id[:8]} is of {trace.config.workflow}, and not an iterate.")
    return PunchList.model_validate(trace.output or {})


def so_far(lab: Lab, run_id: str) -> PunchList:
    """As `punch_list`, for an iterate that may not have begun."""
    with lab.database.read() as connection:
        return PunchList.model_validate(
            connection.execute(select(runs.c.output).where(runs.c.id == run_id)).scalar() or {}
        )


def all_punch_lists(connection: Connection) -> dict[str, PunchList]:
    """By run, oldest first."""
    query = (
        select(runs.c.id, runs.c.output)
        .join_from(runs, configs)
        .where(configs.c.workflow == WORKFLOW, runs.c.output.is_not(None))
        .order_by(runs.c.created_at)
    )
    return {row.id: PunchList.model_validate(row.output) for row in connection.execute(query)}
