"""SQLite's dialect."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from batch_assets.databases.dialects.base import PLAIN, Clock, Compiles, Constant, Dialect
from batch_assets.databases.sql import LOAD, statement, verbatim
from batch_assets.databases.sqlite.catalog import SQLiteCatalog
from batch_assets.databases.tokens import Node
from batch_assets.values.columns import Column

TIME_FUNCTIONS = ("DATE", "TIME", "DATETIME", "JULIANDAY", "UNIXEPOCH", "STRFTIME", "TIMEDIFF")
NOW = "strftime('%Y-%m-%d %H:%M:%fZ', 'now')"


class SQLiteDialect(Dialect):
    has_constants = True
    takes_unknown_names_for_text = True
    clock_words = ("CURRENT_DATE", "CURRENT_TIME", "CURRENT_TIMESTAMP")
    materialized = "MATERIALIZED"

    def result_columns(self, checked: str, load: str) -> tuple[Column, ...]:
        # Only a view tells the declared types. A temporary one is not in the database's file, and takes no parameter.
        query = checked.replace(LOAD, verbatim(f"(CAST(X'{load.encode().hex()}' AS TEXT) || '')"))
        self.result_names(checked, load)
        self.db.execute(statement(f"CREATE TEMP VIEW ba_query AS SELECT * FROM ({query})", load))
        try:
            relation = SQLiteCatalog(self.db).describe("ba_query", None)
        finally:
            self.db.run("DROP VIEW temp.ba_query")
        assert relation is not None
        # It makes a repeated name unique by a suffix.
        stems = ((column, re.sub(r":\d+$", "", column.name)) for column in relation.columns)
        return tuple(replace(column, name=stem) if relation.column(stem) else column for column, stem in stems)

    def clocks(self, group: Node, index: int, compiles: Compiles) -> Iterator[Clock]:
        yield from super().clocks(group, index, compiles)
        item = group.items[index]
        if item.word in TIME_FUNCTIONS and group.word_at(index + 1) == "(":
            call = group.items[index + 1]
            moment = call.word_at(2 if item.word == "STRFTIME" else 0)
            # A name in double quotes may be a column, and alone would be taken for a text.
            if moment in ("", "'NOW'", "'SUBSEC'", "'SUBSECOND'") and '"' not in "".join(call.words()):
                yield Clock(item.start, call.end)
        elif item.word in ("'NOW'", '"NOW"') and {group.word_at(index - 1), group.word_at(index + 1)} <= {"", ","}:
            call = group.parent if group.parent and group.function in ("COALESCE", "IFNULL") else group
            is_column = item.word == '"NOW"' and compiles({(item.start, item.end): "`now`"})
            if call.function in TIME_FUNCTIONS and not is_column:
                yield Clock(item.start, item.end, NOW, "'now'")

    def facts(self, name: str, expression: str) -> list[str]:
        # A column's affinity goes with it through a subquery, and shows in whether it equals its other form.
        other = f"CASE typeof({name}) WHEN 'text' THEN {name} + 0 ELSE quote({name}) END"
        number = f"CASE WHEN typeof({name}) <> 'text' THEN quote({name}) END"
        return [f"typeof({name})", number, f"CAST({name} AS BLOB)", f"{name} = {other}"]

    def spelled(self, type_code: Any, *facts: Any) -> Constant:
        kind, sql, data, has_affinity = facts
        shown = data.decode(errors="replace") if kind == "text" else sql
        if kind == "text":
            sql = f"'{shown}'" if PLAIN.fullmatch(shown) else f"CAST(X'{data.hex()}' AS TEXT) || ''"
        return Constant(f"CAST({sql} AS {kind})" if has_affinity else sql, None if kind == "null" else shown)
