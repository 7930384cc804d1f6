"""What `verify` keeps."""

from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.mysql import LONGTEXT

revision = "0003"
down_revision = "0002"

OPTIONS: dict[str, Any] = {"mysql_engine": "InnoDB", "mysql_charset": "utf8mb4", "mysql_collate": "utf8mb4_bin"}
TEXT = sa.Text().with_variant(LONGTEXT(), "mysql")


def required(name: str, kind: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False)


def serial() -> sa.Column[Any]:
    return sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True)


def create(name: str, *columns: sa.Column[Any], **options: Any) -> None:
    """MariaDB commits each change by itself, so a migration that was killed may have made some."""
    op.create_table(name, *columns, if_not_exists=True, **OPTIONS, **options)


def upgrade() -> None:
    create(
        "ba_verifications",
        sa.Column("id", sa.Integer, primary_key=True),
        required("load_id", sa.Integer),
        required("revision", sa.BigInteger),
        required("scans", sa.Boolean),
        required("started_at", sa.Double),
        sa.Column("ended_at", sa.Double),
        sa.Column("verified", sa.Boolean),
        sa.Column("reason", TEXT),
        sa.Column("counts", TEXT),
        sqlite_autoincrement=True,
    )
    create(
        "ba_verified_batches",
        sa.Column("verification_id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        required("spec", TEXT),
        required("properties", TEXT),
        sa.Column("planned", sa.BigInteger),
        required("done", sa.Boolean),
        required("chunks", sa.BigInteger),
        required("found", sa.BigInteger),
        *(sa.Column(name, TEXT) for name in ("checkpoint", "state", "counts")),
    )
    owner = "verification_id"
    create(
        "ba_findings", serial(), required(owner, sa.Integer), required("kind", sa.String(16)), required("data", TEXT)
    )
    create("ba_kept_rows", serial(), required(owner, sa.Integer), required("data", TEXT))
