"""Makes a chunk's values fit the target's columns, and rejects the rows whose values cannot."""

import reprlib
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from batch_assets.databases.conversion import Conversion
from batch_assets.databases.keyed import KeyedTable
from batch_assets.databases.loader import Loaded
from batch_assets.databases.values import Values
from batch_assets.errors import ConfigurationError
from batch_assets.model.messages import Message, Origin
from batch_assets.ports.chunks import ColumnOrigin, Outcome, Output
from batch_assets.values.columns import Column, Relation
from batch_assets.values.fitting import already_fit
from batch_assets.values.pairs import is_hopeless
from batch_assets.values.spelling import Spelling
from batch_assets.values.tuples import RowTuple

# Columns are checked over so many rows at a time, which the processor's cache can hold.
CACHED_ROWS = 400
_short = reprlib.Repr()
_short.maxstring = _short.maxother = 80

ValuesAt: TypeAlias = Callable[[int, Sequence[int]], list[Any]]
"""For a column by its index, the values that were sent in the rows with some numbers. Empty for a sound column."""


class Fitter:
    def __init__(self, values: Values, spelling: Spelling, source_columns: Sequence[Column]) -> None:
        self.values = values
        self.spelling = spelling
        self._source = Relation("", None, tuple(source_columns))
        self._known: dict[tuple[ColumnOrigin, Column], Conversion] = {}

    def conversions(self, output: Output, names: Sequence[str], columns: Sequence[Column]) -> list[Conversion]:
        keys = [(output.origin(str(name), self._source), column) for name, column in zip(names, columns, strict=True)]
        for (found, from_frame), column in set(keys) - set(self._known):
            conversion = Conversion(self.values, found, column, self.spelling, from_frame=from_frame)
            self._known[ColumnOrigin(found, from_frame), column] = conversion
        return [self._known[key] for key in keys]

    def conversion_into(self, column: Column) -> Conversion:
        """For values that are not the source's."""
        return Conversion(self.values, None, column, Spelling())

    def fit_tuples(
        self, outcome: Outcome, conversions: Sequence[Conversion], tuples: list[RowTuple], positions: list[int]
    ) -> tuple[list[RowTuple], list[int], bool]:
        """The rows that fit, their positions, and whether all values now have their kind's Python type."""
        if not (doubtful := self._doubtful(conversions, tuples)):
            return tuples, positions, True
        values = [list(each) for each in zip(*tuples, strict=True)]
        unfit = {row for each in doubtful for row in self.fit(outcome, conversions[each], values[each], positions)}
        return (
            [fitted for row, fitted in enumerate(zip(*values, strict=True)) if row not in unfit],
            [position for row, position in enumerate(positions) if row not in unfit],
            all(already_fit(values[each], conversions[each].column) for each in doubtful),
        )

    def _doubtful(self, conversions: Sequence[Conversion], tuples: Sequence[RowTuple]) -> list[int]:
        """The indexes of the columns whose values must be fitted one by one."""
        found = set()
        for start in range(0, len(tuples), CACHED_ROWS):
            for index, values in enumerate(zip(*tuples[start : start + CACHED_ROWS], strict=True)):
                if index not in found and not conversions[index].all_fit(values):
                    found.add(index)
        return sorted(found)

    def fit(self, outcome: Outcome, conversion: Conversion, values: list[Any], positions: Sequence[int]) -> list[int]:
        """Convert a column in place, and reject the rows whose values do not fit. Returns their indexes."""
        given, name = values.copy(), conversion.column.name
        misfits = conversion.convert(values)
        has_lines = self.spelling.typed_by_people and not outcome.chunk.key_names
        for index, why in sorted(misfits.items()):
            place = f"{outcome.chunk.key(positions[index])}: " if has_lines else ""
            value = given[index]
            shown = "NULL" if value is None else _short.repr(value if isinstance(value, str | bytes) else str(value))
            outcome.tell(positions[index], [Message(f"{place}{name} {shown} {why}", field=name, id=Origin.VALUE)])
        return sorted(misfits)

    def with_fields(self, loaded: Loaded, conversions: Sequence[Conversion], values_at: ValuesAt) -> Loaded:
        """Names the column in each refusal that is about one value. The database's words often do not."""
        refused, names = dict(loaded.refused), [each.column.name for each in conversions]
        for number, refusal in refused.items():
            refused[number] = refusal._replace(field=refusal.field or self.values.column_named(refusal.text, names))
        for index, conversion in enumerate(conversions):
            if not (numbers := [number for number, each in refused.items() if not (each.field or each.lacks_parent)]):
                break
            if values := values_at(index, numbers):
                fitted = self.conversion_into(conversion.column)
                for at in {*fitted.convert(values), *self.values.refused(values, conversion.column)}:
                    refused[numbers[at]] = refused[numbers[at]]._replace(field=names[index])
        return Loaded(loaded.written, refused)


def check_pairs(source: KeyedTable, names: Sequence[str], columns: Sequence[Column], rows: int) -> None:
    """Refuse a plain copy of so many rows if one of its columns holds values, none of which could arrive."""
    for found, column in zip(map(source.column, names), columns, strict=True):
        if is_hopeless(found, column) and source.counts(source.table.c[found.name].is_(None))[0] < rows:
            raise ConfigurationError(
                f"No value of {source.relation}.{found.name}, which is {found.declared}, fits the target's "
                f"{column.declared}. Convert it in a processor or a view, as with "
                f"CAST({source.database.quote(found.name)} AS {column.declared}), or change the target's column."
            )
