"""What the ledger's tables must say to be the same on every database."""

from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.mysql import LONGTEXT

OPTIONS: dict[str, Any] = {"mysql_engine": "InnoDB", "mysql_charset": "utf8mb4", "mysql_collate": "utf8mb4_bin"}
"""Transactional, and with exact comparison of any text."""
NEVER_REUSED_IDS: dict[str, Any] = {"sqlite_autoincrement": True}
TEXT = sa.Text().with_variant(LONGTEXT(), "mysql")
BYTEWISE = sa.String(64).with_variant(sa.String(64, collation="C"), "postgresql")
"""A short text that sorts by its bytes."""
BIG_SERIAL = sa.BigInteger().with_variant(sa.Integer, "sqlite")
