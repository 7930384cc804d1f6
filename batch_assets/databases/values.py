"""How a database's values are selected, decoded, bound and made to fit."""

from collections.abc import Callable, Sequence
from typing import Any

from batch_assets.databases.connection import Connection
from batch_assets.databases.sql import Expression, bound
from batch_assets.values import fitting
from batch_assets.values.columns import Column, Kind
from batch_assets.values.spelling import Spelling
from batch_assets.values.tuples import RowTuple


class Values:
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

    def already_fit(self, values: Sequence[Any], column: Column, spelling: Spelling) -> bool:
        return fitting.already_fit(values, column) and not (spelling.typed_by_people and column.kind is Kind.OTHER)

    def cannot_change(self, found: Column, column: Column) -> bool:
        """Whether INSERT ... SELECT either stores each value of one column exactly in the other, or refuses it."""
        return fitting.cannot_change(found, column)
