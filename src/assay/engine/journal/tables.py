"""The journal's tables."""

from sqlalchemy import Boolean, Column, Float, ForeignKey, Index, Integer, Table, Text, text

from assay.store.sql import JsonText, Moment, Prose, Usd, metadata

# A command that is, or was, at work on this database.
owners = Table(
    "owners",
    metadata,
    Column("id", Text, primary_key=True),
    Column("machine", Text, nullable=False),
    Column("pid", Integer, nullable=False),
    Column("process_start", Float, nullable=False),
    Column("heartbeat", Float, nullable=False),
    Column("ended", Boolean, nullable=False),
)

configs = Table(
    "configs",
    metadata,
    Column("hash", Text, primary_key=True),
    Column("settings_hash", Text, nullable=False, index=True),
    Column("workflow", Text, nullable=False),
    Column("reference", Prose, nullable=False),
    Column("settings", JsonText, nullable=False),
    Column("snapshot", Text),
)

runs = Table(
    "runs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("key", Text, nullable=False, index=True),
    Column("attempt", Integer, nullable=False),
    Column("root_id", Text, nullable=False, index=True),
    Column("parent_id", Text, index=True),
    Column("config_hash", Text, ForeignKey("configs.hash"), nullable=False, index=True),
    Column("input", Text, nullable=False),
    Column("replicate", Integer, nullable=False),
    Column("task", Text),
    Column("subject", JsonText, nullable=False),
    Column("origin", JsonText, nullable=False),
    Column("label", Prose, nullable=False),
    Column("source_id", Prose),
    Column("workspace", Text),
    Column("staged", Boolean, nullable=False),
    Column("branch_exchange_id", Text),
    Column("branch_call_id", Text),
    Column("status", Text, nullable=False),
    Column("owner_id", Text, nullable=False),
    Column("executions", Integer, nullable=False),
    Column("handled_failures", JsonText),
    Column("output", JsonText),
    Column("outcome", Text),
    Column("error", Prose),
    Column("flaws", Integer),
    Column("trace_hash", Text),
    Column("full_cost", Usd),
    Column("forecast_cost", Usd),
    Column("created_at", Moment, nullable=False, index=True),
    Column("ended_at", Moment),
)

HOLDS_ITS_KEY = text("state IN ('in_flight', 'answered')")

# One HTTP request. It is committed before it is sent, so that no spend can go unrecorded.
calls = Table(
    "calls",
    metadata,
    Column("id", Text, primary_key=True),
    Column("key", Text, nullable=False, index=True),
    Column("attempt", Integer, nullable=False),
    Column("state", Text, nullable=False),
    Column("owner_id", Text, nullable=False),
    Column("run_id", Text, index=True),
    Column("root_id", Text, index=True),
    Column("step", Prose, nullable=False),
    Column("model", Prose, nullable=False),
    Column("wire", Text, nullable=False),
    Column("endpoint", Text, nullable=False),
    Column("api_version", Text),
    Column("request", Text, nullable=False),
    Column("hints", JsonText, nullable=False),
    Column("response", Prose),
    Column("error", Prose),
    Column("input_tokens", Integer),
    Column("cached_tokens", Integer),
    Column("output_tokens", Integer),
    Column("worst_case", Usd),
    Column("cost", Usd),
    Column("discount", Usd),
    Column("sent_at", Moment, nullable=False),
    Column("ended_at", Moment),
    # This index is what makes a request be paid for once, across tasks, processes and machines.
    # The migration gives it the same condition on PostgreSQL. Saying so here would load that dialect in every command.
    Index("calls_once", "key", "attempt", unique=True, sqlite_where=HOLDS_ITS_KEY),
)

# One run's use of a call, which other runs may use too. A run counts up as its steps begin
# and end, and `position` and `ending` are those two counts.
exchanges = Table(
    "exchanges",
    metadata,
    Column("id", Text, primary_key=True),
    Column("run_id", Text, ForeignKey("runs.id"), nullable=False, index=True),
    Column("root_id", Text, nullable=False, index=True),
    Column("position", Integer, nullable=False),
    Column("ending", Integer, nullable=False),
    Column("lane", JsonText, nullable=False),
    Column("step", Prose, nullable=False),
    Column("key", Text, nullable=False),
    Column("call_id", Text, ForeignKey("calls.id"), nullable=False),
    Column("outcome", Text, nullable=False),
    Column("detail", Prose),
)

# What a run learned from outside, other than from a model.
observations = Table(
    "observations",
    metadata,
    Column("root_id", Text, ForeignKey("runs.id"), primary_key=True),
    Column("step", Prose, primary_key=True),
    Column("position", Integer, nullable=False),
    Column("ending", Integer, nullable=False),
    Column("lane", JsonText, nullable=False),
    Column("value", JsonText),
)


# Committed before it is submitted. With no `provider_id` and no end, it may or may not have arrived.
provider_batches = Table(
    "provider_batches",
    metadata,
    Column("id", Text, primary_key=True),
    Column("provider_id", Prose),
    Column("size", Integer, nullable=False),
    Column("submitted_at", Moment, nullable=False),
    Column("ended_at", Moment),
)

# A call that stays in flight whoever dies. Its result waits here until a command asks for it and settles it.
batched_calls = Table(
    "batched_calls",
    metadata,
    Column("call_id", Text, ForeignKey("calls.id"), primary_key=True),
    Column("batch_id", Text, ForeignKey("provider_batches.id"), nullable=False, index=True),
    Column("line", Integer, nullable=False),
    Column("fate", Text),
    Column("text", Prose),
    Column("status", Integer),
)
