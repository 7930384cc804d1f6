"""The key map, with the result keys so far; and what a delta counts."""

import hashlib
import re
from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.mysql import LONGTEXT

revision = "0005"
down_revision = "0004"

OPTIONS: dict[str, Any] = {"mysql_engine": "InnoDB", "mysql_charset": "utf8mb4", "mysql_collate": "utf8mb4_bin"}
TEXT = sa.Text().with_variant(LONGTEXT(), "mysql")
BYTEWISE = sa.String(64).with_variant(sa.String(64, collation="C"), "postgresql")
PAGE = 2_000


def public(name: str, kind: Any, **options: Any) -> sa.Column[Any]:
    return sa.Column(sa.quoted_name(name, quote=False), kind, **options)


def upgrade() -> None:
    """MariaDB commits each change by itself, so a migration that was killed may have made some."""
    key_map = op.create_table(
        sa.quoted_name("DMS_KEYMAP", quote=False),
        public("ID", BYTEWISE, primary_key=True),
        public("MAPPING_NAME", sa.String(100), nullable=False),
        public("LOAD_KEY", sa.String(100), nullable=False),
        public("LOAD_ID", sa.Integer, nullable=False),
        public("SOURCE_KEY", TEXT, nullable=False),
        public("TARGET_KEY", TEXT),
        public("TYPED_KEY", TEXT),
        public("ROW_HASH", sa.String(32)),
        if_not_exists=True,
        **OPTIONS,
    )
    op.create_table(
        "ba_fates",
        sa.Column("id", BYTEWISE, primary_key=True),
        sa.Column("fate", sa.String(16), nullable=False),
        if_not_exists=True,
        **OPTIONS,
    )
    add_column("ba_batches", "unchanged", sa.BigInteger)
    add_column("ba_batches", "updated", sa.BigInteger)
    add_column("ba_loads", "gone", sa.BigInteger)
    add_column("ba_calls", "row_hash", sa.String(32))
    copy_result_keys(key_map)


def add_column(table: str, name: str, kind: Any) -> None:
    if name not in (each["name"] for each in sa.inspect(op.get_bind()).get_columns(table)):
        op.add_column(table, sa.Column(name, kind))


def copy_result_keys(key_map: sa.Table) -> None:
    execute = op.get_bind().execute
    calls = sa.table("ba_calls", *map(sa.column, ["load_id", "key_hash", "source_key", "result_key", "state"])).c
    execute(key_map.delete())
    for load_id, pipeline, load_key in execute(sa.text("SELECT id, pipeline, load_key FROM ba_loads")).all():
        query = sa.select(calls.key_hash, calls.source_key, calls.result_key).order_by(calls.key_hash).limit(PAGE)
        query, after = query.where(calls.load_id == load_id, calls.state == "accepted"), ""
        load = {"MAPPING_NAME": pipeline, "LOAD_KEY": load_key, "LOAD_ID": load_id}
        while page := execute(query.where(calls.key_hash > after)).all():
            entries = {entry_id(load_id, key): {"SOURCE_KEY": key, "TARGET_KEY": result} for _, key, result in page}
            execute(key_map.insert(), [load | entry | {"ID": id} for id, entry in entries.items()])
            after = page[-1][0]


def entry_id(load_id: int, key: str) -> str:
    if re.fullmatch("[!-~]{1,40}", key):
        return f"{load_id}:{len(key):02}{key}"
    return f"{load_id}:h{hashlib.sha256(key.encode()).hexdigest()[:40]}"
