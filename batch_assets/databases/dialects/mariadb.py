"""The dialect of MariaDB and MySQL, where a schema is another database of the server."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import sqlalchemy as sa
from pymysql.constants import FIELD_TYPE, FLAG

from batch_assets.databases.dialects.base import Constant, Dialect
from batch_assets.databases.mariadb.catalog import column_of
from batch_assets.databases.mariadb.errors import DENIED, error_code
from batch_assets.databases.sql import statement, verbatim
from batch_assets.values.columns import Column

TYPES = {
    FIELD_TYPE.TINY: "tinyint",
    FIELD_TYPE.SHORT: "smallint",
    FIELD_TYPE.INT24: "mediumint",
    FIELD_TYPE.LONG: "int",
    FIELD_TYPE.LONGLONG: "bigint",
    FIELD_TYPE.YEAR: "year",
    FIELD_TYPE.BIT: "bit",
    FIELD_TYPE.NEWDECIMAL: "decimal",
    FIELD_TYPE.FLOAT: "float",
    FIELD_TYPE.DOUBLE: "double",
    FIELD_TYPE.DATE: "date",
    FIELD_TYPE.TIME: "time",
    FIELD_TYPE.DATETIME: "datetime",
    FIELD_TYPE.TIMESTAMP: "timestamp",
    FIELD_TYPE.JSON: "json",
    FIELD_TYPE.GEOMETRY: "geometry",
}
CASTS = {"date": "DATE", "time": "TIME", "datetime": "DATETIME", "timestamp": "DATETIME"}
EXPLICIT, IMPLICIT, BINARY = 0, 2, 63

HOLDERS = """
SELECT table_schema FROM information_schema.tables
WHERE table_name = :table AND (table_schema = DATABASE() OR table_comment = :mark) ORDER BY 1
"""


class MariaDBDialect(Dialect):
    has_schemas = True
    has_constants = True
    clock_words = (
        *("CURRENT_DATE", "CURRENT_TIME", "CURRENT_TIMESTAMP", "LOCALTIME", "LOCALTIMESTAMP"),
        *("UTC_DATE", "UTC_TIME", "UTC_TIMESTAMP"),
    )
    clock_functions = ("NOW", "SYSDATE", "CURDATE", "CURTIME", "UNIX_TIMESTAMP")

    def result_columns(self, checked: str, load: str) -> tuple[Column, ...]:
        nothing = f"SELECT * FROM ({checked}) ba_query LIMIT 0"
        with self.db.execute(statement(nothing, load)) as result:
            cursor: Any = result.cursor
            fields = cursor._result.fields  # `description` tells neither an enum nor an unsigned number
        asked = verbatim(", ".join(f"COLLATION(ba_value.{self.db.quote(field.name)})" for field in fields))
        query = f"SELECT {asked} FROM (SELECT 1) ba_one LEFT JOIN ({nothing}) ba_value ON 1 = 1"
        return tuple(
            replace(column_of(field.name, _declared(field), "YES", "", None, ""), collation=collation)
            for field, collation in zip(fields, self.db.execute(statement(query, load)).one(), strict=True)
        )

    def facts(self, name: str, expression: str) -> list[str]:
        functions = (f"{each}({name})" for each in ("CHARSET", "COLLATION"))
        return [name, f"CAST({name} AS BINARY)", f"{name} + 0e0", *functions, f"COERCIBILITY({expression})"]

    def spelled(self, type_code: Any, *facts: Any) -> Constant:
        value, data, double, charset, collation, coercibility = facts
        base = TYPES.get(type_code)
        if base is None or base == "geometry":
            sql = f"CONVERT(NULL USING {charset})" if data is None else f"_{charset} X'{data.hex()}'"
            if charset != "binary" and coercibility in (EXPLICIT, IMPLICIT):
                sql += f" COLLATE {collation}"
                # As a column of a subquery, its collation is as weak as it was.
                sql = sql if coercibility == EXPLICIT else f"(SELECT v FROM (SELECT {sql} AS v) ba_fixed)"
            return Constant(sql, value.hex() if isinstance(value, bytes) else value)
        if data is None:
            return Constant(f"CAST(NULL AS {CASTS.get(base, 'DECIMAL')})", None)
        if base == "json":
            return Constant(f"CAST(_utf8mb4 X'{data.hex()}' AS JSON)", value)
        text = str(int.from_bytes(value)) if base == "bit" and isinstance(value, bytes) else data.decode()
        if base in CASTS:
            digits = len(text.partition(".")[2])
            return Constant(f"CAST('{text}' AS {CASTS[base]}{f'({digits})' if digits else ''})", text)
        if base in ("float", "double"):
            return Constant(f"{double:.17e}", text)
        return Constant(f"{text} + 0", text)  # a bare number would be a column's position in ORDER BY

    def create_schema(self, schema: str) -> None:
        query = sa.text("SELECT 1 FROM information_schema.schemata WHERE schema_name = :schema")
        if not self.db.execute(query, {"schema": schema}).all():
            self.db.run(f"CREATE DATABASE IF NOT EXISTS {self.db.quote(schema)}")

    @contextmanager
    def inside(self, schema: str) -> Iterator[None]:
        self._use(schema)
        try:
            yield
        finally:
            self._use(self.db.url.database or schema)

    def _use(self, schema: str) -> None:
        self.db.run(f"USE {self.db.quote(schema)}")
        self.db.engine.dialect.default_schema_name = schema  # reflection goes by this, and asks the server only once

    @property
    def _mark(self) -> str:
        """Without it, every other database's own ledger would pass for a second one of this database."""
        return f"batch_assets for {self.db.url.database}"

    def mark_ours(self, table: str, schema: str) -> None:
        self.db.execute(sa.text(f"ALTER TABLE {self.db.quote(schema, table)} COMMENT = :mark"), {"mark": self._mark})

    def schemas_with(self, table: str) -> list[str]:
        return list(self.db.execute(sa.text(HOLDERS), {"table": table, "mark": self._mark}).scalars())

    def is_denied(self, error: BaseException) -> bool:
        return error_code(error) in DENIED


def _declared(field: Any) -> str:
    """The type of a result's column, as SHOW COLUMNS would print it."""
    base, is_unsigned = TYPES.get(field.type_code), bool(field.flags & FLAG.UNSIGNED)
    if base is None:
        if field.flags & (FLAG.ENUM | FLAG.SET):
            return "enum" if field.flags & FLAG.ENUM else "set"
        if field.type_code in (FIELD_TYPE.VAR_STRING, FIELD_TYPE.STRING) and field.charsetnr != BINARY:
            return f"varchar({field.length // 4})"  # bytes of utf8mb4
        return "longblob" if field.charsetnr == BINARY else "longtext"
    if base == "decimal":
        return f"decimal({min(65, field.length - bool(field.scale) - (not is_unsigned))},{field.scale})"
    if base in ("time", "datetime", "timestamp") and field.scale:
        return f"{base}({min(6, field.scale)})"
    if base == "bit" or (base, field.length) == ("tinyint", 1):
        return f"{base}({field.length})"
    return f"{base} unsigned" if is_unsigned and base.endswith("int") else base
