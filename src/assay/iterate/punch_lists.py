"""What an iterate gives back. This is stored as its run's output, so a field may be added but never changed."""

from decimal import Decimal
from typing import Literal

from pydantic import BaseModel
from sqlalchemy import select

from assay.engine.journal.tables import configs, runs
from assay.engine.journal.traces import Trace
from assay.engine.lab import Lab
from assay.errors import UsageError
from assay.iterate.changes import Change
from assay.llm.messages import Json

ITERATE_WORKFLOWS = ("iterate", "iterate_eval")

Priority = Literal["P0", "P1", "P2", "P3"]
Classification = Literal["bug_fix", "prompt_iteration", "structural_change"]
ItemStatus = Literal["confirmed", "needs_sweep", "refuted", "observation"]
SearchEnd = Literal["rounds", "runs", "ideas", "failures"]


class Citation(BaseModel):
    run_id: str
    exchange_id: str | None
    """None if the run is cited as a whole."""
    step: str | None
    quotation: str


class FixEvidence(BaseModel):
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
    """The held-out groups, such as essays, that the sweep took, in order."""


class Impact(BaseModel):
    basis: Literal["sweep", "forks"] | None = None
    n: int = 0
    gain: float | None = None
    """For an eval's candidate: how much better it scores than its baseline."""
    is_share: bool = False
    """Whether its scores go from 0 to 1, so that `gain` is written in points."""
    unit: str | None = None
    """Of `gain`, if its scorer has one."""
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


class VariantEntry(BaseModel):
    entry: Json
    """For a file of variants."""
    files: dict[str, str]
    """The prompts that it names, by their paths from that file."""


class Item(BaseModel):
    id: str
    priority: Priority
    classification: Classification
    status: ItemStatus
    problem: str
    fix: str
    reason: str
    """Why it has that status."""
    evidence: FixEvidence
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
    variant: VariantEntry | None = None
    essays_needed: int | None = None
    """The fewest more held-out groups, such as essays, that could settle its sweep."""
    escalated: bool = False
    eval: str | None = None
    """The eval whose candidate it changes. Its `variant` is then an entry for that eval's file."""
    diff: str = ""
    """All that it changes in the baseline's prompts and knobs."""


class Examined(BaseModel):
    id: str
    label: str
    variant: str
    full_cost_usd: Decimal | None
    score: float | None
    """By the eval's primary scorer. A writer's is against the original, and a judge's is how often it chose that."""
    flags: int
    investigated: bool = False
    remarks: list[str] = []
    """The investigator's, on what was used downstream and on cost. Unlike findings, they are not checked."""


class Discarded(BaseModel):
    run_id: str
    problem: str
    reason: str


class Best(BaseModel):
    """The confirmed change to an eval's candidate, with its gain on the held-out rows."""

    id: str
    prompts: dict[str, str]
    """All the candidate's prompts, by knob, with the change made."""
    knobs: dict[str, str]
    gain: float
    ci: tuple[float, float] | None
    n: int
    usd_per_run: Decimal | None = None
    """What it adds to the cost of a run."""


class Round(BaseModel):
    proposed: int
    raced: int
    """How many of those did better on the failures that they were proposed for."""
    runs: int
    leading: int
    """How many changes the leader had after it."""


class SearchRecord(BaseModel):
    """How an iterate on an eval went."""

    rounds: int = 0
    history: list[Round] = []
    tried: int = 0
    runs: int = 0
    confirmation_runs: int = 0
    perfect: bool = False
    """The baseline had nothing to improve."""
    ended_by: SearchEnd | None = None
    """What the search ran out of, once it has ended. It is `ideas` if its last round brought no new change."""
    used_rows: list[str] = []
    """The hash of each held-out row that the confirmation took."""
    spare_rows: int = 0
    """Held-out rows that were not set aside for this confirmation, and that no earlier one had used."""
    unscored_rows: int = 0
    """Those that the confirmation ran and got no score for."""
    earlier_uses: int = 0
    """How many iterates had confirmed on those rows before."""
    abandoned: bool = False
    """Whether the confirmation was given up before its last row."""
    more_rows: int | None = None
    """About how many more held-out rows would decide a gain of `more_rows_for`."""
    more_rows_for: float | None = None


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
    best: Best | None = None
    search: SearchRecord | None = None


def punch_list(lab: Lab, run_id: str) -> PunchList:
    """That of an iterate, as far as it has come."""
    return PunchList.model_validate(iterate_trace(lab, run_id).output or {})


def iterate_trace(lab: Lab, run_id: str) -> Trace:
    trace = lab.trace(run_id)
    if trace.config.workflow not in ITERATE_WORKFLOWS:
        raise UsageError(f"Run {trace.run.id[:8]} is of {trace.config.workflow}, and not an iterate.")
    return trace


def all_punch_lists(lab: Lab) -> dict[str, PunchList]:
    """By run, oldest first."""
    query = select(runs.c.id, runs.c.output).join_from(runs, configs).where(configs.c.workflow.in_(ITERATE_WORKFLOWS))
    with lab.database.read() as connection:
        rows = connection.execute(query.order_by(runs.c.created_at))
        return {row.id: PunchList.model_validate(row.output or {}) for row in rows}
