"""Arrow columns as Python values, with nothing cut off."""

from collections.abc import Callable
from itertools import islice
from typing import Any

import pyarrow as pa

from batch_assets.values.codec import Entries
from batch_assets.values.fitting import shortest_float32


def python_values(column: pa.Array) -> list[Any]:
    """Python's times end at the microsecond, so a finer one is given as its text. A float is given as it prints."""
    kind = column.type
    if pa.types.is_nested(kind) and holds(kind, _needs_care):
        return _nested_values(column)
    if kind == pa.float32():
        return [None if value is None else shortest_float32(value) for value in column.to_pylist()]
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


def holds(kind: pa.DataType, is_wanted: Callable[[pa.DataType], bool]) -> bool:
    """Whether a type, or any type inside it, is of a certain sort."""
    return is_wanted(kind) or any(holds(kind.field(index).type, is_wanted) for index in range(kind.num_fields))


def _needs_care(kind: pa.DataType) -> bool:
    return kind == pa.float32() or pa.types.is_map(kind) or getattr(kind, "unit", None) == "ns"


def _nested_values(column: pa.Array) -> list[Any]:
    kind = column.type
    if pa.types.is_struct(kind):
        names = [field.name for field in kind]
        rows = zip(column.is_valid().to_pylist(), *map(python_values, column.flatten()), strict=True)
        return [dict(zip(names, values, strict=True)) if is_valid else None for is_valid, *values in rows]
    if pa.types.is_map(kind):
        lists = _nested_values(column.cast(pa.list_(kind.field(0))))
        return [each if each is None else Entries(tuple(entry.values()) for entry in each) for each in lists]
    items = iter(python_values(column.flatten()))
    return [None if size is None else list(islice(items, size)) for size in column.value_lengths().to_pylist()]
