"""PostgreSQL's dialect."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from batch_assets.databases.connection import driver_error
from batch_assets.databases.dialects.base import PLAIN, Clock, Compiles, Constant, Dialect
from batch_assets.databases.postgresql.column_types import _described
from batch_assets.databases.sql import statement
from batch_assets.databases.tokens import Node
from batch_assets.values.columns import Column, Kind

MOMENTS = {"now": "now()", "today": "current_date", "yesterday": "current_date - 1", "tomorrow": "current_date + 1"}
MOMENT = re.compile(rf"(?:E?'|\$\w*\$)([\w\s:.+-]*?)\b({'|'.join(MOMENTS)})\b([\w\s:.+-]*)(?:'|\$\w*\$)", re.IGNORECASE)

DENIED = ("42501", "3F000")  # the second where the user may use no schema on the search path
HOLDERS = """
SELECT nspname FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace WHERE relname = %s AND relkind = 'r' ORDER BY 1
"""


class PostgreSQLDialect(Dialect):
    has_schemas = True
    has_constants = True
    clock_words = ("CURRENT_DATE", "CURRENT_TIME", "CURRENT_TIMESTAMP", "LOCALTIME", "LOCALTIMESTAMP")
    clock_functions = ("NOW", "TRANSACTION_TIMESTAMP", "STATEMENT_TIMESTAMP", "CLOCK_TIMESTAMP", "TIMEOFDAY")
    materialized = "MATERIALIZED"

    def result_columns(self, checked: str, load: str) -> tuple[Column, ...]:
        nothing = f"SELECT * FROM ({checked}) ba_query LIMIT 0"
        with self.db.execute(statement(nothing, load)) as result:
            cursor: Any = result.cursor
            names, found = [each.name for each in cursor.description], cursor.pgresult
            types = [f"({at}, '', {found.ftype(at)}::oid, {found.fmod(at)}, true, false)" for at in range(len(names))]
        if not names:
            return ()
        aliases = [f"v{at}" for at in range(len(names))]
        asked = ", ".join(f"pg_collation_for(CAST({alias} AS text))" for alias in aliases)
        query = f"SELECT {asked} FROM (SELECT) ba_one LEFT JOIN ({nothing}) ba_value ({', '.join(aliases)}) ON true"
        columns = _described(self.db.driver, f"VALUES {', '.join(types)}", 0, -1)
        return tuple(
            replace(column, name=name, collation=collation if column.kind is Kind.TEXT else None)
            for column, name, collation in zip(
                columns, names, self.db.execute(statement(query, load)).one(), strict=True
            )
        )

    def clocks(self, group: Node, index: int, compiles: Compiles) -> Iterator[Clock]:
        yield from super().clocks(group, index, compiles)
        item, following = group.items[index], [group.word_at(index + step) for step in (1, 2, 3)]
        if item.name == "pg_catalog" and following[0] == "." and following[1].strip('"') in self.clock_functions:
            yield Clock(item.start, group.items[index + 2 + (following[2] == "(")].end)
        elif item.word[:1] == '"' and item.word.strip('"') in self.clock_functions and following[0] == "(":
            if group.word_at(index - 1) != "." and not group.items[index + 1].items:
                yield Clock(item.start, group.items[index + 1].end)
        elif item.word == "AGE" and following[0] == "(" and (call := group.items[index + 1]).items:
            if all(each.word != "," for each in call.items):  # which counts from today
                yield Clock(call.start, call.start + 1, "current_date", spelled=lambda today: f"({today.sql}, ")
        elif found := MOMENT.fullmatch(item.text):
            # It is a moment, and no text, if another word would not do in its place.
            is_cast_late = following[:2] == ["::", "TEXT"]
            after = following[2] or (group.parent.word_at(group.parent.items.index(group) + 1) if group.parent else "")
            if (is_cast_late and after == "::") or not compiles({(item.start, item.end): "'no moment'"}):
                before, word, rest = found.groups()
                expression, name = MOMENTS[word.lower()], f"'{word.lower()}'"
                yield Clock(item.start, item.end, expression, name, lambda value: f"'{before}{value.shown}{rest}'")

    def facts(self, name: str, expression: str) -> list[str]:
        text = f"CASE WHEN num_nulls({name}) = 0 THEN format('%s', {name}) END"  # a cast would trim a char(n)
        return [text, f"format_type(pg_typeof({name}), -1)", f"pg_collation_for(CAST({name} AS text))"]

    def spelled(self, type_code: Any, *facts: Any) -> Constant:
        text, declared, collation = facts
        escaped = "".join(each if PLAIN.fullmatch(each) else f"\\U{ord(each):08x}" for each in text or "")
        sql = f"CAST(NULL AS {declared})" if text is None else f"CAST(E'{escaped}' AS {declared})"
        # In a subquery the collation is as weak as a column's.
        return Constant(sql if collation in (None, '"default"') else f"(SELECT {sql} COLLATE {collation})", text)

    def create_schema(self, schema: str) -> None:
        if not self.db.driver.execute("SELECT FROM pg_namespace WHERE nspname = %s", [schema]).fetchall():
            self.db.run(f"CREATE SCHEMA {self.db.quote(schema)}")

    @contextmanager
    def inside(self, schema: str) -> Iterator[None]:
        # It ends with the lock's transaction, so nothing stays on a pooled connection.
        self.db.run(f"SET LOCAL search_path = {self.db.quote(schema)}")
        yield

    def schemas_with(self, table: str) -> list[str]:
        return [name for (name,) in self.db.driver.execute(HOLDERS, [table])]

    def is_denied(self, error: BaseException) -> bool:
        return getattr(driver_error(error), "sqlstate", None) in DENIED
