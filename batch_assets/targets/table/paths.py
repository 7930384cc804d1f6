"""The ways in which a chunk's rows can get into a table, the fastest first. Each keeps all values exact."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import ClassVar, TypeAlias

import sqlalchemy as sa

from batch_assets.databases.loader import Loaded, Loader, Staged
from batch_assets.databases.table_rows import ROW, StagedRows
from batch_assets.ports.chunks import Outcome, TupleGroup
from batch_assets.targets.table.fitter import Fitter
from batch_assets.targets.table.matcher import ColumnMatcher
from batch_assets.values.columns import Column, Kind
from batch_assets.values.tuples import projected

Write: TypeAlias = Callable[[], Loaded | None]
"""Runs in the chunk's transaction. Its refusals go by source position. None leaves the rows to the next path."""


class WritePath(ABC):
    name: ClassVar[str]
    """As `status` shows it."""

    def __init__(self, loader: Loader, matcher: ColumnMatcher, fitter: Fitter) -> None:
        self.loader = loader
        self.matcher = matcher
        self.fitter = fitter

    @abstractmethod
    def prepare(self, outcome: Outcome) -> Write | None:
        """None if this path cannot take these rows."""


class CopyPath(WritePath):
    """From the source's COPY into the target's, undecoded."""

    name = "copy"

    def prepare(self, outcome: Outcome) -> Write | None:
        if (rows := outcome.output.table_rows) is None:
            return None
        names, columns = self.matcher.match(rows.table.relation.names)
        found = list(map(rows.table.column, names))
        if not self.loader.takes_copy(rows.database.queries.copy_format, found, columns):
            return None
        store = rows.as_copy(found)
        return None if store is None else partial(self.loader.load_copy, columns, store)


class FramePath(WritePath):
    """A DataFrame, column by column."""

    name = "frame"

    def prepare(self, outcome: Outcome) -> Write | None:
        if (frame := outcome.output.frame()) is None:
            return None
        if frame.is_empty():
            return _nothing
        positions = outcome.output.positions
        names, columns = self.matcher.match(frame.columns, lambda: outcome.chunk.row(positions()[0]))
        chosen = frame[list(names)]
        if not self.loader.takes_frame(columns, chosen, self.fitter.spelling):
            return None
        return lambda: (loaded := self.loader.load_frame(columns, chosen)) and _by_position(loaded, positions)


class SqlPath(WritePath):
    """INSERT ... SELECT from a temporary table. Only values that might be rounded or cut are fetched, to be checked."""

    name = "sql"

    def prepare(self, outcome: Outcome) -> Write | None:
        if (rows := outcome.output.staged) is None:
            return None
        if len(rows):
            names, columns = self.matcher.match(column.name for column in rows.columns)
            if not all(self._check(outcome, rows, *pair) for pair in zip(names, columns, strict=True)):
                return None
        if not len(rows):
            return _nothing
        staged = Staged(rows.table.relation.name, names, ROW, rows.condition, len(rows))
        return partial(self.loader.load_staged, columns, staged)

    def _check(self, outcome: Outcome, rows: StagedRows, name: str, column: Column) -> bool:
        """Rejects the misfits of one column. False if its values must be converted in Python."""
        found, values = rows.table.column(name), self.fitter.values
        if values.cannot_change(found, column):
            return True
        # The database would convert between these in its own way, and not as on the other paths.
        alike = found.kind is column.kind and (found.bits, found.zoned) == (column.bits, column.zoned)
        if not alike and found.enforced:
            return False
        doubtful = []
        if found.kind is column.kind is Kind.TEXT and column.length is not None:
            doubtful = [sa.func.length(rows.table.table.c[name]) > column.length]
        tuples = rows.fetch([found, *rows.table.key], *doubtful)
        held, positions = zip(*tuples, strict=True) if tuples else ((), ())
        if values.already_fit(held, column, self.fitter.spelling):
            return True
        if alike and (unfit := self.fitter.fit(outcome, column, list(held), positions)):
            rows.remove([positions[index] for index in unfit])
        return alike


class RowsPath(WritePath):
    """Python's values, each made to fit. It takes all rows, and is the reference for the other paths."""

    name = "rows"

    def prepare(self, outcome: Outcome) -> Write:
        # A column that a row leaves out gets its default, so rows with other columns go in another statement.
        writes = [self._prepare_group(outcome, group) for group in outcome.output.tuples()]

        def write() -> Loaded:
            results = [each() for each in writes]
            refused = {position: why for each in results for position, why in each.refused.items()}
            return Loaded(sum(each.written for each in results), refused)

        return write

    def _prepare_group(self, outcome: Outcome, group: TupleGroup) -> Callable[[], Loaded]:
        given, tuples, positions = group
        names, columns = self.matcher.match(given, partial(outcome.chunk.row, positions[0]))
        if names != given:
            tuples = projected(tuples, [given.index(name) for name in names])
        tuples, positions, plain = self.fitter.fit_tuples(outcome, columns, tuples, positions)
        if not tuples:
            return _nothing
        return lambda: _by_position(self.loader.load(columns, tuples, plain), lambda: positions)


PATHS: Sequence[type[WritePath]] = (CopyPath, FramePath, SqlPath, RowsPath)


def _nothing() -> Loaded:
    return Loaded(0, {})


def _by_position(loaded: Loaded, positions: Callable[[], Sequence[int]]) -> Loaded:
    found = positions() if loaded.refused else ()
    return Loaded(loaded.written, {found[index]: refusal for index, refusal in loaded.refused.items()})
