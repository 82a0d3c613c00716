"""The table of forks. Each one's request, reply and cost are in the journal's call."""

from sqlalchemy import Column, ForeignKey, Integer, Table, Text

from assay.store.columns import JsonText, Moment, Prose, metadata

forks = Table(
    "forks",
    metadata,
    Column("id", Text, primary_key=True),
    Column("exchange_id", Text, ForeignKey("exchanges.id"), nullable=False, index=True),
    Column("variant", Text, nullable=False),
    Column("overrides", JsonText, nullable=False),
    Column("dropped", JsonText, nullable=False),
    Column("sample", Integer, nullable=False),
    Column("call_id", Text, ForeignKey("calls.id"), nullable=False),
    Column("outcome", Text, nullable=False),
    Column("detail", Prose),
    Column("created_at", Moment, nullable=False),
)
