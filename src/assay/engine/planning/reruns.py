"""Runs that look done but have another identity now: why a plan repeats them, and when a resume does not."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import Connection, select

from assay.config import CONFIG_FILE
from assay.engine.journal import tables
from assay.engine.journal.runs import Status
from assay.engine.journal.traces import Trace, subruns_of
from assay.engine.workflows.configs import Config
from assay.engine.workflows.jobs import Planned
from assay.store import blobs
from assay.store.sql import rows_with
from assay.text import one_line

_CHANGED_STEPS = "Steps whose requests are the same as before are free, which the estimate does not take off."


def keeps_its_result(trace: Trace, today: Config, *, retry_failed: bool) -> bool:
    """Whether a run keeps its result, although its configuration has changed to `today`.

    An upgrade of assay is no reason to buy a finished run again. But a run with sub-runs may have used the user's
    own workflows, and a change to those is.
    """
    is_finished = trace.run.status is Status.DONE and not (retry_failed and trace.run.flaws)
    return is_finished and today.is_upgrade_of(trace.config) and not subruns_of(trace)


def reasons_to_rerun(connection: Connection, todo: Sequence[Planned]) -> Counter[str]:
    by_config: dict[str, list[Planned]] = defaultdict(list)
    for planned in todo:
        if planned.attempt == 1 and not planned.job.branch:
            by_config[planned.config.hash].append(planned)
    reasons: Counter[str] = Counter()
    for group in by_config.values():
        for reason, count in _reasons(connection, group):
            reasons[reason] += count
    return reasons


def _reasons(connection: Connection, group: list[Planned]) -> Iterator[tuple[str, int]]:
    config, runs = group[0].config, tables.runs.c
    others = select(tables.configs).filter_by(workflow=config.workflow).where(tables.configs.c.hash != config.hash)
    stored = (Config(**row._mapping) for row in connection.execute(others))
    earlier = {one.hash: one for one in stored if _as_typed(one.settings) == _as_typed(config.settings)}
    if not (earlier and config.replayable):
        return
    wanted = {(blobs.name_of(planned.input_json), planned.job.replicate) for planned in group}
    done = select(runs.id, runs.config_hash, runs.input, runs.replicate, runs.created_at).where(
        runs.config_hash.in_(earlier), runs.status == Status.DONE, runs.parent_id.is_(None)
    )
    rows = sorted(rows_with(connection, done, runs.input, {name for name, _ in wanted}), key=lambda row: row.created_at)
    newest = {(row.input, row.replicate): row for row in rows if (row.input, row.replicate) in wanted}
    run_ids: dict[str, list[str]] = defaultdict(list)
    for row in newest.values():
        run_ids[row.config_hash].append(row.id)
    for config_hash, ids in run_ids.items():
        yield _new_address(connection, config, ids[0]) or _other_change(config, earlier[config_hash]), len(ids)


def _new_address(connection: Connection, config: Config, run_id: str) -> str | None:
    used = select(tables.calls.c.model, tables.calls.c.endpoint).join_from(tables.exchanges, tables.calls)
    endpoints = {
        row.model: row.endpoint for row in connection.execute(used.where(tables.exchanges.c.root_id == run_id))
    }
    for target in config.targets:
        provider = target.provider
        if (former := endpoints.get(target.name, provider.endpoint)) == provider.endpoint:
            continue
        if target.embedded:
            return f"the weights of {target.name} have changed, so it answers every request again."
        return (
            f"the address of {provider.name} has changed from {former} to {provider.endpoint}, so every request to it "
            f'is bought again. If it serves the same models, add same_as = "{former}" under '
            f"[providers.{provider.name}] in {CONFIG_FILE}."
        )
    return None


def _other_change(now: Config, before: Config) -> str:
    if now.settings != before.settings:
        files = [now.knobs[knob] for knob, value in now.settings.items() if value != before.settings[knob]]
        change = f"the prompt in {one_line(', '.join(files))} has changed"
    elif now.settings_hash != before.settings_hash:
        models = " or ".join(target.name for target in now.targets)
        change = f"the settings of {models} in {CONFIG_FILE}, or a file that a knob names, have changed"
    elif now.snapshot != before.snapshot:
        change = "the workspace has changed"
    else:
        change = f"the code of {now.workflow}, or a prompt or default in it, has changed"
    return f"{change}. {_CHANGED_STEPS}"


def _as_typed(value: Any) -> Any:
    """Stored settings with their keys in order, and each prompt file as its path alone."""
    if isinstance(value, list):
        return [_as_typed(item) for item in value]
    if not isinstance(value, dict):
        return value
    return value["path"] if value.keys() == {"path", "text"} else [(key, _as_typed(one)) for key, one in value.items()]
