"""SQLite."""

import math
import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import date, datetime, time
from decimal import Decimal
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any
from uuid import UUID

import sqlalchemy as sa

from batch_assets.databases.base import Database, RowTuple, driver_error
from batch_assets.databases.keyed import KeyedTable
from batch_assets.databases.sql import Condition, Expression, Query, bound
from batch_assets.databases.statements import StatementLoader
from batch_assets.errors import ConfigurationError
from batch_assets.model.table import Mode
from batch_assets.values import fitting
from batch_assets.values.columns import Column, Kind, Relation
from batch_assets.values.spelling import Spelling

# In the order of SQLite's own rules of affinity. The kinds after FLOAT all have numeric affinity.
KINDS = {
    "INT": Kind.INTEGER,
    "CHAR|CLOB|TEXT": Kind.TEXT,
    "BLOB": Kind.BYTES,
    "^$|^ANY$": Kind.ANY,
    "REAL|FLOA|DOUB": Kind.FLOAT,
    "DATETIME|TIMESTAMP": Kind.DATETIME,
    "DATE": Kind.DATE,
    "TIME": Kind.TIME,
    "BOOL": Kind.BOOLEAN,
    "NUM|DEC|MONEY": Kind.DECIMAL,
    "": Kind.OTHER,
}
AFFINITIES = (Kind.TEXT, Kind.BYTES, Kind.ANY, Kind.FLOAT)
"""All other kinds store a value as a NUMERIC column does."""
LOOKS_NUMERIC = re.compile(r"\s*[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?\s*", re.A)
INTEGER = Column("", Kind.INTEGER, "SQLite's integers", bits=64)
REAL = Column("", Kind.FLOAT, "SQLite's eight-byte floats", bits=64)


class SQLite(Database):
    can_write = True
    tokenizer = "sqlite"
    # A transaction that starts as a reader fails at its first write if another has written since, and does not wait.
    begin = "BEGIN IMMEDIATE"
    begin_snapshot = "BEGIN"
    clock = "((julianday('now') - 2440587.5) * 86400.0)"
    compares_rows = True
    preload = ("sqlalchemy.dialects.sqlite",)

    def __init__(self, url: sa.URL, tag: str) -> None:
        if url.database in (None, "", ":memory:"):
            raise ConfigurationError("A SQLite database in memory cannot be shared or resumed. Name a file.")
        self.path = Path(str(url.database)).resolve()
        super().__init__(url.set(drivername="sqlite", database=str(self.path)), tag)

    def engine_options(self) -> dict[str, Any]:
        return {"isolation_level": "AUTOCOMMIT", "connect_args": {"timeout": 5}}

    def exists(self) -> bool:
        return self.path.exists()

    def prepare_session(self) -> None:
        self.run("PRAGMA foreign_keys = ON")

    def reach(self) -> None:
        super().reach()
        try:
            self.run("PRAGMA schema_version")
        except sqlite3.DatabaseError as error:
            if not self.is_transient(error):
                raise ConfigurationError(f"Cannot open {self}: {error}.") from None

    @contextmanager
    def schema_lock(self) -> Iterator[None]:
        self.run("PRAGMA journal_mode = WAL").fetchall()  # lets processes read while one writes
        with self.transaction("schema"):
            yield

    def is_transient(self, error: BaseException) -> bool:
        return getattr(driver_error(error), "sqlite_errorname", "").startswith(("SQLITE_BUSY", "SQLITE_PROTOCOL"))

    def is_refusal(self, error: BaseException) -> bool:
        return isinstance(driver_error(error), sqlite3.IntegrityError | sqlite3.DataError | UnicodeEncodeError)

    def describe(self, name: str, schema: str | None) -> Relation | None:
        if schema not in (None, "main"):
            return None
        ask = self.driver.execute
        listed = ask("SELECT name, type FROM pragma_table_list WHERE name = ? COLLATE NOCASE", [name]).fetchall()
        if not listed:
            return None
        found = ask('SELECT name, type, "notnull", pk, hidden FROM pragma_table_xinfo(?)', [name]).fetchall()
        key = tuple(each[0] for each in sorted(found, key=lambda each: each[3]) if each[3])
        columns = []
        for column, declared, required, _, hidden in found:
            is_rowid = key == (column,) and declared.upper() == "INTEGER"
            columns.append(_column(column, declared, not (required or is_rowid), hidden > 1))
        indexed = ask(
            "SELECT l.name, i.name FROM pragma_index_list(?) l, pragma_index_info(l.name) i "
            'WHERE l."unique" AND NOT l.partial ORDER BY l.name, i.seqno',
            [name],
        ).fetchall()
        unique = [tuple(each[1] for each in group) for _, group in groupby(indexed, lambda each: each[0])]
        keys = dict.fromkeys(each for each in (key, *unique) if each and None not in each)
        return Relation(listed[0][0], None, tuple(columns), tuple(keys), listed[0][1] == "view", key)

    def width(self, expression: Expression, column: Column) -> Expression | None:
        if column.kind in (Kind.TEXT, Kind.BYTES, Kind.ANY, Kind.OTHER):
            return sa.func.length(sa.cast(expression, sa.BLOB))  # a text's length would be counted by character
        return None

    def bind(self, value: Any) -> Expression:
        return bound(_native(value))

    def fetch_raw(self, query: Query) -> list[RowTuple]:
        with self.execute(query) as result:
            return list(result.cursor.fetchall())

    def sums_exactly(self, column: Column) -> bool:
        return False

    def fit(self, value: Any, column: Column, spelling: Spelling) -> Any:
        """SQLite keeps any value in any column, so only what a column's affinity would change needs care."""
        if isinstance(value, bytes) or value is None:
            return value
        if column.kind is Kind.TEXT or (isinstance(value, str) and spelling.typed_by_people):
            kind = Kind.ANY if column.kind is Kind.BYTES else column.kind
            value = fitting.fit(value, replace(column, kind=kind, zoned=True, scale=None), spelling)
        value = _native(value) if not isinstance(value, Decimal) else value
        if column.kind in (Kind.TEXT, Kind.BYTES, Kind.ANY):
            value = str(value) if isinstance(value, Decimal) else value
        elif isinstance(value, Decimal) or (isinstance(value, str) and LOOKS_NUMERIC.fullmatch(value)):
            number = Decimal(value)
            whole = number.is_finite() and number.adjusted() < 19 and number == int(number) and abs(number) < 2**63
            stored = fitting.fit(number, INTEGER if whole else REAL, spelling)
            if column.kind is Kind.OTHER and isinstance(value, str) and str(stored) != value:
                raise ValueError(
                    f"would be stored as the number {stored} in {column.declared}. Declare the column TEXT"
                )
            value = stored
        if isinstance(value, float) and math.isnan(value):
            raise ValueError("would be stored as NULL by SQLite")
        if isinstance(value, int):
            return fitting.fit(value, REAL if column.kind is Kind.FLOAT else INTEGER, spelling)
        return value

    def already_fit(self, values: Sequence[Any], column: Column, spelling: Spelling) -> bool:
        types = set(map(type, values)) - {fitting.NONE}
        if types <= {bytes}:
            return True
        if types == {str}:
            if column.kind in (Kind.TEXT, Kind.BYTES, Kind.ANY):
                return True
            return not spelling.typed_by_people and not any(map(LOOKS_NUMERIC.fullmatch, filter(None, values)))
        if not types <= {int, float} or column.kind is Kind.TEXT:
            return False
        numbers = list(filter(None, values))
        limit = 2**53 if column.kind is Kind.FLOAT else 2**63 - 1
        small = int not in types or max(map(abs, numbers), default=0) <= limit
        return small and (float not in types or not any(map(math.isnan, numbers)))

    def cannot_change(self, found: Column, column: Column) -> bool:
        """Only a change of affinity can. A float column may be given integers that it would round."""
        own, other = (each.kind if each.kind in AFFINITIES else Kind.DECIMAL for each in (found, column))
        return own is other or other in (Kind.BYTES, Kind.ANY)

    def loader(self, relation: Relation, mode: Mode, key: Sequence[str]) -> StatementLoader:
        return SQLiteLoader(self, relation, mode, key)

    def check_target(self, relation: Relation) -> None:
        if relation.is_view:
            raise ConfigurationError(f"The target {relation} is a view, for which SQLite counts no rows. Name a table.")

    def stamp_unkeyed(self, source: KeyedTable, stamp: Column, scope: Condition, first: int, size: int) -> int:
        table, rowid = source.table, source.hidden("_rowid_")
        batch = (sa.func.row_number(type_=sa.Integer).over(order_by=rowid) - 1) // size + first
        rows = sa.select(rowid.label("ba_at"), batch.label("ba_batch")).select_from(table).where(scope).subquery()
        return self.execute(table.update().where(rowid == rows.c.ba_at).values({stamp.name: rows.c.ba_batch})).rowcount

    def create_temporary(self, name: str, query: "Query | sa.TextClause") -> tuple[int, Relation]:
        _, relation = super().create_temporary(name, query)
        return self.run(f"SELECT count(*) FROM {name}").fetchall()[0][0], relation

    def drop_temporary(self, name: str) -> None:
        self.run(f"DROP TABLE IF EXISTS temp.{name}")


def _column(name: str, declared: str, nullable: bool, generated: bool) -> Column:
    kind = next(kind for pattern, kind in KINDS.items() if re.search(pattern, declared.upper()))
    column = Column(name, kind, declared, declared, nullable, generated, enforced=False)
    if kind is Kind.DECIMAL and (digits := re.search(r"\(\s*(\d+)\s*(?:,\s*(\d+)\s*)?\)", declared)):
        return replace(column, precision=int(digits[1]), scale=int(digits[2] or 0))
    return replace(column, bits=64) if kind in (Kind.INTEGER, Kind.FLOAT) else column


def _native(value: Any) -> Any:
    """A value in one of the five forms that SQLite stores."""
    if value is None or isinstance(value, str | int | float | bytes):
        return value
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    if isinstance(value, datetime | date | time | UUID | Decimal):
        return str(value)
    return fitting.fit(value, Column("", Kind.TEXT, "SQLite's types"), Spelling())


class SQLiteLoader(StatementLoader):
    mark = "?"

    def __init__(self, database: Database, relation: Relation, mode: Mode, key: Sequence[str]) -> None:
        super().__init__(database, relation, mode, key)
        if "DEFERRED" in self._definition:
            self._check_foreign_keys_at_once()

    @cached_property
    def _definition(self) -> str:
        found = self.database.driver.execute("SELECT sql FROM sqlite_master WHERE name = ?", [self.relation.name])
        return "".join(str(sql) for (sql,) in found.fetchall()).upper()  # a temporary table is not listed

    def verb(self, word: str) -> str:
        # A table's own ON CONFLICT clause would replace or skip rows in silence.
        return f"{word} OR ABORT" if re.search(r"ON\s+CONFLICT", self._definition) else word

    def lacks_parent(self, error: Exception) -> bool:
        return "FOREIGN KEY" in str(error)

    def update_from(self, columns: Sequence[Column], rows: str) -> str:
        quote = self.database.quote
        sets = ", ".join(f"{quote(each.name)} = s.{quote(each.name)}" for each in self.assigned(columns))
        keys = " AND ".join(f"t.{quote(name)} = s.{quote(name)}" for name in self.key)
        return f"{self.verb('UPDATE')} {self.table} AS t SET {sets} FROM ({rows}) AS s WHERE {keys}"

    def _check_foreign_keys_at_once(self) -> None:
        """SQLite checks a deferred key only at COMMIT, and names no row. Triggers of this session check it sooner."""
        quote, ask = self.database.quote, self.database.driver.execute
        listed = ask('SELECT id, "table", "from", "to" FROM pragma_foreign_key_list(?)', [self.relation.name])
        for (number, parent), group in groupby(listed.fetchall(), lambda each: each[:2]):
            ours, theirs = zip(*(each[2:] for each in group), strict=True)
            if None in theirs:
                theirs = tuple(
                    name for (name,) in ask("SELECT name FROM pragma_table_info(?) WHERE pk ORDER BY pk", [parent])
                )
            given = " AND ".join(f"NEW.{quote(name)} IS NOT NULL" for name in ours)
            same = " AND ".join(f"p.{quote(b)} = NEW.{quote(a)}" for a, b in zip(ours, theirs, strict=True))
            for event in ("INSERT", "UPDATE"):
                ask(
                    f"CREATE TEMP TRIGGER IF NOT EXISTS {quote(f'ba_{event}_{number}_{self.relation.name}')} "
                    f"AFTER {event} ON main.{self.table} "
                    f"WHEN {given} AND NOT EXISTS (SELECT 1 FROM {quote(parent)} p WHERE {same}) "
                    "BEGIN SELECT RAISE(ABORT, 'FOREIGN KEY constraint failed'); END"
                )
