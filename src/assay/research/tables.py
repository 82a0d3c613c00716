"""The tables of workspaces. Rows are only ever added."""

from sqlalchemy import Column, ForeignKey, LargeBinary, Table, Text, UniqueConstraint

from assay.store.sql import JsonText, Moment, Serial, metadata

workspaces = Table("workspaces", metadata, Column("name", Text, primary_key=True))

# A change as one run or command made it. Its id is the hash of its body.
changes = Table(
    "changes",
    metadata,
    Column("serial", Serial, primary_key=True),
    Column("key", Text, nullable=False, unique=True),
    Column("workspace", Text, nullable=False),
    Column("id", Text, nullable=False),
    Column("run_id", Text, ForeignKey("runs.id"), index=True),
    Column("body", JsonText, nullable=False),
    Column("made_at", Moment, nullable=False),
)

# The changes that everyone sees, in the order that they came to.
baseline = Table(
    "baseline",
    metadata,
    Column("serial", Serial, primary_key=True),
    Column("workspace", Text, nullable=False),
    Column("change_id", Text, nullable=False),
    Column("change_key", Text, ForeignKey("changes.key"), nullable=False),
    UniqueConstraint("workspace", "change_id"),
)

snapshots = Table(
    "snapshots",
    metadata,
    Column("id", Text, primary_key=True),
    Column("change_serials", JsonText, nullable=False),
)

# What became of a staged run's work.
decisions = Table(
    "decisions",
    metadata,
    Column("run_id", Text, ForeignKey("runs.id"), primary_key=True),
    Column("decision", Text, nullable=False),
    Column("made_at", Moment, nullable=False),
)

embeddings = Table(
    "embeddings",
    metadata,
    Column("key", Text, primary_key=True),
    Column("vector", LargeBinary, nullable=False),
)
