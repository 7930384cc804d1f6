"""The values that corrections replaced, and the corrections that a load takes over from earlier ones."""

from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.mysql import LONGTEXT

revision = "0006"
down_revision = "0005"

OPTIONS: dict[str, Any] = {"mysql_engine": "InnoDB", "mysql_charset": "utf8mb4", "mysql_collate": "utf8mb4_bin"}
TEXT = sa.Text().with_variant(LONGTEXT(), "mysql")


def upgrade() -> None:
    """MariaDB commits each change by itself, so a migration that was killed may have made some."""
    op.create_table(
        "ba_carried",
        sa.Column("load_id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("key_hash", sa.String(64), primary_key=True),
        sa.Column("source_key", TEXT, nullable=False),
        sa.Column("cells", TEXT, nullable=False),
        sa.Column("offered", sa.Integer, nullable=False),
        sa.Column("applied", sa.Integer),
        if_not_exists=True,
        **OPTIONS,
    )
    if "replaced" not in (each["name"] for each in sa.inspect(op.get_bind()).get_columns("ba_corrections")):
        op.add_column("ba_corrections", sa.Column("replaced", TEXT))
