"""Sessions and errors on MariaDB and MySQL."""

import hashlib
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

import pymysql
import sqlalchemy as sa

from batch_assets.databases.connection import driver_error
from batch_assets.databases.database import Database
from batch_assets.databases.mariadb import client
from batch_assets.databases.mariadb.catalog import MariaDBCatalog
from batch_assets.databases.mariadb.errors import LOCK_TIMEOUTS, REFUSALS, STATEMENT_TIMEOUTS, TRANSIENT, error_code
from batch_assets.databases.mariadb.loader import MariaDBLoader
from batch_assets.databases.mariadb.locks import MariaDBLocks, lock_names
from batch_assets.databases.mariadb.new_keys import MariaDBNewKeys
from batch_assets.databases.mariadb.packets import Oversized
from batch_assets.databases.mariadb.queries import MariaDBQueries
from batch_assets.databases.mariadb.staging import MariaDBStaging
from batch_assets.databases.mariadb.stamper import MariaDBStamper
from batch_assets.databases.mariadb.values import MariaDBValues
from batch_assets.databases.mariadb.watched import watched
from batch_assets.errors import TransientError

# Errors of reading and writing files, a full disk or table, and no memory.
NO_RESOURCES = {3, 5, 1021, 1024, 1026, 1030, 1037, 1038, 1041, 1114}
LOG_WAIT_SECONDS = 3
SORT_BYTES = 2**27
USUAL = f"sql_select_limit = {2**64 - 1}, sql_auto_is_null = 0, completion_type = 'NO_CHAIN', unique_checks = 1"
"""A server can be set to cut results short, to find a new row by IS NULL, to begin a transaction at COMMIT, and to
notice a duplicate late or never."""
MODES_ON = ("STRICT_ALL_TABLES", "NO_AUTO_VALUE_ON_ZERO", "NO_ENGINE_SUBSTITUTION")
MODES_OFF: tuple[str, ...] = (
    "EMPTY_STRING_IS_NULL",
    "PAD_CHAR_TO_FULL_LENGTH",
    "ORACLE",
    "MAXDB",
    "MSSQL",
    "DB2",
    "POSTGRESQL",
)
"""These change values, or what the names of types mean."""
MODES_OFF += ("NO_KEY_OPTIONS", "NO_TABLE_OPTIONS", "NO_FIELD_OPTIONS")  # ORACLE brings them, and they hide facts


class MariaDB(Database):
    can_write = True
    loader_class = MariaDBLoader
    new_keys_class = MariaDBNewKeys
    locks_class = MariaDBLocks
    can_end_sessions = True
    tokenizer = "mysql"
    begin_snapshot = "START TRANSACTION WITH CONSISTENT SNAPSHOT"
    clock = "CAST(UNIX_TIMESTAMP(NOW(6)) AS DOUBLE)"
    preload = ("sqlalchemy.dialects.mysql.pymysql",)

    def __init__(self, url: sa.URL, tag: str) -> None:
        super().__init__(url.set(drivername="mysql+pymysql").update_query_dict({"charset": "utf8mb4"}), tag)
        self.scheme = url.get_backend_name()
        self.catalog = MariaDBCatalog(self)
        self.values = MariaDBValues(self)
        self.queries = MariaDBQueries(self, self.values)
        self.staging = MariaDBStaging(self, self.catalog)
        self.stamper = MariaDBStamper(self)

    def __str__(self) -> str:
        return super().__str__().replace("mysql", self.scheme, 1)

    @cached_property
    def engine(self) -> sa.Engine:
        engine = super().engine
        sa.event.listen(engine, "do_connect", lambda dialect, record, _, options: watched(client.connect, options))
        return engine

    def engine_options(self) -> dict[str, Any]:
        return {"isolation_level": "AUTOCOMMIT"}

    def prepare_session(self) -> None:
        # UTC, because in a zone with summer time two TIMESTAMP values can print alike.
        own = self.run("SELECT @@sql_mode").fetchall()[0][0].split(",")
        modes = ",".join([*(mode for mode in own if mode and mode not in MODES_OFF), *MODES_ON])
        self.run(f"SET time_zone = '+00:00', sql_mode = '{modes}', {USUAL}")
        self.run("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")
        if client.is_mysql(self):  # it sorts whole JSON documents, and takes of this only what it needs
            self.run(f"SET sort_buffer_size = CAST(GREATEST(@@sort_buffer_size, {SORT_BYTES}) AS UNSIGNED)")
        # A connection's id is used again after a restart. A named lock dies with its connection.
        for name in lock_names(self.tag):
            if self.execute(sa.select(sa.func.get_lock(name, 0))).scalar():
                break

    def limit_lock_waits(self) -> None:
        seconds = 1 if self.gives_way else "DEFAULT"
        self.run(f"SET innodb_lock_wait_timeout = {seconds}, lock_wait_timeout = {seconds}")

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        if not self.in_transaction:
            self.run("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        with super().snapshot():
            yield

    @contextmanager
    def durable_transaction(self, label: str) -> Iterator[None]:
        with self.transaction(label):
            yield
        if self.in_transaction or self.run("SELECT @@innodb_flush_log_at_trx_commit").fetchall()[0][0] != 0:
            return
        # No session can ask for the log to be written, but the server does it by itself, by default each second.
        committed, until = self._log_position("current"), time.monotonic() + LOG_WAIT_SECONDS
        while self._log_position("flushed") < committed and time.monotonic() < until:
            time.sleep(0.05)

    def _log_position(self, which: str) -> int:
        name = f"Innodb_redo_log_{which}%_lsn" if client.is_mysql(self) else f"Innodb_lsn_{which}"
        return sum(int(value) for _, value in self.run(f"SHOW GLOBAL STATUS LIKE '{name}'").fetchall())

    @contextmanager
    def schema_lock(self) -> Iterator[None]:
        [(database,)] = self.run("SELECT DATABASE()").fetchall()
        name = f"'batch_assets {hashlib.md5(str(database).encode(), usedforsecurity=False).hexdigest()}'"
        if not self.run(f"SELECT GET_LOCK({name}, 30)").fetchall()[0][0]:
            raise TransientError("Another process has been creating the ledger's tables for 30 s.")
        try:
            yield
        finally:
            self.run(f"DO RELEASE_LOCK({name})")

    def end_sessions(self, tags: Sequence[str]) -> None:
        for name in (name for tag in tags for name in lock_names(tag)):
            session = self.execute(
                sa.select(sa.func.nullif(sa.func.is_used_lock(name), sa.func.connection_id()))
            ).scalar()
            if session:
                # It may just have ended, or be another user's. Fencing holds without this.
                with suppress(pymysql.OperationalError):
                    self.run(f"KILL CONNECTION {int(session)}")

    def free_connections(self) -> int:
        used = self.run("SHOW GLOBAL STATUS LIKE 'Threads_connected'").fetchall()[0][1]
        server, user = self.run("SELECT @@max_connections, @@max_user_connections").fetchall()[0]
        return int(min(server - int(used), user - 1 if user > 0 else server))

    def message(self, error: BaseException) -> str:
        return str(driver_error(error).args[-1]) if error_code(error) else super().message(error)

    def is_transient(self, error: BaseException) -> bool:
        return error_code(error) in TRANSIENT or isinstance(driver_error(error), pymysql.InterfaceError)

    def is_lock_timeout(self, error: BaseException) -> bool:
        return error_code(error) in LOCK_TIMEOUTS

    def is_statement_timeout(self, error: BaseException) -> bool:
        return error_code(error) in STATEMENT_TIMEOUTS

    def lacks_resources(self, error: BaseException) -> bool:
        return error_code(error) in NO_RESOURCES

    def is_refusal(self, error: BaseException) -> bool:
        # A trigger's SIGNAL may give any number.
        signalled = getattr(driver_error(error), "sqlstate", None) == "45000"
        return signalled or error_code(error) in REFUSALS or isinstance(error, UnicodeEncodeError | Oversized)

    def quote(self, *names: str | None) -> str:
        return ".".join("`" + name.replace("`", "``") + "`" for name in names if name is not None)


MySQL = MariaDB
"""Either may answer at either kind of URL, so where they differ the server is asked."""
