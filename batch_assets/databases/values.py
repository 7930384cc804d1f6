"""How a database's values are selected, decoded, bound and made to fit."""

import re
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, TypeAlias

from batch_assets.databases.connection import Connection
from batch_assets.databases.sql import Expression, bound
from batch_assets.values import fitting, pairs
from batch_assets.values.columns import Column, Kind
from batch_assets.values.spelling import Spelling
from batch_assets.values.tuples import RowTuple

Misfits: TypeAlias = dict[int, str]
"""By index, why a value does not fit, in words that follow the value."""


class Values:
    naming: ClassVar[Sequence[str]] = ()
    """Patterns for the ways in which the database's errors name a column, which stands at `{}`."""

    def __init__(self, db: Connection) -> None:
        self.db = db

    def selected(self, expression: Expression, column: Column) -> Expression:
        """What to select so that the driver loses nothing of a column's values."""
        return expression

    def decoder(self, column: Column) -> Callable[[Any], Any] | None:
        """What turns the driver's value into the one that users see, where the two differ."""
        return fitting.shortest_float32 if column.kind is Kind.FLOAT and column.bits == 32 else None

    def decoded(self, tuples: list[RowTuple], columns: Sequence[Column]) -> list[RowTuple]:
        decoders = {index: decode for index, column in enumerate(columns) if (decode := self.decoder(column))}
        if not decoders or not tuples:
            return tuples
        values: list[Sequence[Any]] = list(zip(*tuples, strict=True))
        for index, decode in decoders.items():
            values[index] = [None if value is None else decode(value) for value in values[index]]
        return list(zip(*values, strict=True))

    def ordered(self, expression: Expression, column: Column) -> Expression:
        """A column in a form that sorts and compares in the same order."""
        return expression

    def width(self, expression: Expression, column: Column) -> Expression | None:
        """The bytes that a value takes, for a column in which that can be many."""
        return None

    def bind(self, value: Any) -> Expression:
        return bound(value)

    def sums_exactly(self, column: Column) -> bool:
        return column.kind in (Kind.INTEGER, Kind.DECIMAL)

    def fit(self, value: Any, column: Column, spelling: Spelling) -> Any:
        """The value as the driver must get it. Raises ValueError for one that would not be stored exactly."""
        return fitting.fit(value, column, spelling)

    def fit_column(self, values: list[Any], found: Column | None, column: Column, spelling: Spelling) -> Misfits:
        """`fit` for a whole column, in place. Here a database may ask its server, or look at the source's type."""
        misfits, fit = {}, self.fit
        for index, value in enumerate(values):
            try:
                values[index] = fit(value, column, spelling)
            except (ValueError, OverflowError) as error:
                values[index], misfits[index] = None, str(error)
        return misfits

    def already_fit(self, values: Sequence[Any], found: Column | None, column: Column, spelling: Spelling) -> bool:
        """Whether the database stores each of the values exactly as it is, or refuses it."""
        return fitting.already_fit(values, column) and not (spelling.typed_by_people and column.kind is Kind.OTHER)

    def cannot_change(self, found: Column, column: Column) -> bool:
        """Whether INSERT ... SELECT either stores each value of one column exactly in the other, or refuses it."""
        return pairs.cannot_change(found, column)

    def may_refuse(self, column: Column) -> bool:
        """Whether `refused` can find anything for this column."""
        return False

    def refused(self, values: Sequence[Any], column: Column) -> set[int]:
        """The indexes of fitted values that the column's type does not take after all."""
        return set()

    def column_named(self, words: str, names: Sequence[str]) -> str | None:
        """The column that the database's words about a refused row are about, if they say."""
        found = (name for name in names for form in self.naming if re.search(form.format(re.escape(name)), words))
        return next(found, None)
