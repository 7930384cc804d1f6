"""How the values of one column get into another. It is decided once, by their two types, and all paths ask it."""

from collections.abc import Sequence
from typing import Any

from batch_assets.databases.values import Misfits, Values
from batch_assets.values import pairs
from batch_assets.values.columns import NUMBERS, Column, Kind
from batch_assets.values.spelling import Spelling

# A database converts within these kinds as we do, for all values that fit.
CAST_ALIKE = (*NUMBERS, Kind.TEXT, Kind.BYTES, Kind.DATE, Kind.TIME, Kind.DATETIME)


class Conversion:
    def __init__(
        self, values: Values, found: Column | None, column: Column, spelling: Spelling, *, from_frame: bool = False
    ) -> None:
        """`found` is the column that the values come from, where one is known. `values` are the target's."""
        self.values = values
        self.found = found
        self.column = column
        self.spelling = spelling
        self.is_identity = found is not None and found.type == column.type
        """Both have the same type, so a stored value needs no decoding."""
        self.is_hopeless = found is not None and pairs.is_hopeless(found, column)
        self._reading = None if found is None else pairs.reading(found, column)
        """What the source's type adds to a value's meaning."""
        self._frame_reading = pairs.frame_reading(found, column) if found and from_frame else None

    @property
    def is_direct(self) -> bool:
        """Whether each value means to the target what it meant to the source, so that it only has to fit."""
        return not (self._reading or self._frame_reading or self.is_hopeless)

    @property
    def cast_is_exact(self) -> bool:
        """Whether INSERT ... SELECT stores each value exactly, or refuses it."""
        return self.found is not None and self.values.cannot_change(self.found, self.column)

    @property
    def cast_keeps_what_fits(self) -> bool:
        """Whether INSERT ... SELECT stores what `convert` would give, for each value that fits."""
        found, column = self.found, self.column
        if found is None or not (found.enforced and self.is_direct) or found.form or column.form:
            return False
        if found.kind is Kind.FLOAT and found.bits != column.bits:
            return False
        return found.kind is column.kind and found.kind in CAST_ALIKE and found.zoned == column.zoned

    def all_fit(self, values: Sequence[Any]) -> bool:
        """Whether the driver may get the values as they are. Runs no Python code for each value."""
        if not self.is_direct:
            return values.count(None) == len(values)
        return self.values.already_fit(values, self.found, self.column, self.spelling)

    def convert(self, values: list[Any]) -> Misfits:
        """Makes the values what the driver must get, in place. Those that do not fit become None."""
        misfits: Misfits = {}
        for read in filter(None, (self._frame_reading, self._reading)):
            for index, value in enumerate(values):
                try:
                    values[index] = None if value is None else read(value)
                except (ValueError, OverflowError) as error:
                    values[index], misfits[index] = None, str(error)
        misfits |= self.values.fit_column(values, self.found, self.column, self.spelling)
        for index in misfits:
            values[index] = None
        return misfits
