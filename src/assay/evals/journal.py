"""An eval's runs in the journal, which is the only place where its results are kept."""

from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, exists, func, select

from assay import limits
from assay.engine.journal import tables
from assay.engine.journal.list_prices import full_costs
from assay.engine.journal.runs import Status
from assay.engine.journal.tables import runs
from assay.engine.lab import Lab
from assay.engine.planning.plans import identify_job
from assay.engine.workflows.configs import Config
from assay.engine.workflows.jobs import Ending, Job, Planned
from assay.evals.data.fields import lookup
from assay.evals.scoring.scores import NOT_RUN, Result, Score, has_a_reply
from assay.llm.messages import Json, Outcome, Request
from assay.store.blobs import blobs
from assay.store.sql import rows_with


class _EvalTask:
    """Names a run after its candidate or scorer. The name is no part of the run's identity."""

    name = "eval"

    def source_id(self, job: Job, config: Config) -> str:
        return str(job.origin["name"])

    def accept(self, output: Any) -> Any:
        return output

    def check_fork(self, connection: Connection, subject: Json, before: Request, after: Request) -> None:
        """A fork is a run of its own, which no eval counts, so any edit is allowed."""

    def record(self, connection: Connection, planned: Planned, ending: Ending) -> None:
        """The run's own row holds its output."""


EVAL = _EvalTask()


class StoredRun(NamedTuple):
    run_id: str | None = None
    output: Any = None
    failure: Score | None = NOT_RUN
    cost_usd: Decimal | None = None


def find(lab: Lab, keys: Sequence[str]) -> list[StoredRun]:
    """How the newest attempt at each job ended."""
    names = ("key", "attempt", "id", "status", "outcome", "error", "output", "full_cost")
    with lab.database.read() as connection:
        rows = list(rows_with(connection, select(*(runs.c[name] for name in names)), runs.c.key, keys))
        costs = full_costs(connection, lab.catalog, ((row.id, row.full_cost) for row in rows))
    newest = {row.key: _stored(row, costs[row.id]) for row in sorted(rows, key=lambda row: row.attempt)}
    return [newest[key] if key in newest else StoredRun() for key in keys]


def with_older_runs(
    lab: Lab, jobs: Sequence[Job], configs: Sequence[Config], found: list[StoredRun]
) -> list[StoredRun]:
    """`found`, in which a built-in's job that has no run gets one that had the same settings under other code."""
    settings_hashes = {config.settings_hash for config in configs}
    with lab.database.read() as connection:
        rows = rows_with(connection, select(tables.configs), tables.configs.c.settings_hash, settings_hashes)
        stored = [Config(**row._mapping) for row in rows]
    older = [
        (at, identify_job(job, old).key)
        for at, (job, config) in enumerate(zip(jobs, configs, strict=True))
        if not found[at].run_id and type(job.workflow).__module__.startswith("assay.")
        for old in stored
        if old.hash != config.hash and (old.settings_hash, old.snapshot) == (config.settings_hash, config.snapshot)
    ]
    for (at, _), run in zip(older, find(lab, [key for _, key in older]) if older else (), strict=True):
        if has_a_reply(run.failure):
            found[at] = run
    return found


def load_outputs(lab: Lab, results: Iterable[Result], columns: dict[str, str]) -> None:
    """Outputs are let go once they are scored. `columns` gives the field of each candidate that is stored."""
    results = list(results)
    with lab.database.read() as connection:
        ids = filter(None, (result.run_id for result in results))
        outputs = {
            row.id: row.output for row in rows_with(connection, select(runs.c.id, runs.c.output), runs.c.id, ids)
        }
    for result in results:
        column = columns.get(result.candidate)
        result.output = lookup(result.sample.row, column) if column else outputs.get(result.run_id)


def has_in_its_input(word: str) -> ColumnElement[bool]:
    """A condition on runs: it is an eval's, and has this word in an input that is short enough to be stored whole."""
    has_word = exists().where(blobs.c.hash == runs.c.input, blobs.c.text.icontains(word, autoescape=True))
    return (runs.c.task == EVAL.name) & has_word


def replicate_number(draw: int, replicate: int) -> int:
    """Replies are shared only within a replicate, so each `--fresh` takes a range of numbers of its own."""
    return draw * limits.REPLICATES + replicate


def unused_draw(lab: Lab) -> int:
    with lab.database.read() as connection:
        highest: int = connection.execute(select(func.max(runs.c.replicate))).scalar() or 1
    return (highest - 1) // limits.REPLICATES + 1


def _stored(row: Any, cost: Decimal | None) -> StoredRun:
    if row.status == Status.DONE:
        return StoredRun(row.id, row.output, None, cost)
    if row.status != Status.FAILED:
        return StoredRun(row.id)
    if row.outcome == Outcome.ERROR:
        return StoredRun(row.id, failure=Score.unmeasured(row.error))
    return StoredRun(row.id, row.output, Score.unreadable(row.error), cost)
