"""MariaDB, through PyMySQL."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from itertools import groupby
from typing import Any
from uuid import UUID

import pymysql
import sqlalchemy as sa

from batch_assets.databases.base import Database, RowTuple, driver_error
from batch_assets.databases.keyed import KeyedTable
from batch_assets.databases.sql import Condition, Expression, Prefixed, Query, bound
from batch_assets.databases.statements import StatementLoader
from batch_assets.errors import ConfigurationError, TransientError
from batch_assets.model.table import Mode
from batch_assets.values import fitting
from batch_assets.values.columns import Column, Kind, Relation
from batch_assets.values.spelling import Spelling

KINDS = {
    "(tiny|small|medium|big)?int|year|bit": Kind.INTEGER,
    "decimal": Kind.DECIMAL,
    "float|double": Kind.FLOAT,
    "(var)?char|(tiny|medium|long)?text": Kind.TEXT,
    "(var)?binary|(tiny|medium|long)?blob|geometry.*|(multi)?(point|linestring|polygon)": Kind.BYTES,
    "uuid": Kind.UUID,
    "date": Kind.DATE,
    "time": Kind.TIME,
    "datetime|timestamp": Kind.DATETIME,
    ".*": Kind.OTHER,
}
# Too many connections, shutdown, lock wait, deadlock, interrupted, killed, and the client's lost connections.
TRANSIENT = {1020, 1040, 1053, 1203, 1205, 1213, 1226, 1317, 1927, 2002, 2003, 2006, 2013, 2055}
NO_PARENT = {1216, 1452}
# NULL, duplicate, out of range, cut, wrong value or type, no default, too long, check, no partition, SIGNAL.
REFUSALS = NO_PARENT | {1048, 1062, 1217, 1263, 1264, 1265, 1292, 1364, 1365, 1366, 1367, 1369, 1406, 1411, 1416, 1451}
REFUSALS |= {1526, 1586, 1644, 1690, 4025}
TEXT_BYTES = {"tinytext": 2**8 - 1, "text": 2**16 - 1, "mediumtext": 2**24 - 1}
REREADING = ("enum", "set", "year")
NO_SUCH_TABLE = {1049, 1103, 1146}
SESSIONS_PER_TAG = 4


class MariaDB(Database):
    can_write = True
    can_end_sessions = True
    tokenizer = "mysql"
    begin_snapshot = "START TRANSACTION WITH CONSISTENT SNAPSHOT"
    clock = "CAST(UNIX_TIMESTAMP(NOW(6)) AS DOUBLE)"
    preload = ("sqlalchemy.dialects.mysql.pymysql",)

    def __init__(self, url: sa.URL, tag: str) -> None:
        super().__init__(url.set(drivername="mysql+pymysql").update_query_dict({"charset": "utf8mb4"}), tag)

    def __str__(self) -> str:
        return super().__str__().replace("mysql", "mariadb", 1)

    def engine_options(self) -> dict[str, Any]:
        return {"isolation_level": "AUTOCOMMIT", "connect_args": {"connect_timeout": 10}}

    def prepare_session(self) -> None:
        # UTC, because in a zone with summer time two TIMESTAMP values can print alike.
        self.run(
            "SET time_zone = '+00:00', sql_mode = CONCAT_WS(',', REPLACE(@@sql_mode, 'EMPTY_STRING_IS_NULL', ''),"
            " 'STRICT_ALL_TABLES', 'NO_AUTO_VALUE_ON_ZERO', 'NO_ENGINE_SUBSTITUTION')"
        )
        self.run("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")
        # A connection's id is used again after a restart. A named lock dies with its connection.
        for name in _lock_names(self.tag):
            if self.execute(sa.select(sa.func.get_lock(name, 0))).scalar():
                break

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
        if not self.in_transaction and self.run("SELECT @@innodb_flush_log_at_trx_commit").fetchall()[0][0] != 1:
            try:
                self.run("FLUSH NO_WRITE_TO_BINLOG ENGINE LOGS")
            except pymysql.MySQLError as error:  # it takes the RELOAD privilege
                if self.is_transient(error):
                    raise

    @contextmanager
    def schema_lock(self) -> Iterator[None]:
        name = "CONCAT('batch_assets ', MD5(DATABASE()))"
        if not self.run(f"SELECT GET_LOCK({name}, 30)").fetchall()[0][0]:
            raise TransientError("Another process has been creating the ledger's tables for 30 s.")
        try:
            yield
        finally:
            self.run(f"DO RELEASE_LOCK({name})")

    def end_sessions(self, tags: Sequence[str]) -> None:
        for name in (name for tag in tags for name in _lock_names(tag)):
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

    def words(self, error: BaseException) -> str:
        return str(driver_error(error).args[-1]) if _code(error) else super().words(error)

    def is_transient(self, error: BaseException) -> bool:
        return _code(error) in TRANSIENT or isinstance(driver_error(error), pymysql.InterfaceError)

    def is_refusal(self, error: BaseException) -> bool:
        # A trigger's SIGNAL may give any number.
        signalled = getattr(driver_error(error), "sqlstate", None) == "45000"
        return signalled or _code(error) in REFUSALS or isinstance(error, UnicodeEncodeError)

    def quote(self, *names: str | None) -> str:
        return ".".join("`" + name.replace("`", "``") + "`" for name in names if name is not None)

    def describe(self, name: str, schema: str | None) -> Relation | None:
        table = self.quote(schema, name)
        try:  # SHOW, unlike information_schema, also knows temporary tables
            columns = tuple(_column(*each) for each in self.run(f"SHOW COLUMNS FROM {table}").fetchall())
        except pymysql.MySQLError as error:
            if _code(error) in NO_SUCH_TABLE:
                return None
            raise
        indexed = [each for each in self.run(f"SHOW INDEX FROM {table}").fetchall() if not each[1]]
        unique = tuple(tuple(each[4] for each in group) for _, group in groupby(indexed, lambda each: each[2]))
        primary = tuple(each[4] for each in indexed if each[2] == "PRIMARY")
        return Relation(name, schema, columns, unique, self._storage(name, schema)[0] == "VIEW", primary)

    def _storage(self, name: str, schema: str | None) -> RowTuple:
        query = sa.text(
            "SELECT table_type, engine, transactions FROM information_schema.tables "
            "LEFT JOIN information_schema.engines USING (engine) "
            "WHERE table_schema = COALESCE(:schema, DATABASE()) AND table_name = :name"
        )
        return tuple(self.execute(query, {"schema": schema, "name": name}).first() or (None, None, None))

    def table_id(self, relation: Relation) -> str:
        return f"{relation.schema or self.url.database}.{relation.name}"

    def selected(self, expression: Expression, column: Column) -> Expression:
        if column.base == "float":  # the server prints only six digits of it
            return expression.op("+")(sa.literal_column("0e0"))
        return expression.op("+")(sa.literal_column("0")) if column.base == "bit" else expression

    def decoder(self, column: Column) -> Callable[[Any], Any] | None:
        if column.zoned:
            return lambda value: value.replace(tzinfo=UTC) if isinstance(value, datetime) else value
        if column.kind is Kind.TIME:
            return lambda span: span if span.days else (datetime.min + span).time()
        return UUID if column.kind is Kind.UUID else super().decoder(column)

    def ordered(self, expression: Expression, column: Column) -> Expression:
        # These sort by their place in the declaration, but compare as text.
        return sa.func.concat(expression) if column.base in ("enum", "set") else expression

    def width(self, expression: Expression, column: Column) -> Expression | None:
        wide = column.kind in (Kind.TEXT, Kind.BYTES) and (column.length is None or column.length > 64)
        return sa.func.length(expression) if wide else None

    def bind(self, value: Any) -> Expression:
        return bound(_native(value))

    def fit(self, value: Any, column: Column, spelling: Spelling) -> Any:
        if column.kind is Kind.TIME and isinstance(value, timedelta):
            fitting.fit(value % timedelta(days=1), column, spelling)
            return _native(value)
        if (
            column.kind in (Kind.DATE, Kind.DATETIME)
            and isinstance(value, str)
            and re.match(r"\d{4}(-\d\d)?-00", value)
        ):
            return value
        value = fitting.fit(value, column, spelling)
        if isinstance(value, float | Decimal) and not math.isfinite(value):
            raise ValueError("is no finite number, and MariaDB stores only those")
        if value is not None and _would_be_reread(value, column):
            raise ValueError(f"would be stored as another value in {column.declared}")
        if (
            column.base in TEXT_BYTES
            and value
            and value[-1].isspace()
            and len(value.encode()) > TEXT_BYTES[column.base]
        ):
            raise ValueError(f"is too long for {column.declared}")
        if value is None and column.zoned and not column.nullable:
            raise ValueError("would be stored as the current time, since the column is NOT NULL")
        return _native(value)

    def already_fit(self, values: Sequence[Any], column: Column, spelling: Spelling) -> bool:
        if column.zoned or column.kind is Kind.UUID or not super().already_fit(values, column, spelling):
            return False
        if column.base in TEXT_BYTES:  # a character takes up to four bytes
            return 4 * max(map(len, filter(None, values)), default=0) <= TEXT_BYTES[column.base]
        if column.base in REREADING:
            return not any(_would_be_reread(value, column) for value in set(values) - {None})
        return column.kind is not Kind.FLOAT or all(map(math.isfinite, filter(None, values)))

    def cannot_change(self, found: Column, column: Column) -> bool:
        if column.zoned and found.nullable and not column.nullable:
            return False
        return found.declared == column.declared if column.base in REREADING else super().cannot_change(found, column)

    def loader(self, relation: Relation, mode: Mode, key: Sequence[str]) -> StatementLoader:
        return MariaDBLoader(self, relation, mode, key)

    def check_target(self, relation: Relation) -> None:
        _, engine, transactions = self._storage(relation.name, relation.schema)
        if transactions != "YES":
            raise ConfigurationError(
                f"{relation} is a view, so we cannot tell whether its writes roll back. Name a table."
                if relation.is_view
                else f"{relation} uses the {engine} engine, which cannot roll back, so a crash would repeat rows. "
                f"Run: ALTER TABLE {self.quote(relation.schema, relation.name)} ENGINE=InnoDB"
            )

    def update(self, relation: Relation, table: sa.TableClause) -> sa.Update:
        # ON UPDATE CURRENT_TIMESTAMP spares only a column that the statement sets.
        shown = self.run(f"SHOW COLUMNS FROM {self.quote(relation.schema, relation.name)}").fetchall()
        return table.update().values({each[0]: table.c[each[0]] for each in shown if "on update" in each[5].lower()})

    def stamp_unkeyed(self, source: KeyedTable, stamp: Column, scope: Condition, first: int, size: int) -> int:
        self.run("SET @ba_count = -1")
        batch = sa.literal_column(f"(@ba_count := @ba_count + 1) DIV {size} + {first}", sa.Integer)
        return self.execute(
            self.update(source.relation, source.table).where(scope).values({stamp.name: batch})
        ).rowcount

    def create_temporary(self, name: str, query: "Query | sa.TextClause") -> tuple[int, Relation]:
        self.drop_temporary(name)
        count = self.execute(Prefixed(f"CREATE TEMPORARY TABLE {name} AS", query)).rowcount
        columns = (_column(*each) for each in self.run(f"SHOW COLUMNS FROM {name}").fetchall())
        return count, Relation(name, None, tuple(replace(column, generated=False) for column in columns))

    def drop_temporary(self, name: str) -> None:
        self.run(f"DROP TEMPORARY TABLE IF EXISTS {name}")


def _lock_names(tag: str) -> list[str]:
    return [f"batch_assets {tag} {slot}" for slot in range(SESSIONS_PER_TAG)]


def _code(error: BaseException) -> object:
    raised = driver_error(error)
    return raised.args[0] if isinstance(raised, pymysql.MySQLError) and raised.args else None


def _column(name: str, declared: str, nullable: str, key: str, default: object, extra: str) -> Column:
    base, arguments = re.findall(r"(\w+)(?:\(([\d,]+)\))?", declared)[0]
    numbers = [int(number) for number in arguments.split(",") if number]
    kind = next(kind for pattern, kind in KINDS.items() if re.fullmatch(pattern, base))
    column = Column(name, kind, declared, base, nullable == "YES", bool(re.search("(VIRTUAL|STORED) GENERATED", extra)))
    if base in ("char", "varchar", "binary"):
        return replace(column, length=numbers[0])
    if base in TEXT_BYTES:
        return replace(column, length=TEXT_BYTES[base])
    if kind in (Kind.TIME, Kind.DATETIME):
        return replace(column, scale=numbers[0] if numbers else 0, zoned=base == "timestamp")
    if len(numbers) == 2:
        column = replace(column, precision=numbers[0], scale=numbers[1])
    if kind is Kind.FLOAT:
        return replace(column, bits=32 if base == "float" else 64)
    wide = declared == "bit(64)" or (base == "bigint" and "unsigned" in declared)
    return replace(column, bits=65 if wide else 64) if kind is Kind.INTEGER else column


def _would_be_reread(value: Any, column: Column) -> bool:
    """A year 24 becomes 2024. An enum takes 'A' for 'a', and '1' for its first member."""
    if column.base == "year":
        return bool(0 < value < 100)
    if column.base not in REREADING:
        return False
    members = [
        each.replace("''", "'").replace("\\\\", "\\") for each in re.findall("'((?:[^']|'')*)'", column.declared)
    ]
    given = [value] if column.base == "enum" else str(value).split(",") if value else []
    return not set(given) <= set(members)


def _native(value: Any) -> Any:
    if isinstance(value, datetime) and value.tzinfo:
        return value.astimezone(UTC).replace(tzinfo=None)
    if isinstance(value, timedelta):
        seconds = abs(value) // timedelta(seconds=1)
        clock = f"{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}.{abs(value).microseconds:06}"
        return f"-{clock}" if value.days < 0 else clock
    return str(value) if isinstance(value, UUID) else value


class MariaDBLoader(StatementLoader):
    mark = "%s"

    def escaped(self, sql: str) -> str:
        return sql.replace("%", "%%")

    def lacks_parent(self, error: Exception) -> bool:
        return _code(error) in NO_PARENT

    def update_from(self, columns: Sequence[Column], rows: str) -> str:
        quote = self.database.quote
        sets = ", ".join(f"t.{quote(each.name)} = s.{quote(each.name)}" for each in self.assigned(columns))
        keys = " AND ".join(f"t.{quote(name)} = s.{quote(name)}" for name in self.key)
        return f"UPDATE {self.table} AS t JOIN ({rows}) AS s ON {keys} SET {sets}"
