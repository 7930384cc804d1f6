"""A load's pins, and how each batch was written."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.mysql import LONGTEXT

revision = "0002"
down_revision = "0001"

TEXT = sa.Text().with_variant(LONGTEXT(), "mysql")


def upgrade() -> None:
    add_column("ba_loads", "pins")
    add_column("ba_batches", "paths")
    add_column("ba_batches", "filled")


def add_column(table: str, name: str) -> None:
    """MariaDB commits each change by itself, so a migration that was killed may have made some."""
    if name not in (column["name"] for column in sa.inspect(op.get_bind()).get_columns(table)):
        op.add_column(table, sa.Column(name, TEXT))
