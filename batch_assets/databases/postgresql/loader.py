"""Writing on PostgreSQL: COPY straight into the target, or into a temporary table and on from there."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from batch_assets.databases.connection import Miscounted
from batch_assets.databases.conversion import Conversion
from batch_assets.databases.loader import Loaded, Loader, Refusal, Run, Staged
from batch_assets.databases.postgresql.copy_data import FORMAT, is_binary
from batch_assets.databases.postgresql.few_rows import defer_insert
from batch_assets.databases.postgresql.refusals import NO_PARENT
from batch_assets.databases.postgresql.routing import Routing
from batch_assets.databases.postgresql.row_by_row import RowByRow
from batch_assets.databases.postgresql.row_writing import copy_binary, copy_text
from batch_assets.databases.postgresql.stage import Fill, stage
from batch_assets.databases.postgresql.statements import Statements
from batch_assets.databases.postgresql.traits import about
from batch_assets.databases.stores import CopyStore
from batch_assets.values.columns import Column, Kind
from batch_assets.values.fitting import already_fit
from batch_assets.values.tuples import RowTuple

if TYPE_CHECKING:
    import polars as pl

KIND = """
SELECT relkind IN ('r', 'p') AND NOT (relrowsecurity OR relhasrules), relhastriggers
FROM pg_class WHERE oid = %s::regclass
"""


class CopyLoader(Loader):
    copy_format = FORMAT
    takes_frames = True
    takes_texts = True
    _refused_lately = False
    """Refusals come in runs, so the next chunk skips the attempt to write all at once."""

    def load(self, columns: Sequence[Column], tuples: Sequence[RowTuple], plain: bool) -> Loaded:
        as_text = _only_the_server_parses(columns)
        binary = plain and not any(as_text)

        def fill(table: str, into: Sequence[Column]) -> int:
            driver, target = self.db.driver, f"{table} ({self.names(into)})"
            return copy_binary(driver, target, tuples, into) if binary else copy_text(driver, target, tuples)

        count = len(tuples)
        try:
            return self._write(columns, fill, count, as_text)
        except Exception as error:
            if not self.db.is_refusal(error):
                raise
            if count == 1:
                return Loaded(0, {0: Refusal(self.db.message(error))})
        # Not even the temporary table took the rows: one has a NUL or a character that the encoding lacks.
        half = count // 2
        first = self.load(columns, tuples[:half], plain)
        rest = self.load(columns, tuples[half:], plain)
        return Loaded(first.written + rest.written, first.refused | {n + half: why for n, why in rest.refused.items()})

    def defer(self, columns: Sequence[Column], tuples: Sequence[RowTuple]) -> bool:
        is_plain = about(self.db, KIND, self.relation) == [(True, False)]
        return is_plain and self.db.in_transaction and defer_insert(self.db, self.table, columns, tuples)

    def lacks_parent(self, error: Exception) -> bool:
        return getattr(error, "sqlstate", None) == NO_PARENT

    def expect_no_refusals(self) -> None:
        self._refused_lately = False

    def takes_series(self, series: "pl.Series", conversion: Conversion) -> bool:
        from batch_assets.databases.postgresql.columnar import fits, is_text

        if series.null_count() == len(series):
            return True
        column = conversion.column
        # The server would read a file's 03/04/2024 in its own way, where we refuse to guess.
        if conversion.spelling.typed_by_people and is_text(series) and column.kind is not Kind.TEXT:
            return False
        return conversion.is_direct and fits(series, column, conversion.found)

    def fitted_series(self, values: list[Any], column: Column) -> "pl.Series | None":
        from batch_assets.databases.postgresql.columnar import fits
        from batch_assets.values.frames import frame_of_columns, text_series

        if column.kind in (Kind.OTHER, Kind.ARRAY):
            return text_series(column.name, values)
        # A moment with no offset is in the session's zone, and a frame would take it for UTC.
        if column.kind in (Kind.DATE, Kind.DATETIME, Kind.TIME) and not already_fit(values, column):
            return text_series(column.name, [None if value is None else str(value) for value in values])
        if column.kind is Kind.DECIMAL and not all(value is None or value.is_finite() for value in values):
            return text_series(column.name, [None if value is None else f"{value:f}" for value in values])
        frame, unheld = frame_of_columns([(column, values)])
        return None if unheld or not fits(frame.to_series(), column) else frame.to_series()

    def load_frame(self, columns: Sequence[Column], frame: "pl.DataFrame") -> Loaded | None:
        from batch_assets.databases.postgresql.columnar import copy_frame

        return self._write_or_decline(
            columns,
            lambda table, into: copy_frame(self.db.driver, table, frame, into),
            len(frame),
            _only_the_server_parses(columns),
        )

    def load_copy(self, columns: Sequence[Column], store: CopyStore) -> Loaded | None:
        def fill(table: str, into: Sequence[Column]) -> int:
            cursor = self.db.driver.cursor()
            binary = " BINARY" if is_binary(columns) else ""
            with cursor.copy(f"COPY {table} ({self.names(into)}) FROM STDIN{binary}") as copy:
                copy.write(memoryview(store.data))
            return int(cursor.rowcount)

        return self._write_or_decline(columns, fill, len(store), [False] * len(columns))

    def load_staged(self, columns: Sequence[Column], staged: Staged) -> Loaded:
        statements = self._statements
        if statements.can_count and self._all_at_once(partial(statements.run, columns, staged), staged.rows):
            return Loaded(staged.rows, {})
        loaded = RowByRow(statements, columns, staged, self._routed).write()
        self._refused_lately = any(not refusal.lacks_parent for refusal in loaded.refused.values())
        return loaded

    def load_by(self, columns: Sequence[Column], names: Sequence[str], run: Run, source_key: Sequence[str]) -> bool:
        def statement(source: str) -> str:
            # The planner takes a span that it cannot see for a narrow one, which is true only of the source's key.
            pairs = zip(names, columns, strict=True)
            is_narrow = any(name in source_key[:1] and column.name in self.key[:1] for name, column in pairs)
            span = self._statements.span(columns, names, source) if is_narrow else ()
            return self._statements.for_rows(columns, names, source, span)[0]

        def write() -> int:
            run(statement)
            return 0  # it checks its own count

        # A WITH can hold no write to a table that has rules, and does not count the rows that a trigger sends on.
        if self._refused_lately or not (self._statements.is_one and self._allows_copy) or self._routed:
            return False
        self._refused_lately = not self._all_at_once(write, 0)
        return not self._refused_lately

    def _write_or_decline(
        self, columns: Sequence[Column], fill: Fill, count: int, as_text: Sequence[bool]
    ) -> Loaded | None:
        try:
            return self._write(columns, fill, count, as_text)
        except Exception as error:
            if not self.db.is_refusal(error):
                raise
            return None

    def _write(self, columns: Sequence[Column], fill: Fill, count: int, as_text: Sequence[bool]) -> Loaded:
        """Raises a refusal only when the rows could not even be staged."""
        tried = self.mode == "insert" and self._allows_copy
        if tried and self._all_at_once(lambda: fill(self.table, columns), count):
            return Loaded(count, {})
        self._refused_lately |= tried
        with stage(self.db, columns, as_text, fill, count) as staged:
            return self.load_staged(columns, staged)

    def _all_at_once(self, write: Callable[[], int], count: int) -> bool:
        if self._refused_lately:
            return False
        try:
            with self.db.savepoint():
                before = self._arrived()
                if (written := write()) != count and (written or self._arrived() - before != count):
                    raise Miscounted
        except Exception as error:
            if isinstance(error, Miscounted) or self.db.is_refusal(error):
                return False
            raise
        return True

    def _arrived(self) -> int:
        return int(self.db.run(f"SELECT {self._routed}").fetchall()[0][0]) if self._routed else 0

    @cached_property
    def _statements(self) -> Statements:
        return Statements(self)

    @cached_property
    def _routed(self) -> str | None:
        """Counts the rows that a trigger or rule sends on to a child table, which the statement does not."""
        return Routing(self.db, self.relation).arrived if self.mode == "insert" else None

    @cached_property
    def _allows_copy(self) -> bool:
        """COPY passes over rules, and is refused for views and under row security."""
        return bool(about(self.db, KIND, self.relation)[0][0])


def _only_the_server_parses(columns: Sequence[Column]) -> list[bool]:
    """Such a value is staged as text, so that a bad one costs just its own row."""
    return [column.kind in (Kind.OTHER, Kind.ARRAY) for column in columns]
