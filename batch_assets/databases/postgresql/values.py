"""Values on PostgreSQL."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import sqlalchemy as sa
from psycopg.adapt import Transformer
from psycopg.pq import Format

from batch_assets.databases.sql import Expression
from batch_assets.databases.values import Values
from batch_assets.values.columns import Column, Kind
from batch_assets.values.spelling import Spelling

LISTED_KINDS = (Kind.INTEGER, Kind.DECIMAL, Kind.FLOAT, Kind.BOOLEAN, Kind.TEXT, Kind.UUID)


class PostgreSQLValues(Values):
    def selected(self, expression: Expression, column: Column) -> Expression:
        if column.base == "inet":  # a cast would add a mask
            return sa.func.abbrev(expression)
        return sa.cast(expression, sa.Text) if column.kind in (Kind.OTHER, Kind.ARRAY) else expression

    def decoder(self, column: Column) -> Callable[[Any], Any] | None:
        if column.element is None or column.element.kind not in LISTED_KINDS:
            return super().decoder(column)
        oid = self.db.driver.adapters.types[column.element.base].array_oid
        load = Transformer(self.db.driver).get_loader(oid, Format.TEXT).load
        # A list cannot say that an array starts at another index than 1.
        return lambda text: text if text.startswith("[") else load(text.encode())

    def width(self, expression: Expression, column: Column) -> Expression | None:
        if column.kind in (Kind.OTHER, Kind.ARRAY):
            return sa.func.octet_length(sa.cast(expression, sa.Text))
        wide = column.kind in (Kind.TEXT, Kind.BYTES) and (column.length is None or column.length > 64)
        return sa.func.octet_length(expression) if wide else None

    def fit(self, value: Any, column: Column, spelling: Spelling) -> Any:
        value = super().fit(value, column, spelling)
        if isinstance(value, str) and (cut := _cut_text(column)) and cut(value):
            raise ValueError(f"would be cut or rounded to fit {column.declared}")
        return value

    def already_fit(self, values: Sequence[Any], column: Column, spelling: Spelling) -> bool:
        cut = _cut_text(column)
        return super().already_fit(values, column, spelling) and not (cut and any(map(cut, filter(None, values))))


def _cut_text(column: Column) -> Callable[[str], object] | None:
    """For a type that the server parses and may shorten in silence: tells the texts to which that would happen."""
    if column.base in ("name", '"char"'):
        return lambda text: len(text.encode()) > (63 if column.base == "name" else 1)
    scale = 2 if column.base == "money" else (column.element or column).scale
    if scale is None or scale < 0 or column.kind not in (Kind.OTHER, Kind.ARRAY):
        return None
    return re.compile(rf"\.\d{{{scale}}}\d*[1-9]").search
