"""Reads a table's description from PostgreSQL's catalog."""

from dataclasses import replace
from typing import Any

import psycopg

from batch_assets.values.columns import Column, Kind, Relation

TYPES: dict[str, dict[str, Any]] = {
    "smallint": {"kind": Kind.INTEGER, "bits": 16},
    "integer": {"kind": Kind.INTEGER, "bits": 32},
    "bigint": {"kind": Kind.INTEGER, "bits": 64},
    "numeric": {"kind": Kind.DECIMAL},
    "real": {"kind": Kind.FLOAT, "bits": 32},
    "double precision": {"kind": Kind.FLOAT, "bits": 64},
    "boolean": {"kind": Kind.BOOLEAN},
    "text": {"kind": Kind.TEXT},
    "character varying": {"kind": Kind.TEXT},
    "bpchar": {"kind": Kind.TEXT},
    "bytea": {"kind": Kind.BYTES},
    "uuid": {"kind": Kind.UUID},
    "date": {"kind": Kind.DATE},
    "time without time zone": {"kind": Kind.TIME},
    "time with time zone": {"kind": Kind.TIME, "zoned": True},
    "timestamp without time zone": {"kind": Kind.DATETIME},
    "timestamp with time zone": {"kind": Kind.DATETIME, "zoned": True},
}
LISTED_KINDS = (Kind.INTEGER, Kind.DECIMAL, Kind.FLOAT, Kind.BOOLEAN, Kind.TEXT, Kind.UUID)

COLUMNS = """
WITH RECURSIVE resolved AS (
    SELECT attnum, atttypid AS type, atttypmod AS modifier FROM pg_attribute
    WHERE attrelid = %(oid)s AND attnum > 0 AND NOT attisdropped
  UNION ALL
    SELECT attnum, typbasetype, typtypmod FROM resolved JOIN pg_type ON oid = type WHERE typtype = 'd'
)
SELECT attname, format_type(atttypid, atttypmod), format_type(type, -1), modifier, NOT attnotnull, attgenerated <> ''
FROM resolved JOIN pg_type ON oid = type AND typtype <> 'd'
JOIN pg_attribute a ON attrelid = %(oid)s AND a.attnum = resolved.attnum
ORDER BY a.attnum
"""
# A parent's index does not cover the rows of tables that inherit from it.
UNIQUE = """
SELECT ARRAY(
    SELECT attname::text FROM unnest(indkey[0:indnkeyatts - 1]) WITH ORDINALITY AS k (attnum, place)
    JOIN pg_attribute a ON attrelid = indrelid AND a.attnum = k.attnum ORDER BY place), indisprimary
FROM pg_index WHERE indrelid = %(oid)s AND indisunique AND indisvalid AND indpred IS NULL AND indexprs IS NULL
AND NOT EXISTS (SELECT FROM pg_class WHERE oid = indrelid AND relkind = 'r' AND relhassubclass)
ORDER BY indisprimary DESC, indnkeyatts, indexrelid
"""


def describe(connection: psycopg.Connection[Any], quoted: str) -> Relation | None:
    found = connection.execute(
        "SELECT c.oid, relname, nspname, relkind IN ('v', 'm', 'f') FROM pg_class c "
        "JOIN pg_namespace n ON n.oid = relnamespace "
        "WHERE c.oid = to_regclass(%s) AND relkind IN ('r','p','v','m','f')",
        [quoted],
    ).fetchone()
    if found is None:
        return None
    oid, name, schema, is_view = found
    columns = tuple(_column(*each) for each in connection.execute(COLUMNS, {"oid": oid}))
    indexes = [(tuple(names), is_primary) for names, is_primary in connection.execute(UNIQUE, {"oid": oid})]
    primary = next((names for names, is_primary in indexes if is_primary), ())
    return Relation(name, schema, columns, tuple(names for names, _ in indexes), is_view, primary)


def _column(name: str, declared: str, base: str, modifier: int, nullable: bool, generated: bool) -> Column:
    column = replace(Column(name, Kind.OTHER, declared, base, nullable, generated), **TYPES.get(base, {}))
    if base.endswith("[]"):
        element = _column(name, declared, base.removesuffix("[]"), modifier, True, False)
        return replace(column, kind=Kind.ARRAY, element=element)
    if modifier < 0:
        return column
    if column.kind is Kind.DECIMAL:  # the scale is a signed number of 11 bits
        return replace(column, precision=(modifier - 4) >> 16, scale=(((modifier - 4) & 0x7FF) ^ 1024) - 1024)
    if base == "interval":
        return replace(column, scale=min(modifier & 0xFFFF, 6))
    if column.kind is Kind.TEXT:
        return replace(column, length=modifier - 4)
    return replace(column, scale=modifier) if column.kind in (Kind.TIME, Kind.DATETIME) else column
