"""Writes a chunk's output to a table, by the fastest way that keeps its values exact."""

import reprlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import sqlalchemy as sa

from batch_assets.databases.base import RowTuple
from batch_assets.databases.chunks import ROW, QueryChunk, StagedOutput
from batch_assets.databases.loading import Loaded, Loader, Staged, projected
from batch_assets.errors import ConfigurationError
from batch_assets.model.messages import Message, Origin
from batch_assets.ports.chunks import Outcome, TupleGroup, Unchanged
from batch_assets.targets.table.matcher import ColumnMatcher
from batch_assets.values.columns import Column, Kind
from batch_assets.values.spelling import Spelling

# A write that is ready to go, and where to find the source position of a row that it refuses. It gives None when the
# rows must go by way of Python after all.
Write: TypeAlias = tuple[Callable[[], Loaded | None], Callable[[], Sequence[int]]]

# Columns are checked over so many rows at a time, which the processor's cache can hold.
CACHED_ROWS = 400

_short = reprlib.Repr()
_short.maxstring = _short.maxother = 80


class TableWriter:
    def __init__(self, loader: Loader, matcher: ColumnMatcher, spelling: Spelling) -> None:
        self.loader = loader
        self.database = loader.database
        self.matcher = matcher
        self.spelling = spelling
        self._ready: list[Write] = []

    def limit(self, size: int) -> int:
        return size

    def prepare(self, outcome: Outcome) -> None:
        self._ready = []
        if len(outcome.output):
            self._guard_own_source(outcome)
            bulk = self._encoded(outcome) or self._frame(outcome) or self._staged(outcome)
            self._ready = [bulk] if bulk else self._rows(outcome)

    def write(self, outcome: Outcome) -> None:
        while self._ready:
            write, positions = self._ready.pop(0)
            if (loaded := write()) is None:
                self._ready = self._rows(outcome)
                continue
            outcome.written += loaded.written
            found = positions() if loaded.refused else ()
            for index, refusal in loaded.refused.items():
                outcome.tell(found[index], [Message(refusal.words, id=Origin.DATABASE)])

    def _guard_own_source(self, outcome: Outcome) -> None:
        """Where the target is the source, a row that we write must not come up again in a later chunk."""
        chunk, target = outcome.chunk, self.matcher.target
        if not isinstance(chunk, QueryChunk) or not chunk.source.is_same_table(target):
            return
        self.matcher.stamp = chunk.stamp
        if self.loader.mode == "update":
            movable = [name for name in chunk.key_names if name not in target.key_names]
        else:
            movable = [] if chunk.stamp and self.loader.mode == "insert" else list(chunk.key_names)
        for name in movable:
            before, after = chunk.values(name, outcome.count), outcome.output.values(name)
            for position, value in zip(outcome.output.positions(), after, strict=True):
                if value is not None and value != before[position] and str(value) != str(before[position]):
                    raise ConfigurationError(
                        f"{target.relation} is both source and target, and the processor changed {name} in the row "
                        f"with key {chunk.key(position)}, so that row could be read twice. Leave the source's key "
                        "as it is, or give the source another key=."
                    )

    def _encoded(self, outcome: Outcome) -> Write | None:
        chunk = outcome.chunk
        # A refused row is found by reading the chunk again, and only a key gives the same order twice.
        if not isinstance(outcome.output, Unchanged) or not isinstance(chunk, QueryChunk) or not chunk.key_names:
            return None
        names, columns = zip(*self.matcher.pairs(chunk.names), strict=True)
        found = [chunk.source.column(name) for name in names]
        data = self.loader.fetch_encoded(chunk.source.database, chunk.query(found), found, columns)
        if data is None:
            return None
        chunk.streamed = True
        return partial(self.loader.load_encoded, columns, data, len(chunk)), outcome.output.positions

    def _frame(self, outcome: Outcome) -> Write | None:
        frame = outcome.output.frame()
        if frame is None:
            return None
        names, columns = zip(*self.matcher.pairs(frame.columns, partial(outcome.chunk.row, 0)), strict=True)
        chosen = frame[list(names)]
        if not self.loader.takes_frame(columns, chosen, self.spelling):
            return None
        return partial(self.loader.load_frame, columns, chosen), outcome.output.positions

    def _staged(self, outcome: Outcome) -> Write | None:
        """Only columns whose values the database might round or cut on their way in are fetched, to be checked."""
        output = outcome.output
        if not isinstance(output, StagedOutput):
            return None
        names, columns = zip(*self.matcher.pairs(column.name for column in output.columns), strict=True)
        for name, column in zip(names, columns, strict=True):
            found = output.staged.column(name)
            if self.database.cannot_change(found, column):
                continue
            # The database would convert between these in its own way, and not as on the other paths.
            alike = found.kind is column.kind and (found.bits, found.zoned) == (column.bits, column.zoned)
            if not alike and found.enforced:
                return None
            doubtful = []
            if found.kind is column.kind is Kind.TEXT and column.length is not None:
                doubtful = [sa.func.length(output.staged.table.c[name]) > column.length]
            tuples = output.fetch([found, *output.staged.key], *doubtful)
            values, positions = zip(*tuples, strict=True) if tuples else ((), ())
            if self.database.already_fit(values, column, self.spelling):
                continue
            if not alike:
                return None
            if unfit := self._fit(outcome, column, list(values), positions):
                output.remove([positions[index] for index in unfit])
        staged = Staged(output.staged.relation.name, names, ROW, output.condition, len(output))
        return partial(self.loader.load_staged, columns, staged), partial(range, outcome.count)

    def _rows(self, outcome: Outcome) -> list[Write]:
        # A column that a row leaves out gets its default, so rows with other columns go in another statement.
        return [write for group in outcome.output.tuples() if (write := self._alike(outcome, group))]

    def _alike(self, outcome: Outcome, group: TupleGroup) -> Write | None:
        given, tuples, positions = group
        names, columns = zip(*self.matcher.pairs(given, partial(outcome.chunk.row, positions[0])), strict=True)
        if names != given:
            tuples = projected(tuples, [given.index(name) for name in names])
        plain = True
        if doubtful := self._doubtful(columns, tuples):
            values = [list(each) for each in zip(*tuples, strict=True)]
            unfit = {row for each in doubtful for row in self._fit(outcome, columns[each], values[each], positions)}
            plain = all(self.database.already_fit(values[each], columns[each], self.spelling) for each in doubtful)
            tuples = [record for row, record in enumerate(zip(*values, strict=True)) if row not in unfit]
            positions = [position for row, position in enumerate(positions) if row not in unfit]
        return (partial(self.loader.load, columns, tuples, plain), lambda: positions) if tuples else None

    def _doubtful(self, columns: Sequence[Column], tuples: Sequence[RowTuple]) -> list[int]:
        """The indexes of the columns whose values must be fitted one by one."""
        found, already_fit = set(), self.database.already_fit
        for start in range(0, len(tuples), CACHED_ROWS):
            for index, values in enumerate(zip(*tuples[start : start + CACHED_ROWS], strict=True)):
                if index not in found and not already_fit(values, columns[index], self.spelling):
                    found.add(index)
        return sorted(found)

    def _fit(self, outcome: Outcome, column: Column, values: list[Any], positions: Sequence[int]) -> list[int]:
        """Convert a column in place, and reject the rows whose values do not fit. Returns their indexes."""
        unfit, fit, spelling = [], self.database.fit, self.spelling
        for index, value in enumerate(values):
            try:
                values[index] = fit(value, column, spelling)
            except (ValueError, OverflowError) as error:
                place = f"{outcome.chunk.key(positions[index])}: " if spelling.typed_by_people else ""
                shown = _short.repr(value if isinstance(value, str | bytes) else str(value))
                message = Message(f"{place}{column.name} {shown} {error}", field=column.name, id=Origin.VALUE)
                outcome.tell(positions[index], [message])
                values[index] = None
                unfit.append(index)
        return unfit
