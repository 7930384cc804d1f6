"""The first format. Archives are not here: each is created with its first load, in the shape of DMS_ERRORMESSAGES."""

from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.mysql import LONGTEXT

revision = "0001"
down_revision = None

OPTIONS: dict[str, Any] = {"mysql_engine": "InnoDB", "mysql_charset": "utf8mb4", "mysql_collate": "utf8mb4_bin"}
TEXT = sa.Text().with_variant(LONGTEXT(), "mysql")
NAME = sa.String(100)
WORD = sa.String(16)
TOKEN = sa.String(64)


def key(name: str, kind: Any = sa.Integer) -> sa.Column[Any]:
    return sa.Column(name, kind, primary_key=True, autoincrement=False)


def required(name: str, kind: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False)


def bare(name: str) -> str:
    return sa.quoted_name(name, quote=False)


def upgrade() -> None:
    create_public_tables()
    create_loads()
    create_rows_set_aside()


def create_public_tables() -> None:
    op.create_table(
        bare("CT_DEF_BATCH_CONTROL"),
        key(bare("MAPPING_NAME"), NAME),
        sa.Column(bare("BATCHID"), sa.Integer),
        sa.Column(bare("BATCHID_INCR"), sa.Integer),
        sa.Column(bare("MAX_BATCH_SIZE"), sa.BigInteger),
        sa.Column(bare("TABLE_NAME"), sa.String(512)),
        sa.Column(bare("SQL_ERROR"), TEXT),
        sa.Column(bare("SAP_OBJECT"), sa.String(255)),
        sa.Column(bare("MAX_LOOPS"), sa.Integer),
        sa.Column(bare("DELAY"), sa.Double),
        sa.Column(bare("WHERE_CLAUSE"), TEXT),
        **OPTIONS,
    )
    op.create_table(
        bare("DMS_ERRORMESSAGES"),
        required(bare("MAPPING_NAME"), NAME),
        required(bare("LOAD_KEY"), NAME),
        key(bare("LOAD_ID")),
        key(bare("BATCHID")),
        key(bare("ROW_NO"), sa.BigInteger),
        key(bare("MSG_NO")),
        required(bare("SOURCE_KEY"), TEXT),
        required(bare("MSG_TYPE"), sa.String(1)),
        sa.Column(bare("MSG_ID"), sa.String(255)),
        sa.Column(bare("MSG_NUMBER"), sa.String(255)),
        required(bare("MESSAGE"), TEXT),
        required(bare("REASON"), sa.String(255)),
        sa.Column(bare("FIELD"), sa.String(255)),
        required(bare("ROW_DATA"), TEXT),
        sa.Column(bare("ROW_TYPES"), TEXT),
        sa.Column(bare("REPLAYED_IN"), sa.Integer),
        required(bare("CREATED_AT"), sa.DateTime),
        **OPTIONS,
    )


def create_loads() -> None:
    op.create_table("ba_pipelines", key("name", NAME), sa.Column("declared", TEXT), **OPTIONS)
    op.create_table(
        "ba_loads",
        sa.Column("id", sa.Integer, primary_key=True),
        required("uid", TOKEN),
        required("pipeline", NAME),
        required("load_key", NAME),
        required("status", WORD),
        sa.Column("error", TEXT),
        sa.Column("halt", WORD),
        sa.Column("plan", TEXT),
        sa.Column("target_id", TEXT),
        sa.Column("archive", TOKEN),
        required("driver", WORD),
        sa.Column("holder", TEXT),
        sa.Column("run_id", TOKEN),
        required("replaying", sa.Boolean),
        required("reducer_open", sa.Boolean),
        sa.Column("iteration", TEXT),
        *(required(name, sa.BigInteger) for name in ("epoch", "turn", "iterations", "pointer", "recoveries")),
        sa.Column("next_start_at", sa.Double),
        required("started_at", sa.Double),
        required("seen_at", sa.Double),
        sa.Column("ended_at", sa.Double),
        sqlite_autoincrement=True,
        **OPTIONS,
    )
    op.create_index("ba_loads_by_key", "ba_loads", ["pipeline", "load_key"])
    counts = ("attempt", "deaths", "chunks", "found", "written", "filtered", "rejected", "in_doubt")
    op.create_table(
        "ba_batches",
        key("load_id"),
        key("id"),
        required("kind", WORD),
        required("spec", TEXT),
        required("properties", TEXT),
        sa.Column("planned", sa.BigInteger),
        required("status", WORD),
        sa.Column("error", TEXT),
        sa.Column("worker", TOKEN),
        sa.Column("checkpoint", TEXT),
        sa.Column("state", TEXT),
        sa.Column("totals", TEXT),
        *(required(name, sa.BigInteger) for name in counts),
        required("seconds", sa.Double),
        **OPTIONS,
    )
    op.create_index("ba_batches_by_status", "ba_batches", ["load_id", "status", "id"])
    op.create_table(
        "ba_workers",
        key("tag", TOKEN),
        required("load_id", sa.Integer),
        required("process", TEXT),
        required("drives", sa.Boolean),
        required("seen_at", sa.Double),
        **OPTIONS,
    )
    op.create_table(
        "ba_events",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        required("load_id", sa.Integer),
        required("batch_id", sa.Integer),
        sa.Column("status", WORD),
        sa.Column("data", TEXT),
        **OPTIONS,
    )
    op.create_index("ba_events_by_load", "ba_events", ["load_id", "id"])
    op.create_table("ba_analyses", key("load_id"), required("state", TEXT), **OPTIONS)
    op.create_table(
        "ba_stamps", key("table_hash", TOKEN), sa.Column("load_id", sa.Integer), sa.Column("counts", TEXT), **OPTIONS
    )


def create_rows_set_aside() -> None:
    op.create_table(
        "ba_rework",
        key("load_id"),
        key("round"),
        key("number", sa.BigInteger),
        required("origin_batch", sa.Integer),
        required("origin_row", sa.BigInteger),
        required("source_key", TEXT),
        required("row_data", TEXT),
        sa.Column("row_types", TEXT),
        **OPTIONS,
    )
    op.create_table("ba_corrections", key("load_id"), key("key_hash", TOKEN), required("changes", TEXT), **OPTIONS)
    op.create_table(
        "ba_calls",
        key("load_id"),
        key("key_hash", TOKEN),
        key("round"),
        required("batch_id", sa.Integer),
        required("row_no", sa.BigInteger),
        required("source_key", TEXT),
        required("row_key", TOKEN),
        required("call_key", TOKEN),
        required("state", WORD),
        *(sa.Column(name, TEXT) for name in ("sent", "result_key", "messages", "why", "row_data", "row_types", "sums")),
        **OPTIONS,
    )
    op.create_index("ba_calls_by_batch", "ba_calls", ["load_id", "batch_id", "row_no"])
    op.create_table("ba_rates", key("name", NAME), required("next_at", sa.Double), **OPTIONS)
