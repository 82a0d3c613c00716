"""The batches submitted to providers, and the calls that wait in them."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "provider_batches",
        sa.Column("id", sa.Text(), primary_key=True),
        sa.Column("provider_id", sa.Text()),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("submitted_at", sa.Float(), nullable=False),
        sa.Column("ended_at", sa.Float()),
    )
    op.create_table(
        "batched_calls",
        sa.Column("call_id", sa.Text(), sa.ForeignKey("calls.id"), primary_key=True),
        sa.Column("batch_id", sa.Text(), sa.ForeignKey("provider_batches.id"), nullable=False),
        sa.Column("line", sa.Integer(), nullable=False),
        sa.Column("fate", sa.Text()),
        sa.Column("text", sa.Text()),
        sa.Column("status", sa.Integer()),
    )
    op.create_index("ix_batched_calls_batch_id", "batched_calls", ["batch_id"])
