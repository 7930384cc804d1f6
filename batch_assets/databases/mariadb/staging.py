"""Temporary tables on MariaDB and MySQL. Only CREATE and DROP TEMPORARY TABLE leave a transaction open."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import sqlalchemy as sa

from batch_assets.databases.catalog import Catalog
from batch_assets.databases.connection import Connection
from batch_assets.databases.mariadb import reopening
from batch_assets.databases.mariadb.catalog import shown_column
from batch_assets.databases.mariadb.client import is_mysql
from batch_assets.databases.mariadb.errors import NO_KEY_COLUMN, NO_PRIMARY_KEY, REOPENED, WRONG_DATE, error_code
from batch_assets.databases.sql import Prefixed, Query
from batch_assets.databases.staging import Staging
from batch_assets.errors import ConfigurationError
from batch_assets.values.columns import Column, Relation

HIDDEN_KEY = "ba_hidden_key"
INDEXED_CHARACTERS = 700  # an index has 3,072 bytes, and a character up to four


class MariaDBStaging(Staging):
    def __init__(self, db: Connection, catalog: Catalog) -> None:
        super().__init__(db, catalog)
        self._made: dict[str, Relation] = {}
        self._indexes: dict[str, str] = {}
        """By table: the index that it has, and that the next table of its name is made with."""
        self._needs_key = False

    def create(self, name: str, query: "Query | sa.TextClause") -> tuple[int, Relation]:
        self.drop(name)
        copies: dict[str, str] = {}
        if isinstance(query, sa.TextClause) and is_mysql(self.db):
            query, copies = reopening.with_copies(query, self._made)
        for copy, original in copies.items():
            self._copy(original, copy)
        count = self._fill(name, query)
        for copy in copies:
            self.drop(copy)
        shown = self.db.run(f"SHOW FULL COLUMNS FROM {name}").fetchall()
        columns = (replace(shown_column(*each), generated=False) for each in shown if "INVISIBLE" not in each[6])
        self._made[name] = Relation(name, None, tuple(columns))
        return count, self._made[name]

    def index(self, name: str, *columns: str) -> None:
        """CREATE INDEX would commit, so the first table of a name is made anew, and later ones have it at once."""
        found = (self._made[name].column(column) for column in columns)
        parts = [self._part(each, INDEXED_CHARACTERS // len(columns)) for each in found if each and each.base != "json"]
        if not parts or self._indexes.get(name) == (index := f"INDEX ({', '.join(parts)})"):
            return
        self._indexes.pop(name, None)
        self._copy(name, spare := f"{name}_spare")
        self._indexes[name] = index
        self._copy(spare, name)
        self.drop(spare)

    def drop(self, name: str) -> None:
        self.db.run(f"DROP TEMPORARY TABLE IF EXISTS {name}")

    def _part(self, column: Column, most: int) -> str:
        """Of a long value, only the start can be indexed."""
        limit = re.match(r"(?:var)?(?:char|binary)\((\d+)", column.declared)
        is_long = int(limit[1]) > most if limit else column.base.endswith(("text", "blob"))
        return self.db.quote(column.name) + (f"({63 if 'tiny' in column.base else most})" if is_long else "")

    def _copy(self, original: str, name: str) -> None:
        self.drop(name)
        if original in self._indexes:
            self._indexes[name] = self._indexes[original]
        self._fill(name, sa.text(f"SELECT * FROM {original}"))

    def _fill(self, name: str, query: "Query | sa.TextClause", *, any_date: bool = False) -> int:
        key = f"{HIDDEN_KEY} BIGINT AUTO_INCREMENT INVISIBLE PRIMARY KEY" if self._needs_key else None
        declared = ", ".join(filter(None, [key, self._indexes.get(name)])).replace("%", "%%")
        try:
            prefix = f"CREATE TEMPORARY TABLE {name} {f'({declared})' if declared else ''} AS"
            return self.db.execute(Prefixed(prefix, query)).rowcount
        except sa.exc.DBAPIError as error:
            code = error_code(error)
            if code in NO_KEY_COLUMN and name in self._indexes:  # it was for a table of another shape
                del self._indexes[name]
            elif code in NO_PRIMARY_KEY and not self._needs_key:  # the server wants one of every table
                self._needs_key = True
            elif code in WRONG_DATE and not any_date:
                with self._taking_zero_dates():
                    return self._fill(name, query, any_date=True)
            elif code == REOPENED:
                raise ConfigurationError(
                    "MySQL cannot read {chunk} through a WITH query that is used more than once. "
                    "Write that query out in each place, or name {chunk} itself in each."
                ) from None
            else:
                raise
        return self._fill(name, query, any_date=any_date)

    @contextmanager
    def _taking_zero_dates(self) -> Iterator[None]:
        """A source may hold dates from before the server forbade them. It is for the target to refuse those."""
        [(modes,)] = self.db.run("SELECT @@sql_mode").fetchall()
        lenient = [mode for mode in modes.split(",") if mode not in ("NO_ZERO_DATE", "NO_ZERO_IN_DATE", "TRADITIONAL")]
        self.db.run(f"SET sql_mode = '{','.join(lenient)}'")
        try:
            yield
        finally:
            self.db.run(f"SET sql_mode = '{modes}'")
