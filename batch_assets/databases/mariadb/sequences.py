"""The counters that number a table's rows on MariaDB."""

import re

import pymysql

from batch_assets.databases.connection import Connection
from batch_assets.databases.mariadb.errors import DENIED, error_code
from batch_assets.values.columns import Kind, Relation


def counters(db: Connection, relation: Relation) -> dict[str, str | None]:
    """By column: the sequence whose next value is its default, or None for AUTO_INCREMENT."""
    found: dict[str, str | None] = {}
    for name, _, _, _, default, extra in db.run(
        f"SHOW COLUMNS FROM {db.quote(relation.schema, relation.name)}"
    ).fetchall():
        if sequence := re.fullmatch(r"nextval\(((?:`[^`]*`|\"[^\"]*\"|[\w$.])+)\)", str(default)):
            found[name] = sequence[1]
        elif "auto_increment" in extra:
            found[name] = None
    return found


def advance(db: Connection, relation: Relation) -> list[str]:
    """Move each sequence past its column's values. Returns a warning for each that this user cannot move."""
    warnings, table = [], db.quote(relation.schema, relation.name)
    for name, sequence in counters(db, relation).items():
        column = relation.column(name)
        if sequence is None or column is None or column.kind not in (Kind.INTEGER, Kind.DECIMAL):
            continue
        value, extreme, within = db.quote(name), "MAX", ""
        limits = _if_allowed(db, f"SELECT increment, minimum_value, maximum_value FROM {sequence}")
        if limits is not None:
            step, low, high = limits
            extreme, within = "MIN" if step < 0 else "MAX", f" WHERE {value} BETWEEN {low} AND {high}"
        [(furthest,)] = db.run(f"SELECT {extreme}({value}) FROM {table}{within}").fetchall()
        if furthest is None:
            continue
        statement = f"SELECT SETVAL({sequence}, {int(furthest)})"  # which never moves it back
        if _if_allowed(db, statement) is None:
            warnings.append(
                f"{relation}.{name} now holds {furthest}, which its sequence {sequence} may give out again, and this "
                f"user may not move it. Have its owner run: {statement};"
            )
    return warnings


def _if_allowed(db: Connection, query: str) -> tuple[int, ...] | None:
    try:
        return tuple(db.run(query).fetchall()[0])
    except pymysql.MySQLError as error:
        if error_code(error) not in DENIED:
            raise
        return None
