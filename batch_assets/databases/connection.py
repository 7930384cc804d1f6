"""A connection to a database: its transactions, its sessions and its errors."""

import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from functools import cached_property
from typing import Any, ClassVar, TypeVar

import sqlalchemy as sa
from sqlalchemy.engine.interfaces import DBAPICursor

from batch_assets.databases.memory import Memory
from batch_assets.errors import ConfigurationError

T = TypeVar("T")
_latest: ContextVar[int | None] = ContextVar("latest", default=None)
_borrowed: ContextVar[int | None] = ContextVar("borrowed", default=None)


class Miscounted(Exception):
    """A statement wrote fewer rows than it was given."""


class Connection:
    """One lazy connection. It commits each statement by itself, except inside `transaction()`."""

    can_write: ClassVar[bool] = False
    can_end_sessions: ClassVar[bool] = False
    tokenizer: ClassVar[str | None] = None
    """The sqlglot dialect that knows this database's quotes and comments."""
    begin: ClassVar[str] = "BEGIN"
    begin_snapshot: ClassVar[str | None] = None
    clock: ClassVar[str]
    """SQL for the server's time, in seconds since 1970."""
    is_shared: ClassVar[bool] = True
    """Whether processes on other machines can reach it."""
    writes_in_cte: ClassVar[bool] = False
    """Whether WITH may hold an UPDATE."""
    compares_rows: ClassVar[bool] = False
    """Whether `(a, b) > (1, 2)` works and uses an index."""
    can_lend: ClassVar[bool] = False
    """Whether another thread than its own may use the connection."""
    has_lateral: ClassVar[bool] = False
    """Whether a recursive query may join a LATERAL one, and compare rows in it."""
    preload: ClassVar[Sequence[str]] = ()
    """Modules that every process which uses this database will import."""

    def __init__(self, url: sa.URL, tag: str) -> None:
        self.url = url
        self.tag = tag
        self.in_transaction = False
        self.gives_way = False
        self.memory = Memory()
        self._connection: sa.Connection | None = None
        self._lost_transaction = False
        self._borrower: ThreadPoolExecutor | None = None
        self._loan: Future[Any] | None = None

    @property
    def without_user(self) -> str:
        return re.sub("//[^/]*@", "//", str(self), count=1)

    def __str__(self) -> str:
        return self.url.set(drivername=self.url.get_backend_name(), query={}).render_as_string(hide_password=True)

    # Connection and transactions

    @cached_property
    def engine(self) -> sa.Engine:
        try:
            return sa.create_engine(self.url, poolclass=sa.NullPool, hide_parameters=True, **self.engine_options())
        except (sa.exc.NoSuchModuleError, ImportError) as error:
            raise ConfigurationError(f"No driver for {self} is installed: {error}") from None

    def engine_options(self) -> dict[str, Any]:
        return {}

    def exists(self) -> bool:
        """False where connecting would create the database."""
        return True

    def prepare_session(self) -> None:
        """Set up a new connection."""

    @property
    def connection(self) -> sa.Connection:
        self._wait_for_borrower()
        _latest.set(id(self))
        if self._connection is None:
            self._connection = self.engine.connect()
            self.prepare_session()
            if self.gives_way:
                self.limit_lock_waits()
            if self._lost_transaction:  # the server may not have noticed, and keep its locks
                self.end_sessions([self.tag])
                self._lost_transaction = False
        return self._connection

    @property
    def driver(self) -> Any:
        return self.connection.connection.driver_connection

    @property
    def is_pooled(self) -> bool:
        """Whether each transaction may get another of the server's sessions, in which nothing may be left."""
        return False

    def reach(self) -> None:
        """Connect, or say at once why that does not work."""
        try:
            self.connection  # noqa: B018
        except sa.exc.DBAPIError as error:
            if self.lacks_resources(error):
                raise
            raise ConfigurationError(
                f"Cannot connect to {self}: {self.message(error)}. Check the URL, and that the database is running."
            ) from None

    def meanwhile(self, action: Callable[[], T]) -> Future[T] | None:
        """Outside a transaction: lend the connection to a thread, for which any other use waits. None if it cannot."""
        if not self.can_lend:
            return None

        def act() -> T:
            _borrowed.set(id(self))
            try:
                return action()
            except BaseException as error:
                blame(error)
                raise

        self._wait_for_borrower()
        # Always the same thread: glibc gives a new one a heap of its own, and keeps the earlier ones' memory.
        self._borrower = self._borrower or ThreadPoolExecutor(1, "batch_assets read-ahead")
        self._loan = loan = self._borrower.submit(act)
        return loan

    def _wait_for_borrower(self) -> None:
        if self._loan is not None and _borrowed.get() != id(self):
            wait([self._loan])
            self._loan = None

    def close(self) -> None:
        self._wait_for_borrower()
        if self._borrower is not None:
            self._borrower.shutdown(wait=False)  # this may be its own thread
            self._borrower = None
        self.memory.forget()
        if self._connection is not None:
            connection, self._connection = self._connection, None
            connection.invalidate()
            connection.close()

    def execute(self, statement: sa.Executable, parameters: Any = None) -> sa.CursorResult[Any]:
        return self.connection.execute(statement, parameters)

    def run(self, sql: str) -> DBAPICursor:
        """Run SQL that has no parameters, straight on the driver."""
        cursor = self.connection.connection.cursor()
        cursor.execute(sql)
        return cursor

    def recall(self, question: Hashable, ask: Callable[[], T]) -> T:
        """For questions to the catalog: the earlier answer, if the `memory` is keeping those."""
        return self.memory.recall((id(self), question), ask)

    def deferring(self) -> AbstractContextManager[object]:
        """For statements of a transaction whose results nobody reads. They may share the next one's round trip.

        An error of theirs is then raised by that one, which at the latest is the COMMIT.
        """
        return nullcontext()

    def defer(self, sql: str) -> None:
        with self.deferring():
            self.run(sql)

    def insist(self, update: sa.Update, error: Exception) -> None:
        """In a transaction, which fails with `error` unless the update finds a row. It may be deferred."""
        if not self.execute(update).rowcount:
            raise error

    def ensure(self, table: sa.Table, **values: Any) -> None:
        """Insert a row unless one with its primary key is there, or is being inserted just now. It may be deferred."""
        if self.execute(sa.select(1).where(*(key == values[key.key] for key in table.primary_key))).first():
            return
        with suppress(sa.exc.IntegrityError), self.transaction("ensure"), self.savepoint():
            self.execute(table.insert().values(values))

    def transaction(self, label: str) -> AbstractContextManager[None]:
        """A transaction that may write. Inside another one, it is just a part of that."""
        return self._transaction(self.begin, label)

    def durable_transaction(self, label: str) -> AbstractContextManager[None]:
        """One that is on disk when it ends, with all before it, even where the server is set not to wait for that."""
        return self.transaction(label)

    def commit(self, label: str) -> None:
        """The label says which transaction this is, so that a test can kill the process at just this point."""
        self.end_transaction("COMMIT")

    def begin_transaction(self, sql: str) -> None:
        self.run(sql)

    def end_transaction(self, sql: str) -> None:
        self.run(sql)

    def snapshot(self) -> AbstractContextManager[None]:
        """A transaction whose reads all see one moment."""
        return self._transaction(self.begin_snapshot, "snapshot") if self.begin_snapshot else nullcontext()

    @contextmanager
    def _transaction(self, begin: str, label: str) -> Iterator[None]:
        if self.in_transaction:
            yield
            return
        self.begin_transaction(begin)
        self.in_transaction = True
        try:
            yield
            self.commit(label)
        except BaseException as error:
            blame(error)
            try:
                self.end_transaction("ROLLBACK")
            except Exception:
                self.close()
                self._lost_transaction = True
            raise
        finally:
            self.in_transaction = False

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        """Undoes its block when that raises a refusal or `Miscounted`. After any other error, all must be undone."""
        self.defer("SAVEPOINT ba")
        try:
            yield
        except Exception as error:
            if isinstance(error, Miscounted) or self.is_refusal(error):
                try:
                    self.run("ROLLBACK TO SAVEPOINT ba")
                except Exception as ended:
                    if self.is_transient(ended):
                        raise
                    raise ConfigurationError(
                        f"The database ended the whole transaction over one row: {self.message(error)}. "
                        "Let the target's triggers refuse just the statement."
                    ) from None
                self.defer("RELEASE SAVEPOINT ba")
            raise
        self.defer("RELEASE SAVEPOINT ba")

    @contextmanager
    def attempt(self) -> Iterator[Callable[[], object]]:
        """Gives a function that undoes the block so far. It may hold savepoints, but no other attempt."""
        self.defer("SAVEPOINT ba_attempt")
        yield lambda: self.run("ROLLBACK TO SAVEPOINT ba_attempt")
        self.defer("RELEASE SAVEPOINT ba_attempt")

    @contextmanager
    def giving_way(self, gives_way: bool = True) -> Iterator[None]:
        """Within it, a statement that would wait for a lock for more than a second fails with a lock time-out."""
        before = self.gives_way
        self._give_way(gives_way)
        try:
            yield
        except BaseException as error:
            blame(error)
            raise
        finally:
            try:
                self._give_way(before)
            except Exception:  # the connection is lost, or its transaction has failed
                if not self.in_transaction:
                    self.close()

    def _give_way(self, gives_way: bool) -> None:
        changed, self.gives_way = gives_way != self.gives_way, gives_way
        if changed and self._connection is not None:
            self.limit_lock_waits()

    def limit_lock_waits(self) -> None:
        """Make the connection do as `gives_way` says."""

    def schema_lock(self) -> AbstractContextManager[None]:
        """Lets one process at a time create or migrate our tables."""
        raise NotImplementedError

    def end_sessions(self, tags: Sequence[str]) -> None:
        """End the other connections that carry one of these tags, so that their locks are released."""

    def free_connections(self) -> int | None:
        """None where that cannot be told, or processes take turns."""
        return None

    # Errors

    def raised(self, error: BaseException) -> bool:
        return "engine" in vars(self) and isinstance(driver_error(error), self.engine.dialect.loaded_dbapi.Error)

    def message(self, error: BaseException) -> str:
        """What the database said, on one line."""
        if isinstance(raised := driver_error(error), UnicodeEncodeError) and raised.encoding == "utf-8":
            return "a text is not valid Unicode"
        return " ".join(str(raised).split())

    def is_transient(self, error: BaseException) -> bool:
        return isinstance(error, sa.exc.DBAPIError) and error.connection_invalidated

    def is_lock_timeout(self, error: BaseException) -> bool:
        """Whether a statement gave way to another transaction's lock."""
        return False

    def is_statement_timeout(self, error: BaseException) -> bool:
        """Whether the server ended a statement or a transaction for taking too long."""
        return False

    def lacks_resources(self, error: BaseException) -> bool:
        """Whether the database has run out of disk or memory, or its disk fails."""
        return False

    def lacks_connections(self, error: BaseException) -> bool:
        words = "too many (clients|connections)|connection slots|max_user_connections|max_(db_|user_)?client_conn"
        return re.search(words, str(error), re.I) is not None

    def is_duplicate(self, refusal: str) -> bool:
        """Whether a refusal's text says that a key was taken."""
        return re.search("duplicate|unique constraint", refusal, re.I) is not None

    def is_refusal(self, error: BaseException) -> bool:
        """Whether the error is about the values of a row that was being written."""
        return False

    def quote(self, *names: str | None) -> str:
        return ".".join('"' + name.replace('"', '""') + '"' for name in names if name is not None)


def driver_error(error: BaseException) -> BaseException:
    """The driver's own error, whether SQLAlchemy wrapped it or not."""
    return error.orig if isinstance(error, sa.exc.StatementError) and error.orig is not None else error


def blame(error: BaseException) -> int | None:
    """The id of the connection that was in use when an error arose. Call it before another is used to clear up."""
    origin: int | None = vars(error).setdefault("ba_connection", _latest.get())
    return origin
