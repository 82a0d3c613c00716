"""Names that a reader can tell apart, for contestants and judges, whose ids hold a hash, and for essays."""

from collections.abc import Iterable

from sqlalchemy import ColumnElement, Connection, exists, func, select

from assay.engine.journal.runs import load_configs
from assay.engine.journal.tables import runs
from assay.engine.workflows.configs import Config
from assay.store.sql import rows_with
from assay.versus.tables import essays, variant_names


def source_names(connection: Connection) -> dict[str, str]:
    """By id: a variant's given name, or else its model and settings. Where two would be alike, the newer is its id."""
    run = runs.c
    sources = (run.source_id, run.config_hash, run.task, run.branch_exchange_id.is_not(None).label("is_branch"))
    query = select(*sources).where(run.task.in_(["completion", "judgment"])).group_by(*sources)
    rows = connection.execute(query.order_by(func.min(run.created_at))).all()
    configs = load_configs(connection, (row.config_hash for row in rows))
    holders: dict[tuple[str, str], str] = {}
    for row in rows:
        if row.source_id != configs[row.config_hash].model:
            name = _described(configs[row.config_hash]) + (", forked" if row.is_branch else "")
            holders.setdefault((row.task, name), row.source_id)
    tasks = {row.source_id: row.task for row in rows}
    given = connection.execute(select(variant_names).order_by(variant_names.c.serial))
    holders |= {(tasks[row.source_id], row.name): row.source_id for row in given if row.source_id in tasks}
    return {source: name for (_, name), source in holders.items()}


def _described(config: Config) -> str:
    knobs = (f"{name}={value}" for name, value in config.knobs.items() if name != "model")
    settings = ", ".join([config.workflow, *knobs])
    return f"{config.model} ({settings})" if config.model else settings


def essay_titles(connection: Connection, ids: Iterable[str]) -> dict[str, str]:
    versions = rows_with(connection, select(*essays.c["version", "id", "title"]), essays.c.id, ids)
    return {essay_id: title for _, essay_id, title in sorted(versions)}


def is_named_with(word: str) -> ColumnElement[bool]:
    """A condition on runs: this word is in their essay's title or their variant's name."""
    # A run's label starts with its essay's id.
    is_its_essay = runs.c.label.startswith(essays.c.id + " ") | runs.c.label.startswith(essays.c.id + "/")
    in_title = exists().where(essays.c.title.icontains(word, autoescape=True), is_its_essay)
    variants = select(variant_names.c.source_id).where(variant_names.c.name.icontains(word, autoescape=True))
    return in_title | runs.c.source_id.in_(variants)
