"""How columns are typed in Polars, and how Python rows become a frame with no value changed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from itertools import chain
from typing import Any

import polars as pl

from batch_assets.errors import ConfigurationError
from batch_assets.values.columns import Column, Kind
from batch_assets.values.fitting import NONE, PYTHON_TYPES, already_fit, fit
from batch_assets.values.spelling import Spelling

MOST_DIGITS = 38
TEXT = Column("", Kind.TEXT, "text")
NUMBERS = (Kind.INTEGER, Kind.DECIMAL, Kind.FLOAT, Kind.BOOLEAN)
CLOCKS: dict[Kind, Callable[[str], object]] = {
    Kind.DATE: date.fromisoformat,
    Kind.TIME: time.fromisoformat,
    Kind.DATETIME: datetime.fromisoformat,
}


def dtype_of(column: Column) -> pl.DataType:
    """The Polars type that holds the column's values exactly. Where there is none: String, for the database's text."""
    match column.kind:
        case Kind.INTEGER:
            bits = column.bits or 64
            return pl.Int16() if bits <= 16 else pl.Int32() if bits <= 32 else pl.Int64() if bits <= 64 else pl.Int128()
        case Kind.DECIMAL if column.precision and column.scale is not None:
            if 0 <= column.scale <= column.precision <= MOST_DIGITS:
                return pl.Decimal(column.precision, column.scale)
        case Kind.FLOAT:
            return pl.Float32() if column.bits == 32 else pl.Float64()
        case Kind.BOOLEAN:
            return pl.Boolean()
        case Kind.BYTES:
            return pl.Binary()
        case Kind.DATE:
            return pl.Date()
        case Kind.DATETIME:
            return pl.Datetime("us", "UTC" if column.zoned else None)
        case Kind.TIME if not column.zoned:
            return pl.Time()
    return pl.String()


def cannot_hold(name: str, why: str) -> ConfigurationError:
    return ConfigurationError(
        f"ba.Frame cannot hold column {name!r} exactly: {why}. "
        "Process these rows with a row function or ba.Sql, or leave them out with WHERE_CLAUSE."
    )


def frame_of_rows(rows: Sequence[Mapping[str, Any]], columns: Sequence[Column] = ()) -> pl.DataFrame:
    """A frame typed by `columns`. Keys that they lack, and columns of no declared type, are typed by all their values.

    A missing key is NULL. Raises ConfigurationError, naming the column, where a value would change.
    """
    declared = {column.name: column for column in columns}
    series = []
    for name in dict.fromkeys(chain(declared, chain.from_iterable(rows))):
        values = [row.get(name) for row in rows]
        column = declared.get(name)
        typed = None
        if column is not None and column.kind is not Kind.ANY:
            typed = _series(column, values) if column.enforced else _as_hinted(column, values)
        series.append(_series(_inferred(name, values), values) if typed is None else typed)
    return pl.DataFrame(series)


def _as_hinted(column: Column, values: list[Any]) -> pl.Series | None:
    """A SQLite column in its declared type, if each value would be stored again just as it is now."""
    types = set(map(type, values)) - {NONE}
    if column.kind is Kind.DECIMAL and dtype_of(column) == pl.String:
        column = replace(column, kind=Kind.FLOAT)
    try:
        if column.kind in CLOCKS and types == {str}:
            texts = list(set(values) - {None})
            parsed = list(map(CLOCKS[column.kind], texts))
            if list(map(str, parsed)) != texts:
                return None
            values = list(map(dict(zip(texts, parsed, strict=True)).get, values))
            if any(getattr(each, "tzinfo", None) for each in parsed):
                return None
        elif column.kind in NUMBERS and str in types:
            # SQLite stores such a text as a number, so this one is a correction for a replay.
            values = [Spelling().number(value) if isinstance(value, str) else value for value in values]
            if not all(value.is_finite() for value in values if isinstance(value, Decimal)):
                return None
        elif types and not (types == {PYTHON_TYPES[column.kind]} or (column.kind in NUMBERS and types <= {int, float})):
            return None
        return _series(column, values)
    except (ValueError, ConfigurationError):
        return None


def _inferred(name: str, values: list[Any]) -> Column:
    present = [value for value in values if value is not None]
    kinds = {_kind_of(each) for each in set(map(type, present))}
    if Kind.DECIMAL in kinds and kinds <= {Kind.DECIMAL, Kind.INTEGER}:
        places = [-int(number.as_tuple().exponent) for number in map(Decimal, present) if number.is_finite()]
        scale = max([0, *places])
        return Column(name, Kind.DECIMAL, f"a decimal of {MOST_DIGITS} digits", precision=MOST_DIGITS, scale=scale)
    if kinds == {Kind.FLOAT, Kind.INTEGER}:
        kinds = {Kind.FLOAT}
    if len(kinds) > 1:
        names = sorted({type(value).__name__ for value in present})
        raise cannot_hold(name, f"it mixes values of the types {' and '.join(names)}")
    kind = kinds.pop() if kinds else Kind.TEXT
    zones = {value.utcoffset() is not None for value in present} if kind in (Kind.DATETIME, Kind.TIME) else set()
    if len(zones) > 1:
        raise cannot_hold(name, "only some of its values have an offset from UTC")
    wide = kind is Kind.INTEGER and not -(2**63) <= min(present) <= max(present) < 2**63
    return Column(name, kind, kind.name.lower(), bits=128 if wide else 64, zoned=True in zones)


def _kind_of(python_type: type) -> Kind:
    # Subclasses come before their bases: bool before int, datetime before date.
    for base, kind in (
        (bool, Kind.BOOLEAN),
        (int, Kind.INTEGER),
        (float, Kind.FLOAT),
        (Decimal, Kind.DECIMAL),
        (bytes | bytearray | memoryview, Kind.BYTES),
        (datetime, Kind.DATETIME),
        (date, Kind.DATE),
        (time, Kind.TIME),
        (timedelta, Kind.OTHER),
    ):
        if issubclass(python_type, base):
            return kind
    return Kind.TEXT


def _series(column: Column, values: list[Any]) -> pl.Series:
    dtype = dtype_of(column)
    # Only what the Polars type keeps matters here.
    wanted = TEXT if dtype == pl.String else replace(column, length=None, scale=getattr(dtype, "scale", None))
    if wanted.kind is Kind.INTEGER and wanted.bits is None:
        wanted = replace(wanted, bits=64)
    if not already_fit(values, wanted):
        try:
            values = [fit(value, wanted, Spelling()) for value in values]
        except ValueError as error:
            raise cannot_hold(column.name, f"one of its values {error}") from None
    if dtype.is_temporal() and not set(map(type, values)).isdisjoint({str}):
        raise cannot_hold(column.name, f"one of its values lies outside what a {PYTHON_TYPES[column.kind].__name__} is")
    if isinstance(dtype, pl.Decimal):
        limit = 10 ** ((dtype.precision or MOST_DIGITS) - dtype.scale)
        if not all(value.is_finite() and -limit < value < limit for value in filter(None, values)):
            raise cannot_hold(column.name, f"one of its values is NaN, infinite or too large for {column.declared}")
    if column.kind is Kind.DATETIME and column.zoned:
        values = [value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)) for value in values]
    return pl.Series(column.name, values, dtype)
