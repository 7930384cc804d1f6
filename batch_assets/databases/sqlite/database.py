"""Connections and errors on SQLite."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from batch_assets.databases.connection import driver_error
from batch_assets.databases.database import Database
from batch_assets.databases.sqlite.catalog import SQLiteCatalog
from batch_assets.databases.sqlite.loader import SQLiteLoader
from batch_assets.databases.sqlite.new_keys import SQLiteNewKeys
from batch_assets.databases.sqlite.queries import SQLiteQueries
from batch_assets.databases.sqlite.staging import SQLiteStaging
from batch_assets.databases.sqlite.stamper import SQLiteStamper
from batch_assets.databases.sqlite.values import SQLiteValues
from batch_assets.errors import ConfigurationError


class SQLite(Database):
    can_write = True
    is_shared = False
    loader_class = SQLiteLoader
    new_keys_class = SQLiteNewKeys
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
        if sqlite3.sqlite_version_info < (3, 37):  # for pragma_table_list
            raise ConfigurationError(
                f"SQLite 3.37 or later is needed, and this Python has {sqlite3.sqlite_version}. "
                "Use a Python with a newer one, or PostgreSQL, MariaDB or MySQL."
            )
        self.path = Path(str(url.database)).resolve()
        super().__init__(url.set(drivername="sqlite", database=str(self.path)), tag)
        self.catalog = SQLiteCatalog(self)
        self.values = SQLiteValues(self)
        self.queries = SQLiteQueries(self, self.values)
        self.staging = SQLiteStaging(self, self.catalog)
        self.stamper = SQLiteStamper(self)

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
            if self.lacks_resources(error):
                raise
            if not self.is_transient(error):
                raise ConfigurationError(f"Cannot open {self}: {error}.") from None

    @contextmanager
    def schema_lock(self) -> Iterator[None]:
        self.run("PRAGMA journal_mode = WAL").fetchall()  # lets processes read while one writes
        with self.transaction("schema"):
            yield

    def is_transient(self, error: BaseException) -> bool:
        return getattr(driver_error(error), "sqlite_errorname", "").startswith(("SQLITE_BUSY", "SQLITE_PROTOCOL"))

    def is_lock_timeout(self, error: BaseException) -> bool:
        return self.is_transient(error)

    def lacks_resources(self, error: BaseException) -> bool:
        name = getattr(driver_error(error), "sqlite_errorname", "")
        return name.startswith(("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_NOMEM"))

    def is_refusal(self, error: BaseException) -> bool:
        return isinstance(driver_error(error), sqlite3.IntegrityError | sqlite3.DataError | UnicodeEncodeError)
