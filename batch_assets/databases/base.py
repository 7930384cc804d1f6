"""What we ask of a database. As it stands, this class reads from any SQLAlchemy dialect."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from decimal import Decimal
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

import sqlalchemy as sa
from sqlalchemy.engine.interfaces import DBAPICursor

from batch_assets.databases.sql import Condition, Expression, Prefixed, Query, bound
from batch_assets.errors import ConfigurationError
from batch_assets.model.table import Mode
from batch_assets.values import fitting
from batch_assets.values.columns import Column, Kind, Relation, match
from batch_assets.values.spelling import Spelling
from batch_assets.values.totals import exact_sum

if TYPE_CHECKING:
    import polars as pl

    from batch_assets.databases.keyed import KeyedTable
    from batch_assets.databases.loading import Loader

RowTuple: TypeAlias = tuple[Any, ...]


class Miscounted(Exception):
    """A statement wrote fewer rows than it was given."""


class Database:
    """One lazy connection. It commits each statement by itself, except inside `transaction()`."""

    can_write: ClassVar[bool] = False
    can_end_sessions: ClassVar[bool] = False
    tokenizer: ClassVar[str | None] = None
    """The sqlglot dialect that knows this database's quotes and comments."""
    begin: ClassVar[str] = "BEGIN"
    begin_snapshot: ClassVar[str | None] = None
    clock: ClassVar[str]
    """SQL for the server's time, in seconds since 1970."""
    compares_rows: ClassVar[bool] = False
    """Whether `(a, b) > (1, 2)` works and uses an index."""
    preload: ClassVar[Sequence[str]] = ()
    """Modules that every process which uses this database will import."""

    def __init__(self, url: sa.URL, tag: str) -> None:
        self.url = url
        self.tag = tag
        self.in_transaction = False
        self._connection: sa.Connection | None = None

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
        if self._connection is None:
            self._connection = self.engine.connect()
            self.prepare_session()
        return self._connection

    @property
    def driver(self) -> Any:
        return self.connection.connection.driver_connection

    def reach(self) -> None:
        """Connect, or say at once why that does not work."""
        try:
            self.connection  # noqa: B018
        except sa.exc.DBAPIError as error:
            raise ConfigurationError(
                f"Cannot connect to {self}: {self.words(error)}. Check the URL, and that the database is running."
            ) from None

    def close(self) -> None:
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

    def transaction(self, label: str) -> AbstractContextManager[None]:
        """A transaction that may write. Inside another one, it is just a part of that."""
        return self._transaction(self.begin, label)

    def durable_transaction(self, label: str) -> AbstractContextManager[None]:
        """One that is on disk when it ends, with all before it, even where the server is set not to wait for that."""
        return self.transaction(label)

    def commit(self, label: str) -> None:
        """The label says which transaction this is, so that a test can kill the process at just this point."""
        self.run("COMMIT")

    def snapshot(self) -> AbstractContextManager[None]:
        """A transaction whose reads all see one moment."""
        return self._transaction(self.begin_snapshot, "snapshot") if self.begin_snapshot else nullcontext()

    @contextmanager
    def _transaction(self, begin: str, label: str) -> Iterator[None]:
        if self.in_transaction:
            yield
            return
        self.run(begin)
        self.in_transaction = True
        try:
            yield
            self.commit(label)
        except BaseException:
            try:
                self.run("ROLLBACK")
            except Exception:
                self.close()
            raise
        finally:
            self.in_transaction = False

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        """Undoes its block when that raises a refusal or `Miscounted`. After any other error, all must be undone."""
        self.run("SAVEPOINT ba")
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
                        f"The database ended the whole transaction over one row: {self.words(error)}. "
                        "Let the target's triggers refuse just the statement."
                    ) from None
                self.run("RELEASE SAVEPOINT ba")
            raise
        self.run("RELEASE SAVEPOINT ba")

    def schema_lock(self) -> AbstractContextManager[None]:
        """Lets one process at a time create or migrate our tables."""
        raise NotImplementedError

    def end_sessions(self, tags: Sequence[str]) -> None:
        """End the other connections that carry one of these tags, so that their locks are released."""

    def free_connections(self) -> int | None:
        return None

    # Errors

    def raised(self, error: BaseException) -> bool:
        return "engine" in vars(self) and isinstance(driver_error(error), self.engine.dialect.loaded_dbapi.Error)

    def words(self, error: BaseException) -> str:
        """What the database said, on one line."""
        return " ".join(str(driver_error(error)).split())

    def is_transient(self, error: BaseException) -> bool:
        return isinstance(error, sa.exc.DBAPIError) and error.connection_invalidated

    def lacks_connections(self, error: BaseException) -> bool:
        return (
            re.search("too many (clients|connections)|connection slots|max_user_connections", str(error), re.I)
            is not None
        )

    def is_refusal(self, error: BaseException) -> bool:
        """Whether the error is about the values of a row that was being written."""
        return False

    # Describing

    def quote(self, *names: str | None) -> str:
        return ".".join('"' + name.replace('"', '""') + '"' for name in names if name is not None)

    def find(self, name: str, schema: str | None) -> Relation | None:
        """A table or view, whatever its letter case where that is unambiguous."""
        if (relation := self.describe(name, schema)) is not None:
            return relation
        inspector = sa.inspect(self.connection)
        if schema is not None and (schema := match(schema, inspector.get_schema_names())) is None:
            return None
        found = match(name, [*inspector.get_table_names(schema), *inspector.get_view_names(schema)])
        return None if found is None else self.describe(found, schema)

    def describe(self, name: str, schema: str | None) -> Relation | None:
        inspector = sa.inspect(self.connection)
        if not inspector.has_table(name, schema):
            return None
        # Many dialects reflect poorly, and every one can run a query.
        nothing = sa.select(sa.text("*")).select_from(sa.table(name, schema=schema)).where(sa.text("1 = 0"))
        with self.execute(nothing) as result:
            columns = tuple(Column(str(each), Kind.ANY) for each in result.keys())  # noqa: SIM118 (not a dict)
        try:
            key = tuple(inspector.get_pk_constraint(name, schema)["constrained_columns"])
        except (NotImplementedError, sa.exc.SQLAlchemyError):
            self.connection.rollback()
            key = ()
        return Relation(name, schema, columns, (key,) if key else (), primary=key)

    def table_id(self, relation: Relation) -> str:
        """The same for every spelling of a table's name, within this database."""
        return str(relation)

    # Reading

    def selected(self, expression: Expression, column: Column) -> Expression:
        """What to select so that the driver loses nothing of a column's values."""
        return expression

    def decoder(self, column: Column) -> Callable[[Any], Any] | None:
        """What turns the driver's value into the one that users see, where the two differ."""
        return fitting.shortest_float32 if column.kind is Kind.FLOAT and column.bits == 32 else None

    def ordered(self, expression: Expression, column: Column) -> Expression:
        """A column in a form that sorts and compares in the same order."""
        return expression

    def width(self, expression: Expression, column: Column) -> Expression | None:
        """The bytes that a value takes, for a column in which that can be many."""
        return None

    def width_sample(self, relation: Relation) -> sa.FromClause | None:
        """A small part of a table that shows how wide its rows get, if one can."""
        return None

    def bind(self, value: Any) -> Expression:
        return bound(value)

    def fetch(self, query: Query, columns: Sequence[Column] = ()) -> list[RowTuple]:
        """The rows of a query whose first results are the `selected` forms of `columns`."""
        return self._decoded(self.fetch_raw(query), columns)

    def fetch_at(self, query: Query, columns: Sequence[Column], places: Sequence[int]) -> tuple[int, list[RowTuple]]:
        """How many rows a query has, and those of them that stand at these places."""
        tuples = self.fetch_raw(query)
        return len(tuples), self._decoded([tuples[place] for place in places if place < len(tuples)], columns)

    def _decoded(self, tuples: list[RowTuple], columns: Sequence[Column]) -> list[RowTuple]:
        decoders = {index: decode for index, column in enumerate(columns) if (decode := self.decoder(column))}
        if not decoders or not tuples:
            return tuples
        values: list[Sequence[Any]] = list(zip(*tuples, strict=True))
        for index, decode in decoders.items():
            values[index] = [None if value is None else decode(value) for value in values[index]]
        return list(zip(*values, strict=True))

    def fetch_raw(self, query: Query) -> list[RowTuple]:
        return list(map(tuple, self.execute(query)))

    def fetch_frame(self, query: Query, columns: Sequence[Column]) -> "pl.DataFrame | None":
        """A query of plain columns as a DataFrame, where there is a faster way than through Python's rows."""
        return None

    def sum(self, table: sa.FromClause, column: Column, condition: Condition) -> Decimal:
        """An exact sum, with each float as it prints."""
        value = table.c[column.name]
        if self.sums_exactly(column):
            total = Decimal(self.fetch(sa.select(sa.func.sum(value)).select_from(table).where(condition))[0][0] or 0)
            if total.is_finite():
                return total
        query = sa.select(self.selected(value, column)).where(condition, value.is_not(None))
        values = self.stream(query)
        return exact_sum(map(decode, values) if (decode := self.decoder(column)) else values)

    def sums_exactly(self, column: Column) -> bool:
        return column.kind in (Kind.INTEGER, Kind.DECIMAL)

    def stream(self, query: Query) -> Iterator[Any]:
        """The values of a one-column query, in constant memory."""
        yield from self.execute(query.execution_options(yield_per=10_000)).scalars()

    # Writing

    def fit(self, value: Any, column: Column, spelling: Spelling) -> Any:
        """The value as the driver must get it. Raises ValueError for one that would not be stored exactly."""
        return fitting.fit(value, column, spelling)

    def already_fit(self, values: Sequence[Any], column: Column, spelling: Spelling) -> bool:
        return fitting.already_fit(values, column) and not (spelling.typed_by_people and column.kind is Kind.OTHER)

    def cannot_change(self, found: Column, column: Column) -> bool:
        """Whether INSERT ... SELECT either stores each value of one column exactly in the other, or refuses it."""
        return fitting.cannot_change(found, column)

    def loader(self, relation: Relation, mode: Mode, key: Sequence[str]) -> "Loader":
        raise NotImplementedError

    def check_target(self, relation: Relation) -> None:
        """Refuse a table whose writes cannot be rolled back."""

    def advance_identities(self, relation: Relation) -> None:
        """Move the table's counters past the values that were loaded."""

    def update(self, relation: Relation, table: sa.TableClause) -> sa.Update:
        """An UPDATE that changes no more than it is told to."""
        return table.update()

    def stamp_unkeyed(self, source: "KeyedTable", stamp: Column, scope: Condition, first: int, size: int) -> int:
        """Number the rows in scope `first`, `first + 1`..., `size` of each, and return how many rows there were."""
        raise NotImplementedError

    def create_temporary(self, name: str, query: "Query | sa.TextClause") -> tuple[int, Relation]:
        """Keep a query's result in a temporary table. Returns its row count and its columns."""
        self.drop_temporary(name)
        count = self.execute(Prefixed(f"CREATE TEMPORARY TABLE {name} AS", query)).rowcount
        relation = self.describe(name, None)
        assert relation is not None
        return count, relation

    def index_temporary(self, name: str, *columns: str) -> None:
        """Make it quick to find a temporary table's rows by some columns. Not inside a transaction."""
        self.run(f"CREATE INDEX {name}_index ON {name} ({', '.join(map(self.quote, columns))})")

    def drop_temporary(self, name: str) -> None:
        raise NotImplementedError


def driver_error(error: BaseException) -> BaseException:
    """The driver's own error, whether SQLAlchemy wrapped it or not."""
    return error.orig if isinstance(error, sa.exc.StatementError) and error.orig is not None else error
