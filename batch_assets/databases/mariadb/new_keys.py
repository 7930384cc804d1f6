"""New keys on MariaDB and MySQL."""

from collections.abc import Sequence
from functools import cached_property
from operator import itemgetter
from typing import Any

from batch_assets.databases.mariadb import client
from batch_assets.databases.mariadb.loader import MariaDBLoader
from batch_assets.databases.mariadb.packets import Cursor
from batch_assets.databases.new_keys import NewKeys
from batch_assets.values.columns import Column, Kind
from batch_assets.values.tuples import RowTuple

SAMPLE = 200
LONGEST_WITNESS = 1_000


class MariaDBNewKeys(NewKeys):
    loader: MariaDBLoader
    _in_bulk = True

    def is_filled(self) -> bool:
        """MySQL has no RETURNING, so it cannot tell what a trigger has put in a column that is no AUTO_INCREMENT."""
        default, extra = self._declaration
        if self._is_numbered or self._expression or client.is_mysql(self.db):
            return self._is_numbered or bool(self._expression)
        triggers = self.db.run("SELECT trigger_schema, event_object_table FROM information_schema.triggers").fetchall()
        table = (self.relation.schema or self.db.url.database, self.relation.name)
        return default is not None or bool(extra) or self.relation.is_view or table in triggers

    def reserve(self, count: int) -> Sequence[Any] | None:
        if self._expression is None:
            return None
        rows = f"JSON_TABLE('{[0] * count}', '$[*]' COLUMNS (ba_n FOR ORDINALITY)) AS ba_rows"
        return [key for (key,) in self.db.run(f"SELECT {self._expression} FROM {rows}").fetchall()]

    def insert(self, columns: Sequence[Column], tuples: Sequence[RowTuple]) -> list[Any]:
        sql = self.loader.insert(columns)
        if not self._is_numbered:
            sql += f" RETURNING {self.loader.escaped(self.name)}"
            return [key for row in tuples for (key,) in self._send(sql, columns, [row]).fetchall()]
        if not self._in_bulk or len(tuples) == 1:
            return [key for row in tuples for key, _ in self._send(sql, columns, [row]).inserts]
        step, inserts = self._step, self._send(sql, columns, tuples).inserts
        spans = [range(first, first + count * step, step) for first, count in inserts]
        keys = [key for span in spans for key in span]
        if len(keys) == len(tuples) and not self._are_theirs(spans, keys, columns, tuples):
            self._in_bulk = False
            return []
        return keys

    def _send(self, sql: str, columns: Sequence[Column], tuples: Sequence[RowTuple]) -> Cursor:
        try:
            return self.loader.packets.send(sql, tuples, [column.name for column in columns])
        except Exception as error:
            self.loader.check_counters(error, columns)
            raise

    def _are_theirs(
        self, spans: Sequence[range], keys: Sequence[int], columns: Sequence[Column], tuples: Sequence[RowTuple]
    ) -> bool:
        """A statement numbers its rows without gaps, unless a trigger interferes. Reading them back shows that."""
        witness = _most_telling(columns, tuples[:SAMPLE])
        shown = "1" if witness is None else self.db.quote(columns[witness].name)
        within = " OR ".join(f"{self.name} BETWEEN {span[0]} AND {span[-1]}" for span in spans)
        found = dict(self.db.run(f"SELECT {self.name}, {shown} FROM {self.loader.table} WHERE {within}").fetchall())
        sent = [1] * len(tuples) if witness is None else list(map(itemgetter(witness), tuples))
        return found.keys() >= set(keys) and list(map(found.get, keys)) == sent

    @cached_property
    def _step(self) -> int:
        return int(self.db.run("SELECT @@auto_increment_increment").fetchall()[0][0])

    @cached_property
    def _declaration(self) -> tuple[Any, str]:
        listed = self.db.run(f"SHOW COLUMNS FROM {self.loader.table}").fetchall()
        return next((default, extra) for name, _, _, _, default, extra in listed if name == self.column.name)

    @property
    def _is_numbered(self) -> bool:
        return "auto_increment" in self._declaration[1]

    @cached_property
    def _expression(self) -> str | None:
        """On MySQL, a default that makes a UUID."""
        default, extra = self._declaration
        text = default.decode() if isinstance(default, bytes) else str(default)
        is_own = "DEFAULT_GENERATED" in extra and "uuid()" in text and "`" not in text
        return text.replace("\\'", "'") if is_own and client.is_mysql(self.db) else None


def _most_telling(columns: Sequence[Column], tuples: Sequence[RowTuple]) -> int | None:
    """The index of the column with the most different values, among those that come back just as they were sent."""
    scores = {
        index: (len(set(values)), column.kind is Kind.INTEGER)
        for index, (column, values) in enumerate(zip(columns, zip(*tuples, strict=True), strict=True))
        if column.kind is Kind.INTEGER or (column.base == "varchar" and (column.length or 0) <= LONGEST_WITNESS)
    }
    return max(scores, key=scores.__getitem__, default=None)
