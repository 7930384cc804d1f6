"""psycopg's connection, made to work behind a pooler and to give up on a dead network.

A pooler in transaction mode lends a backend for one transaction. So there all our settings are local to a transaction,
and a statement outside any gets one of its own.
"""

import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Any, Self, TypeVar

import psycopg
from psycopg.abc import AdaptContext, Buffer, PQGen
from psycopg.adapt import Loader, Transformer
from psycopg.pq import Format, TransactionStatus

from batch_assets.databases.postgresql.marks import Mark
from batch_assets.databases.postgresql.probe import STARTED, Probe
from batch_assets.databases.watchdog import SILENT, Watchdog
from batch_assets.errors import ConfigurationError

T = TypeVar("T")

SETTINGS = {
    # Values that travel as text must mean the same on every server. The zone and lc_monetary stay the server's own.
    "DateStyle": "ISO",
    "IntervalStyle": "postgres",
    "extra_float_digits": "3",
    "bytea_output": "hex",
    "array_nulls": "on",
    "xmloption": "content",
    "jit": "off",  # compiling a chunk's query never pays
}
# The server drops a client that has vanished, and frees its locks, in half a minute.
DIRECT = {"tcp_keepalives_idle": "15", "tcp_keepalives_interval": "5", "tcp_keepalives_count": "3"}
DIRECT |= {"tcp_user_timeout": "30000"}
# Another client may have left its own.
POOLED = dict.fromkeys(("search_path", "lc_monetary", "lock_timeout"), "DEFAULT")
ROOM = "'64MB'"
"""For a chunk in temporary tables, sorts and joins, so that none of them goes to disk."""
GREETING = f"""
SELECT pg_backend_pid(), {STARTED},
    ARRAY(SELECT name FROM pg_settings WHERE name IN ('temp_buffers', 'work_mem') AND source = 'default')
"""
IDLE = "idle_in_transaction_session_timeout"


class Driver(psycopg.Connection[Any]):
    is_pooled = False
    idle_seconds: int
    """Behind a pooler, the server ends a transaction that hears nothing from us for so long."""
    _mark: Mark
    _probe: Probe
    _watchdog: Watchdog
    _settings: dict[str, str]

    @classmethod
    def open(cls, options: dict[str, Any], tag: str, idle_seconds: int) -> Self:
        driver = cls.connect(**options, autocommit=True)
        driver.idle_seconds, driver._mark = idle_seconds, Mark(tag)
        driver._probe = Probe(driver, options, driver._mark)
        driver._watchdog = Watchdog(driver.fileno(), driver._probe)
        weakref.finalize(driver, driver._watchdog.close)
        try:
            driver._prepare(tag)
        except BaseException:
            driver.close()
            raise
        return driver

    def _prepare(self, tag: str) -> None:
        [(pid, self._probe.started, small)] = self.send(GREETING).fetchall()
        # A pooler has no backend yet when it greets a client, so it makes an id up.
        self.is_pooled = self._probe.is_pooled = pid != self.info.backend_pid
        self._settings = SETTINGS | dict.fromkeys(small, ROOM) | {"application_name": f"'batch_assets {tag}'"}
        if not self.is_pooled:
            sets = "".join(f"SET {name} = {value}; " for name, value in (self._settings | DIRECT).items())
            self.send(f"{sets}SELECT {self._mark.for_session}")
            return
        self._settings |= POOLED
        self._settings.pop("temp_buffers", None)  # it is fixed by a backend's first temporary table
        if "search_path" in self.info.options:
            del self._settings["search_path"]
        self.cursor_factory = _PooledCursor
        for name in ("date", "timestamp", "timestamptz"):
            self.adapters.register_loader(name, _IsoLoader)

    def close(self) -> None:
        self._watchdog.close()
        super().close()

    def rollback(self) -> None:
        """SQLAlchemy calls it after its first queries, where a second error would hide the first."""
        if not self.closed:
            super().rollback()

    def send(self, sql: str) -> psycopg.Cursor[Any]:
        """Run statements as they are, with no transaction around them but the server's own."""
        return psycopg.Cursor(self).execute(sql.encode())

    # Transactions

    def set(self, name: str, value: str) -> None:
        """Change a setting for all that follows."""
        self._settings[name] = value
        if not self.is_pooled:
            self.send(f"SET {name} = {value}")
        elif self.pgconn.transaction_status != TransactionStatus.IDLE:
            self.send(f"SET LOCAL {name} = {value}")

    def begin(self, sql: str, *, may_idle: bool = False) -> None:
        if not self.is_pooled:
            self.send(sql)
            return
        sets = "".join(f"SET LOCAL {name} = {value}; " for name, value in self._settings.items())
        # A frozen process may hold the pool's last backend, and then nobody could get in to end it.
        limit = f"CASE current_setting('{IDLE}') WHEN '0' THEN set_config('{IDLE}', '{self.idle_seconds}s', true) END"
        self._probe.pid = None
        try:
            cursor = self.send(
                f"{sql}; {sets}SELECT pg_backend_pid(), {self._mark.for_transaction}, {'NULL' if may_idle else limit}"
            )
        except BaseException as error:
            self._undo()
            if "statement pooling" in str(error):
                raise ConfigurationError(
                    "The pooler is in statement mode, which allows no transactions. Set its pool_mode to transaction."
                ) from None
            raise
        while cursor.nextset():
            pass
        self._probe.pid = cursor.fetchall()[0][0]

    def end(self, sql: str) -> None:
        """`sql` is COMMIT or ROLLBACK."""
        is_marked = self.is_pooled and self.pgconn.transaction_status == TransactionStatus.INTRANS
        self.send(f"SELECT {self._mark.pass_latch}; {sql}" if is_marked else sql)

    @contextmanager
    def statement(self) -> Iterator[None]:
        """Within it our settings hold. Cursors use it by themselves."""
        if not self.is_pooled or self.pgconn.transaction_status != TransactionStatus.IDLE:
            yield
            return
        self.begin("BEGIN ISOLATION LEVEL READ COMMITTED")
        try:
            yield
            self.end("COMMIT")
        except BaseException:
            self._undo()
            raise

    def _undo(self) -> None:
        try:
            if self.pgconn.transaction_status != TransactionStatus.IDLE:
                self.end("ROLLBACK")
        except psycopg.Error:
            self.close()

    # Waiting

    def wait(self, gen: PQGen[T], *args: Any, **kwargs: Any) -> T:
        """All that psycopg sends or receives passes through here."""
        self._watchdog.waiting_since = time.monotonic()
        try:
            return super().wait(self._noting_progress(gen), *args, **kwargs)
        except psycopg.OperationalError:
            if self._watchdog.has_cut:
                raise psycopg.OperationalError(SILENT) from None
            raise
        finally:
            self._watchdog.waiting_since = None

    def _noting_progress(self, steps: PQGen[T]) -> PQGen[T]:
        try:
            wanted = next(steps)
            while True:
                if ready := (yield wanted):
                    self._watchdog.waiting_since = time.monotonic()
                wanted = steps.send(ready)
        except StopIteration as end:
            result: T = end.value
            return result


class _PooledCursor(psycopg.Cursor[Any]):
    connection: Driver

    def execute(self, *args: Any, **kwargs: Any) -> Self:
        with self.connection.statement():
            return super().execute(*args, **kwargs)

    def executemany(self, *args: Any, **kwargs: Any) -> None:
        with self.connection.statement():
            super().executemany(*args, **kwargs)


class _IsoLoader(Loader):
    """psycopg's own go by the DateStyle of the moment, which is no longer ours once the transaction has ended."""

    def __init__(self, oid: int, context: AdaptContext | None = None) -> None:
        super().__init__(oid, context)
        self.usual = Transformer().get_loader(oid, Format.TEXT)
        self.zone = self.connection.info.timezone if self.connection else None

    def load(self, data: Buffer) -> Any:
        value = self.usual.load(data)
        if isinstance(value, datetime) and value.tzinfo:
            with suppress(OverflowError):
                return value.astimezone(self.zone)
        return value
