"""Sessions, errors and reading on PostgreSQL."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, TypeVar

import psycopg
import sqlalchemy as sa
from psycopg.abc import AdaptContext, Buffer
from psycopg.adapt import Loader, Transformer
from psycopg.pq import Format

from batch_assets.databases.base import Database, RowTuple, driver_error
from batch_assets.databases.keyed import KeyedTable
from batch_assets.databases.postgresql import catalog
from batch_assets.databases.postgresql.copying import CopyLoader, is_refusal_code
from batch_assets.databases.sql import Condition, Expression, Query, table_of
from batch_assets.model.table import Mode
from batch_assets.values.columns import Column, Kind, Relation
from batch_assets.values.spelling import Spelling

if TYPE_CHECKING:
    import polars as pl

T = TypeVar("T")

# Lost connections, serialization, deadlock, too many connections, lock time-out, shutdown, start-up, idle sessions.
TRANSIENT = ("08", "40001", "40P01", "53300", "55P03", "57P01", "57P02", "57P03", "57P05", "25P03")
SCHEMA_LOCK = 0x62617463685F61  # any number that is ours: "batch_a"
SAMPLED_PAGES = 1_000
KEEPALIVE = {"connect_timeout": 10, "keepalives_idle": 30, "keepalives_interval": 10, "keepalives_count": 3}


class PostgreSQL(Database):
    can_write = True
    can_end_sessions = True
    tokenizer = "postgres"
    begin = "BEGIN ISOLATION LEVEL READ COMMITTED; SET CONSTRAINTS ALL IMMEDIATE"
    begin_snapshot = "BEGIN ISOLATION LEVEL REPEATABLE READ"
    clock = "CAST(extract(epoch FROM clock_timestamp()) AS double precision)"
    compares_rows = True
    preload = ("sqlalchemy.dialects.postgresql.psycopg",)

    def __init__(self, url: sa.URL, tag: str) -> None:
        super().__init__(url.set(drivername="postgresql+psycopg"), tag)

    def engine_options(self) -> dict[str, Any]:
        arguments = {name: value for name, value in KEEPALIVE.items() if name not in self.url.query}
        # A prepared statement would soon get one plan for every key range.
        own = {"application_name": _application(self.tag), "client_encoding": "utf8", "prepare_threshold": None}
        return {"isolation_level": "AUTOCOMMIT", "use_native_hstore": False, "connect_args": arguments | own}

    def prepare_session(self) -> None:
        # Values that travel as text must mean the same on every server. Compiling a chunk's query never pays.
        self.run("SET DateStyle = ISO; SET IntervalStyle = postgres; SET extra_float_digits = 3; SET jit = off")
        # Room for a chunk in temporary tables, sorts and joins, so that none of them goes to disk.
        self.run(
            "SELECT set_config(name, '64MB', false) FROM pg_settings WHERE name IN ('temp_buffers', 'work_mem') "
            "AND source = 'default'"
        )

    @contextmanager
    def durable_transaction(self, label: str) -> Iterator[None]:
        with self.transaction(label):
            self.run(
                "SELECT set_config('synchronous_commit', 'local', true) "
                "WHERE current_setting('synchronous_commit') = 'off'"
            )
            yield

    @contextmanager
    def schema_lock(self) -> Iterator[None]:
        with self.transaction("schema"):
            self.run(f"SELECT pg_advisory_xact_lock({SCHEMA_LOCK})")
            yield

    def end_sessions(self, tags: Sequence[str]) -> None:
        self.driver.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = ANY(%s) "
            "AND pid <> pg_backend_pid() AND pg_has_role(usesysid, 'USAGE')",
            [list(map(_application, tags))],
        )

    def free_connections(self) -> int:
        found = self.run("""
            SELECT least(
                current_setting('max_connections')::int
                    - (SELECT count(*) FROM pg_stat_activity WHERE datid IS NOT NULL)
                    - CASE WHEN rolsuper THEN 0 ELSE current_setting('superuser_reserved_connections')::int END,
                CASE WHEN NOT rolsuper THEN
                    nullif(rolconnlimit, -1) - (SELECT count(*) FROM pg_stat_activity WHERE usesysid = r.oid) END,
                CASE WHEN NOT rolsuper THEN
                    nullif(datconnlimit, -1) - (SELECT count(*) FROM pg_stat_activity WHERE datid = d.oid) END)
            FROM pg_roles r, pg_database d WHERE rolname = session_user AND datname = current_database()""")
        return int(found.fetchall()[0][0])

    def words(self, error: BaseException) -> str:
        raised = driver_error(error)
        if isinstance(raised, psycopg.Error) and raised.diag.message_primary:
            return ". ".join(filter(None, [raised.diag.message_primary, raised.diag.message_detail]))
        return super().words(error)

    def is_transient(self, error: BaseException) -> bool:
        raised = driver_error(error)
        if not isinstance(raised, psycopg.Error):
            return False
        return (
            raised.sqlstate.startswith(TRANSIENT) if raised.sqlstate else isinstance(raised, psycopg.OperationalError)
        )

    def is_refusal(self, error: BaseException) -> bool:
        raised = driver_error(error)
        if isinstance(raised, psycopg.DataError | UnicodeEncodeError):
            return True
        return isinstance(raised, psycopg.Error) and is_refusal_code(raised.sqlstate or "")

    def describe(self, name: str, schema: str | None) -> Relation | None:
        return catalog.describe(self.driver, self.quote(schema, name))

    def selected(self, expression: Expression, column: Column) -> Expression:
        if column.base == "inet":  # a cast would add a mask
            return sa.func.abbrev(expression)
        return sa.cast(expression, sa.Text) if column.kind in (Kind.OTHER, Kind.ARRAY) else expression

    def decoder(self, column: Column) -> Callable[[Any], Any] | None:
        if column.element is None or column.element.kind not in catalog.LISTED_KINDS:
            return super().decoder(column)
        oid = self.driver.adapters.types[column.element.base].array_oid
        load = Transformer(self.driver).get_loader(oid, Format.TEXT).load
        # A list cannot say that an array starts at another index than 1.
        return lambda text: text if text.startswith("[") else load(text.encode())

    def width(self, expression: Expression, column: Column) -> Expression | None:
        if column.kind in (Kind.OTHER, Kind.ARRAY):
            return sa.func.octet_length(sa.cast(expression, sa.Text))
        wide = column.kind in (Kind.TEXT, Kind.BYTES) and (column.length is None or column.length > 64)
        return sa.func.octet_length(expression) if wide else None

    def width_sample(self, relation: Relation) -> sa.FromClause | None:
        # With nothing stored out of line, wide rows in any number fill many pages, which a sample of pages meets.
        found = self.driver.execute(
            "SELECT pg_relation_size(oid) / current_setting('block_size')::int FROM pg_class WHERE oid = %s::regclass "
            "AND relkind = 'r' AND NOT relhassubclass AND coalesce(pg_relation_size(reltoastrelid), 0) = 0",
            [self.quote(relation.schema, relation.name)],
        ).fetchone()
        if found is None:
            return None
        return sa.tablesample(
            table_of(relation), sa.func.system(min(100.0, max(1.0, 100 * SAMPLED_PAGES / (found[0] or 1))))
        )

    def inlined(self, query: Query) -> str:
        """A query with its values written in, as COPY needs it."""
        compiled = query.compile(self.engine)
        return psycopg.ClientCursor(self.driver).mogrify(str(compiled), compiled.params)

    def fetch_raw(self, query: Query) -> list[RowTuple]:
        return self._read(query, psycopg.Cursor.fetchall)

    def fetch_at(self, query: Query, columns: Sequence[Column], places: Sequence[int]) -> tuple[int, list[RowTuple]]:
        def take(cursor: psycopg.Cursor[RowTuple]) -> tuple[int, list[RowTuple]]:
            tuples = []
            for place in places:
                if place < cursor.rowcount:
                    cursor.scroll(place, "absolute")
                    tuples += cursor.fetchmany(1)
            return cursor.rowcount, self._decoded(tuples, columns)

        return self._read(query, take)

    def _read(self, query: Query, take: Callable[[psycopg.Cursor[RowTuple]], T]) -> T:
        sql = self.inlined(query)
        result = self.driver.cursor(binary=True).execute(sql)
        try:
            return take(result)
        except psycopg.DataError:
            cursor = self.driver.cursor()
            for name in ("date", "time", "timetz", "timestamp", "timestamptz"):
                cursor.adapters.register_loader(name, _TextWhereBeyondPython)
            return take(cursor.execute(sql))

    def fetch_frame(self, query: Query, columns: Sequence[Column]) -> "pl.DataFrame":
        from batch_assets.databases.postgresql.columnar import read_frame

        return read_frame(self.driver, self.inlined(query), columns)

    def stream(self, query: Query) -> Iterator[Any]:
        with self.snapshot(), self.driver.cursor("ba_stream") as cursor:
            cursor.itersize = 10_000
            yield from (value for (value,) in cursor.execute(self.inlined(query)))

    def fit(self, value: Any, column: Column, spelling: Spelling) -> Any:
        value = super().fit(value, column, spelling)
        if isinstance(value, str) and (cut := _cut_text(column)) and cut(value):
            raise ValueError(f"would be cut or rounded to fit {column.declared}")
        return value

    def already_fit(self, values: Sequence[Any], column: Column, spelling: Spelling) -> bool:
        cut = _cut_text(column)
        return super().already_fit(values, column, spelling) and not (cut and any(map(cut, filter(None, values))))

    def loader(self, relation: Relation, mode: Mode, key: Sequence[str]) -> CopyLoader:
        return CopyLoader(self, relation, mode, key)

    def advance_identities(self, relation: Relation) -> None:
        table = self.quote(relation.schema, relation.name)
        for column in relation.columns:
            (sequence,) = self.driver.execute("SELECT pg_get_serial_sequence(%s, %s)", [table, column.name]).fetchone()
            if sequence is not None and column.kind is Kind.INTEGER:
                (highest,) = self.run(f"SELECT max({self.quote(column.name)}) FROM {table}").fetchall()[0]
                with suppress(psycopg.errors.InsufficientPrivilege):
                    self.driver.execute(
                        "SELECT setval(seqrelid, %(highest)s) FROM pg_sequence WHERE seqrelid = %(name)s::regclass "
                        "AND seqincrement > 0 AND %(highest)s BETWEEN "
                        "coalesce(pg_sequence_last_value(seqrelid), seqstart) AND seqmax",
                        {"highest": highest, "name": sequence},
                    )

    def stamp_unkeyed(self, source: KeyedTable, stamp: Column, scope: Condition, first: int, size: int) -> int:
        table, partition, place = source.table, source.hidden("tableoid"), source.hidden("ctid")
        batch = (sa.func.row_number(type_=sa.Integer).over() - 1) // size + first
        numbered = sa.select(partition.label("ba_in"), place.label("ba_at"), batch.label("ba_batch"))
        rows = numbered.select_from(table).where(scope).subquery()
        update = table.update().where(partition == rows.c.ba_in, place == rows.c.ba_at)
        return self.execute(update.values({stamp.name: rows.c.ba_batch})).rowcount

    def index_temporary(self, name: str, *columns: str) -> None:
        """Needs none: joins are hashed, and the loader walks through the table once."""

    def drop_temporary(self, name: str) -> None:
        self.run(f"DROP TABLE IF EXISTS pg_temp.{name}")


def _cut_text(column: Column) -> Callable[[str], object] | None:
    """For a type that the server parses and may shorten in silence: tells the texts to which that would happen."""
    if column.base in ("name", '"char"'):
        return lambda text: len(text.encode()) > (63 if column.base == "name" else 1)
    scale = 2 if column.base == "money" else (column.element or column).scale
    if scale is None or scale < 0 or column.kind not in (Kind.OTHER, Kind.ARRAY):
        return None
    return re.compile(rf"\.\d{{{scale}}}\d*[1-9]").search


def _application(tag: str) -> str:
    return f"batch_assets {tag}"


class _TextWhereBeyondPython(Loader):
    """Gives infinity, a year BC or 24:00 as PostgreSQL's text, and any other value as usual."""

    def __init__(self, oid: int, context: AdaptContext | None = None) -> None:
        super().__init__(oid, context)
        self.usual = Transformer(self.connection).get_loader(oid, Format.TEXT)

    def load(self, data: Buffer) -> Any:
        try:
            return self.usual.load(data)
        except psycopg.DataError:
            return bytes(data).decode()
