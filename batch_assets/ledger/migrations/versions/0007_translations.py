"""What each start translated by."""

from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.mysql import LONGTEXT

revision = "0007"
down_revision = "0006"

OPTIONS: dict[str, Any] = {"mysql_engine": "InnoDB", "mysql_charset": "utf8mb4", "mysql_collate": "utf8mb4_bin"}
TEXT = sa.Text().with_variant(LONGTEXT(), "mysql")
BYTEWISE = sa.String(64).with_variant(sa.String(64, collation="C"), "postgresql")


def key(name: str, kind: Any = sa.Integer) -> sa.Column[Any]:
    return sa.Column(name, kind, primary_key=True, autoincrement=False)


def upgrade() -> None:
    tables = {
        "ba_translations": [key("load_id"), key("epoch"), sa.Column("used", TEXT, nullable=False)],
        "ba_value_maps": [
            key("load_id"),
            key("version", sa.String(64)),
            key("piece"),
            sa.Column("data", TEXT, nullable=False),
        ],
        "ba_translated_rows": [key("id", BYTEWISE), key("epoch")],
    }
    for name, columns in tables.items():
        op.create_table(name, *columns, if_not_exists=True, **OPTIONS)
