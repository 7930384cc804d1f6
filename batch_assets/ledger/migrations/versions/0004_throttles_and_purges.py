"""A pipeline's throttle, what each worker waits for, and when a load was purged."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.mysql import LONGTEXT

revision = "0004"
down_revision = "0003"

TEXT = sa.Text().with_variant(LONGTEXT(), "mysql")


def upgrade() -> None:
    add_column("ba_pipelines", sa.Column("throttle", TEXT))
    add_column("ba_workers", sa.Column("waiting", TEXT))
    add_column("ba_loads", sa.Column("purged_at", sa.Double))


def add_column(table: str, column: "sa.Column[str] | sa.Column[float]") -> None:
    """MariaDB commits each change by itself, so a migration that was killed may have made some."""
    if column.name not in (each["name"] for each in sa.inspect(op.get_bind()).get_columns(table)):
        op.add_column(table, column)
