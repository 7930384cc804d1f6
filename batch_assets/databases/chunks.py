"""Chunks and outputs whose rows are still in a database, and leave it only in the form that is asked for."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from datetime import UTC, datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from batch_assets.databases.base import RowTuple
from batch_assets.databases.keyed import Key, KeyedTable
from batch_assets.databases.sql import Condition, Query
from batch_assets.errors import ConfigurationError, TransientError
from batch_assets.model.messages import Row
from batch_assets.ports.chunks import Chunk, Output
from batch_assets.values.codec import key_text
from batch_assets.values.columns import Column, Kind
from batch_assets.values.fitting import fit
from batch_assets.values.spelling import Spelling
from batch_assets.values.tuples import as_rows

if TYPE_CHECKING:
    import polars as pl

ROW, REJECT = "_row", "_reject"


class QueryChunk(Chunk):
    """The rows of a table that meet a condition. Its checkpoint is the last key taken, or None at the batch's end."""

    def __init__(
        self, source: KeyedTable, condition: Condition, count: int, end: Key | None, batch_id: int, stamp: Column | None
    ) -> None:
        self.source = source
        self.stamp = stamp
        self.condition = condition
        self.columns = source.relation.columns
        self.names = source.relation.names
        self.key_names = source.key_names
        self.divisible = bool(source.key)
        self._count, self._count_is_used = count, False
        self._end = end
        self._batch_id = batch_id
        self.streamed = False
        """The rows went to the target undecoded, so only those that are picked need decoding."""
        self._picked: dict[int, RowTuple] = {}
        self._frame: pl.DataFrame | None = None
        self._copy: KeyedTable | None = None

    def __len__(self) -> int:
        self._count_is_used = True
        return self._count

    def _found(self, count: int) -> None:
        if self._count_is_used and count != self._count:
            raise TransientError("The source's rows changed while their chunk was being read.")
        self._count, self._count_is_used = count, True

    def query(self, columns: Sequence[Column]) -> Query:
        """The plain columns, in key order."""
        table = self.source.table
        return (
            sa.select(*(table.c[column.name] for column in columns)).where(self.condition).order_by(*self.source.order)
        )

    def _selected(self) -> Query:
        return self.source.select(self.columns).where(self.condition).order_by(*self.source.order)

    @cached_property
    def _tuples(self) -> list[RowTuple]:
        tuples = self.source.database.fetch(self._selected(), self.columns)
        self._found(len(tuples))
        self.streamed = False
        return tuples

    def rows(self) -> Iterator[Row]:
        rows = as_rows(self.names, self._tuples)
        # A function that changes a list in place must not change ROW_DATA.
        lists = [column.name for column in self.columns if column.kind is Kind.ARRAY]
        return (row | {name: deepcopy(row[name]) for name in lists} for row in rows) if lists else rows

    def row(self, position: int) -> Row:
        return dict(zip(self.names, self._tuples[position], strict=True))

    def key(self, position: int) -> str:
        return self.pick([position])[0][0]

    def frame(self) -> "pl.DataFrame":
        from batch_assets.values.frames import frame_of_rows

        self._frame = self.source.database.fetch_frame(self.query(self.columns), self.columns)
        if self._frame is None:
            return frame_of_rows(list(self.rows()), self.columns)
        self._found(len(self._frame))
        return self._frame

    def copy_to(self, name: str) -> None:
        """Keep the rows in a temporary table, numbered by `_row`. From then on they are read from there."""
        database = self.source.database
        number = sa.func.row_number(type_=sa.Integer).over(order_by=self.source.order) - sa.literal_column("1")
        count, relation = database.create_temporary(name, self.query(self.columns).add_columns(number.label(ROW)))
        self._found(count)
        self._copy = KeyedTable(database, relation, [ROW])

    def pick(self, positions: Sequence[int]) -> list[tuple[str, Row]]:
        if not positions:
            return []
        if self._copy is not None:
            wanted = sorted(set(positions))
            query = self._copy.select(self.columns).where(numbered(self._copy, wanted)).order_by(*self._copy.order)
            found = dict(zip(wanted, self.source.database.fetch(query, self.columns), strict=True))
            tuples: Sequence[Sequence[Any]] = [found[position] for position in positions]
        elif self._frame is not None:
            picked = self._frame[list(positions)]
            tuples = list(zip(*map(self._as_read, picked.get_columns(), self.columns), strict=True))
        elif self.streamed:
            if unread := [position for position in positions if position not in self._picked]:
                count, tuples = self.source.database.fetch_at(self._selected(), self.columns, unread)
                self._found(count)
                self._picked.update(zip(unread, tuples, strict=True))
            tuples = [self._picked[position] for position in positions]
        else:
            tuples = [self._tuples[position] for position in positions]
        rows = list(as_rows(self.names, tuples))
        # In UTC, since each way of reading has a zone of its own.
        for name in (column.name for column in self.columns if column.zoned and column.kind is Kind.DATETIME):
            for row in rows:
                if isinstance(row[name], datetime):
                    row[name] = row[name].astimezone(UTC)
        if not self.key_names:
            return [(f"{self._batch_id}:{position + 1}", row) for position, row in zip(positions, rows, strict=True)]
        return [(key_text([row[name] for name in self.key_names]), row) for row in rows]

    def _as_read(self, series: "pl.Series", column: Column) -> list[Any]:
        """A DataFrame's column with the values that a row function would have got."""
        values = series.to_list()
        if column.kind in (Kind.UUID, Kind.DECIMAL, Kind.TIME):
            return [fit(value, column, Spelling()) for value in values]
        decode = self.source.database.decoder(column)
        return [None if value is None else decode(value) for value in values] if decode else values

    def values(self, name: str, count: int) -> Sequence[Any]:
        column = self.source.column(name)
        if self._copy is not None:
            query = self._copy.select([column]).order_by(*self._copy.order)
            return [value for (value,) in self.source.database.fetch(query, [column])]
        if self._frame is not None:
            return self._as_read(self._frame[column.name], column)
        index = self.names.index(column.name)
        return [record[index] for record in self._tuples[:count]]

    def checkpoint(self, count: int) -> Any:
        if count == self._count:
            return {"after": self._end}
        last, following = ([self.row(position)[name] for name in self.key_names] for position in (count - 1, count))
        # Only the database knows which keys are equal: 'a' and 'A' may be.
        if self.source.counts(sa.true(), within=self.source.one_of([following]) & self.source.between(None, last))[0]:
            raise ConfigurationError(f"The key {key_text(last)} is not unique in {self.source.relation}.")
        return {"after": last}


class StagedOutput(Output):
    """The rows of a temporary table whose `_reject` is NULL. Its `_row` holds their positions."""

    def __init__(self, staged: KeyedTable, count: int) -> None:
        self.staged = staged
        self.columns = [column for column in staged.relation.columns if column.name not in (ROW, REJECT)]
        self.condition = f"{REJECT} IS NULL" if REJECT in staged.relation.names else "1 = 1"
        self._count = count

    def __len__(self) -> int:
        return self._count

    def fetch(self, columns: Sequence[Column], *conditions: Condition) -> list[RowTuple]:
        query = self.staged.select(columns).where(sa.text(self.condition), *conditions).order_by(*self.staged.order)
        return self.staged.database.fetch(query, columns)

    def positions(self) -> Sequence[int]:
        return [position for (position,) in self.fetch(self.staged.key)]

    def rows(self) -> Sequence[Row]:
        return list(as_rows([column.name for column in self.columns], self.fetch(self.columns)))

    def values(self, name: str) -> Sequence[Any]:
        column = self.staged.relation.column(name)
        return [value for (value,) in self.fetch([column])] if column else [None] * len(self)

    def remove(self, positions: Sequence[int]) -> None:
        self._count -= self.staged.database.execute(
            self.staged.table.delete().where(numbered(self.staged, positions))
        ).rowcount


def numbered(staged: KeyedTable, positions: Sequence[int]) -> Condition:
    """Written out, since there may be more of them than a statement can have parameters."""
    return staged.order[0].bool_op("IN")(sa.literal_column(f"({', '.join(map(str, positions))})"))
