"""The tables of essays, continuations and judgments. Rows are only ever added."""

from sqlalchemy import Boolean, Column, Float, ForeignKey, Integer, Table, Text

from assay.store.sql import JsonText, Moment, Prose, Serial, metadata

# One row for each version of an essay. The newest is the essay.
essays = Table(
    "essays",
    metadata,
    Column("version", Serial, primary_key=True),
    Column("id", Text, nullable=False, index=True),
    Column("source", Text, nullable=False),
    Column("title", Prose, nullable=False),
    Column("blocks", JsonText, nullable=False),
    Column("baseline", Prose, nullable=False),
    Column("origin", Prose, nullable=False),
    Column("feed", Prose),
    Column("dropped", Boolean, nullable=False),
    Column("added_at", Moment, nullable=False),
)

texts = Table(
    "texts",
    metadata,
    Column("serial", Serial, primary_key=True),
    Column("run_id", Text, ForeignKey("runs.id"), nullable=False, unique=True),
    Column("essay_id", Text, nullable=False, index=True),
    Column("prefix_label", Prose, nullable=False),
    Column("prefix_hash", Text, nullable=False),
    Column("source_id", Prose, nullable=False),
    Column("replicate", Integer, nullable=False),
    Column("request_hash", Text, nullable=False),
    Column("text", Prose, nullable=False),
    Column("outcome", Text, nullable=False),
    Column("detail", Prose),
)

# Two rows for each run: one for each order shown.
judgments = Table(
    "judgments",
    metadata,
    Column("serial", Serial, primary_key=True),
    Column("run_id", Text, ForeignKey("runs.id"), nullable=False, index=True),
    Column("essay_id", Text, nullable=False, index=True),
    Column("prefix_label", Prose, nullable=False),
    Column("prefix_hash", Text, nullable=False),
    Column("dimension", Prose, nullable=False),
    Column("rubric_hash", Text, nullable=False),
    Column("judge", Prose, nullable=False),
    Column("first_source", Prose, nullable=False),
    Column("first_replicate", Integer, nullable=False),
    Column("first_text_hash", Text, nullable=False),
    Column("second_source", Prose, nullable=False),
    Column("second_replicate", Integer, nullable=False),
    Column("second_text_hash", Text, nullable=False),
    Column("outcome", Text, nullable=False),
    Column("preference_label", Text),
    Column("margin", Float),
    Column("reasoning", Prose, nullable=False),
)

variant_names = Table(
    "variant_names",
    metadata,
    Column("serial", Serial, primary_key=True),
    Column("source_id", Prose, nullable=False),
    Column("name", Prose, nullable=False),
    Column("is_baseline", Boolean, nullable=False),
)
