"""A text may be stored as the names of its parts, and a call says what caching and batching took off its cost."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("blobs", sa.Column("parts", sa.Text()))
    op.add_column("calls", sa.Column("discount", sa.BigInteger()))
