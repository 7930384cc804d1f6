"""Rows as the server printed them, cut into columns by Polars. What it cannot read exactly is left to PyMySQL."""

from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl
import pyarrow as pa

from batch_assets.databases.mariadb.raw_rows import RawRows
from batch_assets.databases.mariadb.texts import as_driver, has_gaps
from batch_assets.databases.stores import Store
from batch_assets.databases.values import Values
from batch_assets.values.columns import Column, Kind
from batch_assets.values.frames import dtype_of
from batch_assets.values.plain_texts import from_iso
from batch_assets.values.series import has_python_years
from batch_assets.values.tuples import RowTuple

# A value's first byte is its length, or one of these: NULL, and a length in the next two or three bytes.
NULL, TWO_BYTES, THREE_BYTES = 251, 252, 253


class TextStore(Store):
    def __init__(self, columns: Sequence[Column], rows: RawRows, values: Values) -> None:
        self.columns = columns
        self._count = len(rows.starts)
        self._values = values
        self._printed = dict(zip(columns, _cut(rows), strict=True))
        self._decoders = dict(zip(columns, rows.decoders, strict=True))

    def __len__(self) -> int:
        return self._count

    def tuples(self, columns: Sequence[Column], positions: Sequence[int]) -> list[RowTuple]:
        chosen = None if positions == range(len(self)) else pl.Series(positions, dtype=pl.Int64)
        return self._values.decoded(list(zip(*(self._as_driver(c, chosen) for c in columns), strict=True)), columns)

    def _as_driver(self, column: Column, chosen: pl.Series | None) -> list[Any]:
        printed = self._printed[column]
        return as_driver((printed if chosen is None else printed.gather(chosen)).to_list(), *self._decoders[column])

    def series(self, column: Column) -> pl.Series | None:
        printed = self._printed[column].alias(column.name)
        is_text = self._decoders[column][0] is not None or has_gaps(column)
        if column.kind is Kind.BYTES or not is_text:
            return printed if column.kind is Kind.BYTES and not is_text else None
        try:
            return _parsed(printed.cast(pl.String), column)
        except (pl.exceptions.PolarsError, pa.ArrowInvalid):  # such as a zero date, or a time of more than a day
            return None


def _cut(rows: RawRows) -> Iterator[pl.Series]:
    """Each column's bytes."""
    data = pa.py_buffer(rows.data)
    octets = pl.Series(pa.Array.from_buffers(pa.uint8(), len(data), [None, data]))
    at = pl.Series(pa.Array.from_buffers(pa.int64(), len(rows.starts), [None, pa.py_buffer(rows.starts)]))

    def octet(offset: int) -> pl.Series:
        return octets.gather(at + offset).cast(pl.Int64)

    for _ in rows.decoders:
        first = size = octet(0)
        start = at + 1
        if (is_marked := first >= NULL).any():
            size = first * ~is_marked
            if (is_long := first > NULL).any():  # the packet that ends the rows keeps these within the data
                is_longer = first == THREE_BYTES
                size += (octet(1) + octet(2) * 2**8) * is_long + octet(3) * 2**16 * is_longer
                start += is_long.cast(pl.Int64) * 2 + is_longer
        at = start + size
        yield pl.select(pl.when(first != NULL).then(_slices(data, start, at))).to_series()


def _slices(data: Any, starts: pl.Series, ends: pl.Series) -> pl.Series:
    """With no copy: as every other value of an array that also has what lies between them."""
    if starts.is_empty():
        return pl.Series(dtype=pl.Binary)
    offsets = pl.select(pl.concat_arr(starts, ends.alias("end")).explode()).to_series().rechunk().to_arrow()
    both = pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, [None, offsets.buffers()[1], data])
    return pl.Series(both).gather_every(2)


def _parsed(texts: pl.Series, column: Column) -> pl.Series | None:
    dtype = dtype_of(column)
    match column.kind:
        case Kind.DATE | Kind.DATETIME:
            moments = from_iso(texts, pa.date32() if column.kind is Kind.DATE else pa.timestamp("us"))
            is_held = moments.null_count() == len(moments) or has_python_years(moments)
            return moments.cast(dtype) if is_held else None
        case Kind.TIME:
            return texts.str.to_time("%H:%M:%S%.f", cache=False)
        case Kind.FLOAT:
            return texts.cast(pl.Float64).cast(dtype)
        case Kind.DECIMAL if dtype == pl.String:  # ZEROFILL would show
            return None if "zerofill" in column.declared else texts
    return texts.cast(dtype)
