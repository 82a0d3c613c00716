"""A text may be stored as the names of its parts. Those stored whole stay as they are."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("blobs", sa.Column("parts", sa.Text()))
