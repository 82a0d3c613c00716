"""The batches that were submitted, and the calls that wait in them."""

from sqlalchemy import Column, ForeignKey, Integer, Table, Text

from assay.store.columns import Moment, Prose, metadata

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
