"""Writes a DataFrame, or the rows of a table or file, column by column."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from batch_assets.databases.conversion import Conversion
from batch_assets.databases.keyed import KeyedTable
from batch_assets.databases.loader import Loaded, Loader
from batch_assets.databases.table_rows import TableRows
from batch_assets.extras import frames_notes, has_frames
from batch_assets.ports.chunks import Outcome, Output, Series
from batch_assets.targets.table.paths.base import Write, WritePath, by_position, nothing

if TYPE_CHECKING:
    import polars as pl

# With fewer, a plain copy would not win back the import of Polars.
FEWEST_ROWS = 10_000


class Given(NamedTuple):
    """One column of the rows that are to be written."""

    series: "pl.Series | None"
    """If the loader takes it as it is."""
    values: Callable[[], list[Any]]
    conversion: Conversion
    untaken: "pl.Series | None" = None
    """The series as it came, whose texts may be fitted in bulk."""


class FramePath(WritePath):
    """Only a column that the loader does not take as it is goes through Python, and is fitted as on the rows' path."""

    name = "frame"

    def prepare(self, outcome: Outcome) -> Write | None:
        frame, rows = outcome.output.frame(), outcome.output.table_rows
        if frame is not None and frame.is_empty():
            return nothing
        if not self.loader.takes_frames:
            return None
        if (series := outcome.output.series()) is not None:
            given = self._of_series(outcome, series)
        else:
            given = self._of_table(outcome, rows) if rows is not None and rows.about >= FEWEST_ROWS else []
        return self._prepare(outcome, given) if given else None

    def _of_series(self, outcome: Outcome, series: Series) -> list[Given]:
        output = outcome.output
        names, columns = self.matcher.match(series, lambda: outcome.chunk.row(output.positions()[0]))
        return [
            Given(self._taken(series[name], conversion), partial(_values, output, name), conversion, series[name])
            for name, conversion in zip(names, self.fitter.conversions(output, names, columns), strict=True)
        ]

    def _of_table(self, outcome: Outcome, rows: TableRows) -> list[Given]:
        names, columns = self.matcher.match(rows.table.relation.names)
        if not has_frames() or not (store := rows.as_columns()):
            return []
        given = []
        for name, conversion in zip(names, self.fitter.conversions(outcome.output, names, columns), strict=True):
            found = rows.table.column(name)
            as_series = Conversion(conversion.values, found, conversion.column, conversion.spelling, from_frame=True)
            given.append(Given(self._taken(store.series(found), as_series), partial(store.values, found), conversion))
        return given

    def _taken(self, series: "pl.Series | None", conversion: Conversion) -> "pl.Series | None":
        return series if series is not None and self.loader.takes_series(series, conversion) else None

    def _prepare(self, outcome: Outcome, given: Sequence[Given]) -> Write | None:
        from batch_assets.values.frames import python_values

        conversions, misfits = [each.conversion for each in given], Outcome(outcome.chunk, outcome.output)
        if (frame := self._fitted(given, misfits)) is None:
            return None
        for position, messages in misfits.messages.items():
            outcome.tell(position, messages)

        def positions() -> list[int]:
            return [position for position in outcome.output.positions() if position not in misfits.rejected]

        def write() -> Loaded | None:
            loaded = self.loader.load_frame([each.column for each in conversions], frame) if len(frame) else nothing()
            if loaded is None:
                for position, messages in misfits.messages.items():  # the next path finds them again
                    del outcome.messages[position][-len(messages) :]
            loaded = self._with_fields(loaded, conversions, lambda n, rows: python_values(frame[:, n].gather(rows)))
            return loaded and by_position(loaded, positions)

        return write

    def _fitted(self, given: Sequence[Given], misfits: Outcome) -> "pl.DataFrame | None":
        """The rows that fit. The others are rejected in `misfits`."""
        import polars as pl

        from batch_assets.targets.table.paths.texts import fitted_texts

        columns, unfit = {}, set[int]()
        for index, (series, read, conversion, untaken) in enumerate(given):
            if series is None and untaken is not None:
                series, refused = fitted_texts(untaken, conversion, self.loader, self.fitter, misfits) or (None, ())
                unfit.update(refused)
            if series is None and conversion.all_fit(values := read()):
                with suppress(UnicodeEncodeError):  # `all_fit` leaves bad characters to the driver
                    series = self.loader.fitted_series(values, conversion.column)
            if series is None:
                unfit.update(self.fitter.fit(misfits, conversion, values, misfits.output.positions()))
                if (series := self.loader.fitted_series(values, conversion.column)) is None:
                    return None
            columns[str(index)] = series
        frame = pl.DataFrame(columns)
        return frame.filter(~pl.int_range(len(frame)).is_in(list(unfit))) if unfit else frame


def _values(output: Output, name: str) -> list[Any]:
    return list(output.values(name))


def missing_extra(source: KeyedTable, loader: Loader) -> list[str]:
    """A note for a plain copy that would take this path if Polars were there."""
    queries = source.database.queries
    is_undecoded = queries.copy_format is not None and queries.copy_format == loader.copy_format
    would_gain = loader.takes_frames and queries.gives_columns and not is_undecoded
    return frames_notes("Copying column by column, which is faster,") if would_gain else []
