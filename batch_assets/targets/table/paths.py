"""The ways in which a chunk's rows can get into a table, the fastest first. Each keeps all values exact."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar, TypeAlias

import sqlalchemy as sa

from batch_assets.databases.conversion import Conversion
from batch_assets.databases.loader import Loaded, Loader, Staged
from batch_assets.databases.stores import Store
from batch_assets.databases.table_rows import ROW, StagedRows
from batch_assets.ports.chunks import Outcome, TupleGroup
from batch_assets.targets.table.fitter import Fitter, ValuesAt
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

    def _with_fields(self, loaded: Loaded | None, conversions: Sequence[Conversion], at: ValuesAt) -> Loaded | None:
        return loaded and self.fitter.with_fields(loaded, conversions, at)

    def _suspects(self, store: Store, found: Sequence[Column], conversions: Sequence[Conversion]) -> ValuesAt:
        """Decodes only the columns for which the target can refuse a value that the source holds."""

        def values_at(index: int, positions: Sequence[int]) -> list[Any]:
            if conversions[index].is_identity and not self.fitter.values.may_refuse(conversions[index].column):
                return []
            return [value for (value,) in store.tuples([found[index]], positions)]

        return values_at


class CopyPath(WritePath):
    """From the source's COPY into the target's, undecoded."""

    name = "copy"

    def prepare(self, outcome: Outcome) -> Write | None:
        if (rows := outcome.output.table_rows) is None:
            return None
        names, columns = self.matcher.match(rows.table.relation.names)
        conversions = self.fitter.conversions(outcome.output, names, columns)
        copy_format = rows.database.queries.copy_format
        if not copy_format or copy_format != self.loader.copy_format or not all(c.is_identity for c in conversions):
            return None
        found = list(map(rows.table.column, names))
        if (store := rows.as_copy(found)) is None:
            return None
        values_at = self._suspects(store, found, conversions)
        return lambda: self._with_fields(self.loader.load_copy(columns, store), conversions, values_at)


class FramePath(WritePath):
    """A DataFrame, column by column."""

    name = "frame"

    def prepare(self, outcome: Outcome) -> Write | None:
        if (frame := outcome.output.frame()) is None:
            return None
        if frame.is_empty():
            return _nothing
        if not self.loader.takes_frames:
            return None
        from batch_assets.values.frames import python_values, text_series

        positions = outcome.output.positions
        names, columns = self.matcher.match(frame.columns, lambda: outcome.chunk.row(positions()[0]))
        conversions = self.fitter.conversions(outcome.output, names, columns)
        chosen = frame[list(names)]
        doubtful = [n for n, each in enumerate(conversions) if not self.loader.takes_series(chosen[:, n], each)]
        if any(columns[index].kind not in (Kind.OTHER, Kind.ARRAY) for index in doubtful):
            return None
        for index in doubtful:  # these go as text, so converting them need not cost the other columns their speed
            texts = python_values(chosen[:, index])
            if conversions[index].convert(texts):
                return None
            chosen.replace_column(index, text_series(names[index], texts))

        def write() -> Loaded | None:
            loaded = self.loader.load_frame(columns, chosen)
            loaded = self._with_fields(loaded, conversions, lambda n, rows: python_values(chosen[:, n].gather(rows)))
            return loaded and _by_position(loaded, positions)

        return write


class SqlPath(WritePath):
    """INSERT ... SELECT from a temporary table. Only values that might be rounded or cut are fetched, to be checked."""

    name = "sql"

    def prepare(self, outcome: Outcome) -> Write | None:
        if (rows := outcome.output.staged) is None:
            return None
        if not len(rows):
            return _nothing
        names, columns = self.matcher.match(column.name for column in rows.columns)
        conversions = self.fitter.conversions(outcome.output, names, columns)
        found = list(map(rows.table.column, names))
        doubtful = [pair for pair in zip(found, conversions, strict=True) if not pair[1].cast_is_exact]
        # Between other types the database would convert in its own way, and not as on the other paths.
        if not all(each.cast_keeps_what_fits or not own.enforced for own, each in doubtful):
            return None
        if not all(self._check(outcome, rows, *pair) for pair in doubtful):
            return None
        if not len(rows):
            return _nothing
        staged = Staged(rows.table.relation.name, names, ROW, rows.condition, len(rows))
        values_at = self._suspects(rows, found, conversions)
        return lambda: self._with_fields(self.loader.load_staged(columns, staged), conversions, values_at)

    def _check(self, outcome: Outcome, rows: StagedRows, found: Column, conversion: Conversion) -> bool:
        """Rejects the misfits of one column. False if its values must be converted in Python."""
        column, doubtful = conversion.column, []
        if found.kind is column.kind is Kind.TEXT and column.length is not None:
            doubtful = [sa.func.length(rows.table.table.c[found.name]) > column.length]
        tuples = rows.fetch([found, *rows.table.key], *doubtful)
        held, positions = zip(*tuples, strict=True) if tuples else ((), ())
        if conversion.all_fit(held):
            return True
        if conversion.cast_keeps_what_fits and (unfit := self.fitter.fit(outcome, conversion, list(held), positions)):
            rows.remove([positions[index] for index in unfit])
        return conversion.cast_keeps_what_fits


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
        conversions = self.fitter.conversions(outcome.output, names, columns)
        tuples, positions, plain = self.fitter.fit_tuples(outcome, conversions, tuples, positions)
        if not tuples:
            return _nothing

        def write() -> Loaded:
            loaded = self.loader.load(columns, tuples, plain)
            loaded = self.fitter.with_fields(loaded, conversions, lambda n, rows: [tuples[row][n] for row in rows])
            return _by_position(loaded, lambda: positions)

        return write


PATHS: Sequence[type[WritePath]] = (CopyPath, FramePath, SqlPath, RowsPath)


def _nothing() -> Loaded:
    return Loaded(0, {})


def _by_position(loaded: Loaded, positions: Callable[[], Sequence[int]]) -> Loaded:
    found = positions() if loaded.refused else ()
    return Loaded(loaded.written, {found[index]: refusal for index, refusal in loaded.refused.items()})
