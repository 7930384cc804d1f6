"""Arrow columns as Python values, with nothing cut off."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

UNFIT = (ValueError, OverflowError, pa.ArrowException)
"""What Arrow raises for a value that Python's types cannot hold, such as a date after the year 9999."""


def python_values(column: pa.Array) -> list[Any]:
    """Python's times end at the microsecond, so a finer one is given as its text."""
    kind = column.type
    if getattr(kind, "unit", None) != "ns":
        values: list[Any] = column.to_pylist()
        return values
    if pa.types.is_timestamp(kind):
        coarse, unit = pa.timestamp("us", kind.tz), ""
    else:
        coarse, unit = (pa.time64("us"), "") if pa.types.is_time(kind) else (pa.duration("us"), " ns")
    values = column.cast(coarse, safe=False).to_pylist()
    for at, nanoseconds in enumerate(column.cast(pa.int64()).to_pylist()):
        if nanoseconds and nanoseconds % 1000:
            values[at] = column[at].cast(pa.string()).as_py() + unit
    return values


def plain(column: pa.Array, nulls: frozenset[str]) -> pa.Array:
    """Without dictionary or view encoding, and with NULL for the texts that stand for it."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_string_view(column.type):
        column = column.cast(pa.large_string())
    if nulls and column.type in (pa.string(), pa.large_string()):
        column = pc.if_else(pc.is_in(column, pa.array(nulls, column.type)), None, column)
    return column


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


def array_of(values: Sequence[Any], kind_text: str) -> pa.Array | None:
    """Undoes `python_values`. None if the type would change one of the values, as it may a corrected one."""
    kind = pa.ipc.read_schema(pa.py_buffer(bytes.fromhex(kind_text))).types[0]
    with suppress(*UNFIT):
        if pa.types.is_timestamp(kind) and str in set(map(type, values)):
            return pa.array([value and str(value) for value in values]).cast(kind)
        array = pa.array(values, kind)
        if pa.types.is_floating(kind) or pa.types.is_nested(kind) or python_values(array) == list(values):
            return array
    return None
