"""Runs that hold the same thing under different ids.

A run's id changes with its workflow's code. If its requests do not, the new run is the old one's twin,
with every reply reused. Nothing that an iterate pays for may tell the two apart.
"""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import Connection, Row, select

from assay.engine.journal.tables import configs, runs
from assay.engine.lab import Lab
from assay.hashing import digest
from assay.iterate.specimens import Specimen
from assay.store.statements import rows_with

_HELD = (
    *(configs.c.settings_hash, configs.c.reference, runs.c.input, runs.c.trace_hash),
    *(runs.c.status, runs.c.error, runs.c.flaws, runs.c.output),
)
_RUNS = select(runs.c.id, *_HELD).join_from(runs, configs)


def contents_of(connection: Connection, run_ids: Iterable[str]) -> dict[str, str]:
    """By run, a hash that is equal for twins."""
    return {row.id: _contents(row) for row in rows_with(connection, _RUNS, runs.c.id, run_ids)}


def eldest_twin(lab: Lab, specimen: Specimen) -> tuple[str, Specimen]:
    """The hash of what a run holds, and the first run that held it. A replay may list the steps in another order."""
    with lab.database.read() as connection:
        own = connection.execute(_RUNS.where(runs.c.id == specimen.id)).one()
        alike = _RUNS.where(configs.c.settings_hash == own.settings_hash, runs.c.trace_hash == own.trace_hash)
        rows = connection.execute(alike.order_by(runs.c.created_at)).all()
    contents = _contents(own)
    eldest = next((row.id for row in rows if _contents(row) == contents), specimen.id)
    return contents, specimen if eldest == specimen.id else Specimen.load(lab, eldest)


def _contents(row: Row[*tuple[Any, ...]]) -> str:
    # A run that never ended has no record of its replies, and so no twin.
    return digest(*row[1:]) if row.trace_hash else digest(row.id)
