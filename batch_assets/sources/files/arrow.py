"""The columns of a Parquet file, as Arrow gives them."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from batch_assets.values import json_text
from batch_assets.values.arrow import holds, python_values
from batch_assets.values.columns import Column, Kind

UNFIT = (ValueError, OverflowError, pa.ArrowException)
"""What Arrow raises for a value that Python's types cannot hold, such as a date after the year 9999."""
_ALWAYS_HELD = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary(), pa.bool_(), pa.float32(), pa.float64())
_FLAT = (*_ALWAYS_HELD, pa.date32())


def plain(column: pa.Array, nulls: frozenset[str]) -> pa.Array:
    """Without dictionary or view encoding, and with NULL for the texts that stand for it."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_string_view(column.type):
        column = column.cast(pa.large_string())
    if nulls and column.type in (pa.string(), pa.large_string()):
        column = pc.if_else(pc.is_in(column, pa.array(nulls, column.type)), None, column)
    return column


def in_utc(kind: pa.DataType, path: str, int96: Collection[str]) -> pa.DataType:
    """A column's type with the zone that INT96 timestamps have by convention. `int96` has their paths in the file."""
    if not any(f"{each}.".startswith(f"{path}.") for each in int96):
        return kind
    if pa.types.is_timestamp(kind):
        return pa.timestamp(kind.unit, kind.tz or "UTC")
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(in_utc(field.type, path, int96)) for field in kind])
    if pa.types.is_map(kind):
        return pa.map_(kind.key_type, in_utc(kind.item_type, path, int96))
    return pa.list_(in_utc(kind.value_type, path, int96)) if pa.types.is_nested(kind) else kind


def is_uuid(kind: pa.DataType) -> bool:
    return getattr(kind, "extension_name", None) == "arrow.uuid"


def column_of(name: str, kind: pa.DataType) -> Column | None:
    """For the types that say more than their values do. The offset that an instant is shown with says nothing."""
    if zone := getattr(kind, "tz", None):
        if hours := re.fullmatch(r"([-+]\d\d):?00", zone):
            zone = f"Etc/GMT{-int(hours[1]):+}"  # as Polars calls it
        return Column(name, Kind.DATETIME, "timestamp", zoned=True, zone=zone)
    if kind == pa.float32():
        return Column(name, Kind.FLOAT, "float", bits=32)
    if pa.types.is_decimal256(kind) and kind.precision > 38:
        return Column(name, Kind.DECIMAL, "decimal")
    return Column(name, Kind.UUID, "uuid") if is_uuid(kind) else None


def for_polars(column: pa.Array, decimal: str) -> pa.Array:
    """Polars lacks decimals of over 38 digits, which become text, and offsets that are not whole hours.

    A UUID is text, as from a table.
    """
    kind = column.type
    if isinstance(kind, pa.BaseExtensionType):
        if not is_uuid(kind):
            return for_polars(column.storage, decimal)
        return pa.array([None if value is None else str(value) for value in column.to_pylist()], pa.string())
    if pa.types.is_timestamp(kind) and re.fullmatch(r"[-+]\d\d:?(?!00)\d\d", kind.tz or ""):
        return column.cast(pa.timestamp(kind.unit, "UTC"))
    if pa.types.is_date64(kind):
        return column.cast(pa.date32())
    if pa.types.is_decimal256(kind) and kind.precision <= 38:
        return column.cast(pa.decimal128(kind.precision, kind.scale))
    if holds(kind, pa.types.is_decimal256):
        spell = json_text.dumps if pa.types.is_nested(kind) else lambda number: f"{number:f}".replace(".", decimal)
        return pa.array([None if value is None else spell(value) for value in python_values(column)], pa.string())
    return column


def is_flat(kind: pa.DataType) -> bool:
    """Whether Polars has its values as they are. It has other names for some time zones."""
    types = pa.types
    tests = (types.is_integer, types.is_decimal128, types.is_timestamp, types.is_time, types.is_null)
    return (kind in _FLAT or any(test(kind) for test in tests)) and getattr(kind, "tz", None) in (None, "UTC")


def unheld(column: pa.Array, start: int = 0) -> list[int]:
    """The positions of the values that Python cannot hold."""
    kind = column.type
    if kind in _ALWAYS_HELD or pa.types.is_integer(kind) or pa.types.is_decimal(kind):
        return []
    try:
        is_ordered = pa.types.is_timestamp(kind) or pa.types.is_date(kind)
        python_values(pa.array(pc.min_max(column).values(), kind) if is_ordered else column)
    except UNFIT:
        half = len(column) // 2
        return unheld(column[:half], start) + unheld(column[half:], start + half) if half else [start]
    return []


def row_sizes(batch: pa.RecordBatch, base: int) -> list[int]:
    """For each row, `base` plus the length of its texts and its even share of the other columns."""
    measured = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())
    shared = sum(column.nbytes for column in batch.columns if column.type not in measured)
    sizes = pa.repeat(base + shared // batch.num_rows, batch.num_rows)
    for column in batch.columns:
        if column.type in measured:
            sizes = pc.add(sizes, pc.binary_length(column).fill_null(0))
    return list(sizes.to_pylist())


def type_text(kind: pa.DataType) -> str:
    """A column's type once it is `plain`, in a form that can be stored."""
    return str(pa.schema([("", plain(pa.nulls(0, kind), frozenset()).type)]).serialize().hex().decode())


def type_of(text: str) -> pa.DataType:
    return pa.ipc.read_schema(pa.py_buffer(bytes.fromhex(text))).types[0]


def array_of(values: Sequence[Any], kind_text: str) -> pa.Array | None:
    """Undoes `python_values`. None if the type would change one of the values, as it may a corrected one."""
    kind = type_of(kind_text)
    with suppress(*UNFIT):
        if pa.types.is_timestamp(kind) and str in set(map(type, values)):
            return pa.array([value and str(value) for value in values]).cast(kind)
        array = pa.array(values, kind)
        if pa.types.is_floating(kind) or pa.types.is_nested(kind) or python_values(array) == list(values):
            return array
    return None
