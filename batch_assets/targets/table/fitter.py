"""Makes a chunk's values fit the target's columns, and rejects the rows whose values cannot."""

import reprlib
from collections.abc import Sequence
from typing import Any

from batch_assets.databases.values import Values
from batch_assets.model.messages import Message, Origin
from batch_assets.ports.chunks import Outcome
from batch_assets.values.columns import Column
from batch_assets.values.spelling import Spelling
from batch_assets.values.tuples import RowTuple

# Columns are checked over so many rows at a time, which the processor's cache can hold.
CACHED_ROWS = 400
_short = reprlib.Repr()
_short.maxstring = _short.maxother = 80


class Fitter:
    def __init__(self, values: Values, spelling: Spelling) -> None:
        self.values = values
        self.spelling = spelling

    def fit_tuples(
        self, outcome: Outcome, columns: Sequence[Column], tuples: list[RowTuple], positions: list[int]
    ) -> tuple[list[RowTuple], list[int], bool]:
        """The rows that fit, their positions, and whether all values now have their kind's Python type."""
        if not (doubtful := self._doubtful(columns, tuples)):
            return tuples, positions, True
        values = [list(each) for each in zip(*tuples, strict=True)]
        unfit = {row for each in doubtful for row in self.fit(outcome, columns[each], values[each], positions)}
        return (
            [fitted for row, fitted in enumerate(zip(*values, strict=True)) if row not in unfit],
            [position for row, position in enumerate(positions) if row not in unfit],
            all(self.values.already_fit(values[each], columns[each], self.spelling) for each in doubtful),
        )

    def _doubtful(self, columns: Sequence[Column], tuples: Sequence[RowTuple]) -> list[int]:
        """The indexes of the columns whose values must be fitted one by one."""
        found, already_fit = set(), self.values.already_fit
        for start in range(0, len(tuples), CACHED_ROWS):
            for index, values in enumerate(zip(*tuples[start : start + CACHED_ROWS], strict=True)):
                if index not in found and not already_fit(values, columns[index], self.spelling):
                    found.add(index)
        return sorted(found)

    def fit(self, outcome: Outcome, column: Column, values: list[Any], positions: Sequence[int]) -> list[int]:
        """Convert a column in place, and reject the rows whose values do not fit. Returns their indexes."""
        unfit, fit, spelling = [], self.values.fit, self.spelling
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
