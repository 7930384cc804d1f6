"""Makes values fit a column exactly. What a database would cut, round or misread is refused instead."""

import json
import math
import re
import struct
from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from itertools import repeat
from operator import attrgetter
from typing import Any
from uuid import UUID

from batch_assets.values.codec import split
from batch_assets.values.columns import Column, Kind
from batch_assets.values.spelling import Spelling
from batch_assets.values.totals import EXACT

NONE = type(None)
# PostgreSQL has dates and times that Python lacks. They travel as its text.
BEYOND_PYTHON = re.compile(r"-?infinity|\d{4,}-\d\d-\d\d.* BC|\d{5,}-\d\d-\d\d.*|24:00:00.*")
MOST_DIGITS = 131_072


def fit(value: Any, column: Column, spelling: Spelling) -> Any:
    """The value as the Python type of the column's kind. ValueError says, after the value, why it does not fit."""
    if isinstance(value, str):
        if spelling.typed_by_people and column.kind not in (Kind.TEXT, Kind.ANY) and not value.strip():
            return None
        if not value.isascii() and re.search("[\ud800-\udfff]", value):
            raise ValueError("is not valid Unicode")
        if column.kind in (Kind.DATE, Kind.DATETIME, Kind.TIME) and BEYOND_PYTHON.fullmatch(value):
            return value
    return None if value is None else CONVERTERS[column.kind](value, column, spelling)


def already_fit(values: Sequence[Any], column: Column) -> bool:
    """Whether `fit` would leave all of a column's values alone. Runs no Python code for each value."""
    types = set(map(type, values)) - {NONE}
    if not types:
        return True
    if types != {PYTHON_TYPES.get(column.kind)}:
        return False
    present = filter(None, values)
    match column.kind:
        case Kind.BYTES:
            return column.length is None or (b"" not in values and set(map(len, present)) == {column.length})
        case Kind.TEXT:
            return column.length is None or max(map(len, present), default=0) <= column.length
        case Kind.INTEGER:
            return _holds(column, min(present, default=0)) and _holds(column, max(filter(None, values), default=0))
        case Kind.FLOAT if column.bits == 32 or column.scale is not None:
            return not any(values)
        case Kind.FLOAT:
            return not any(map(math.isnan, present))
        case Kind.DECIMAL:
            if column.scale is None:
                return all(map(Decimal.is_finite, present))
            return all(map(Decimal.same_quantum, present, repeat(Decimal(1).scaleb(-column.scale))))
        case Kind.DATETIME | Kind.TIME:
            zones = set(map(type, map(attrgetter("tzinfo"), present)))
            if (NONE in zones) if column.zoned else (zones != {NONE}):
                return False
            return column.scale in (None, 6) or not any(map(attrgetter("microsecond"), filter(None, values)))
    return True


def cannot_change(found: Column, column: Column) -> bool:
    """Whether a database either stores each value of one type exactly in the other, or refuses it."""
    if found.declared == column.declared or found.kind is column.kind is Kind.INTEGER:
        return True
    if found.kind is column.kind is Kind.TEXT:
        return column.length is None
    if found.kind is column.kind is Kind.DECIMAL:
        return column.scale is None or (found.scale is not None and found.scale <= column.scale)
    return found.kind is Kind.INTEGER and column.kind is Kind.DECIMAL and (column.scale or 0) >= 0


def shortest_float32(value: float) -> float:
    """A four-byte float as it prints: 0.1 rather than 0.10000000149011612."""
    if math.isfinite(value):
        packed = struct.pack("f", value)
        for digits in (6, 7, 8, 9):
            short = float(f"{struct.unpack('f', packed)[0]:.{digits}g}")
            if abs(short) <= 3.4028235e38 and struct.pack("f", short) == packed:
                return short
    return value


def _wrong(value: Any, column: Column) -> ValueError:
    return ValueError(f"is a Python {type(value).__name__}, which does not fit {column.declared}")


def _rounded(column: Column) -> ValueError:
    return ValueError(f"would be rounded to fit {column.declared}. Round it in the processor, or widen the column")


def _holds(column: Column, number: int) -> bool:
    return column.bits is None or -(1 << column.bits - 1) <= number < 1 << column.bits - 1


def _number(value: Any, column: Column, spelling: Spelling) -> Decimal:
    if isinstance(value, str):
        number = spelling.number(value)
    elif isinstance(value, float):
        number = Decimal(repr(float(value)))
    elif isinstance(value, int | Decimal):
        number = Decimal(value)
    else:
        raise _wrong(value, column)
    if number.is_snan() or abs(number.adjusted()) > MOST_DIGITS:
        raise ValueError(f"is out of range for {column.declared}")
    return number


def _integer(value: Any, column: Column, spelling: Spelling) -> int:
    if isinstance(value, str):
        whole = spelling.integer(value)
    else:
        number = _number(value, column, spelling)
        if not number.is_finite() or number != number.to_integral_value():
            raise _rounded(column)
        whole = int(value)
    if not _holds(column, whole):
        raise ValueError(f"is out of range for {column.declared}")
    return whole


def _decimal(value: Any, column: Column, spelling: Spelling) -> Decimal:
    number = _number(value, column, spelling)
    if column.scale is not None and number.is_finite():
        scaled = number.scaleb(column.scale, EXACT)
        if scaled != scaled.to_integral_value():
            raise _rounded(column)
    return number


def _float(value: Any, column: Column, spelling: Spelling) -> float:
    number = _decimal(value, column, spelling)
    result = float(number)
    if not number.is_finite():
        return result
    if column.bits == 32 and abs(result) > 3.4028235e38:
        raise ValueError(f"is out of range for {column.declared}")
    stored = struct.unpack("f", struct.pack("f", result))[0] if column.bits == 32 else result
    printed = shortest_float32(stored) if column.bits == 32 else stored
    # Other programs print a double with 17 digits, and mean the same value.
    if number not in (Decimal(repr(printed)), Decimal(repr(stored)), Decimal(stored), Decimal(f"{stored:.17g}")):
        raise _rounded(column)
    return float(stored)


def _boolean(value: Any, column: Column, spelling: Spelling) -> bool:
    if isinstance(value, str):
        return spelling.truth(value)
    if value not in (0, 1):
        raise ValueError("is neither true nor false")
    return bool(value)


def _text(value: Any, column: Column, spelling: Spelling) -> str:
    if isinstance(value, str):
        text = str.__str__(value)
    elif isinstance(value, bool):
        text = str(value).lower()
    elif isinstance(value, Decimal):
        text = format(value, "f")
    elif isinstance(value, dict | list):
        text = json.dumps(split(value)[0], ensure_ascii=False)
    elif isinstance(value, int | float | date | time | timedelta | UUID):
        text = str(value)
    else:
        raise _wrong(value, column)
    # Databases refuse text that is too long, unless all that is too much is white space. That they cut in silence.
    excess = text[column.length :] if column.length is not None else ""
    if excess.isspace() and column.base not in ("bpchar", "char"):
        raise ValueError(f"is too long for {column.declared}, by the spaces at its end")
    return text


def _bytes(value: Any, column: Column, spelling: Spelling) -> bytes:
    if not isinstance(value, bytes | bytearray | memoryview | UUID):
        raise _wrong(value, column)
    data = value.bytes if isinstance(value, UUID) else bytes(value)
    if column.length is not None and len(data) < column.length:
        raise ValueError(f"would be padded with zeros to fit {column.declared}")
    return data


def _uuid(value: Any, column: Column, spelling: Spelling) -> UUID:
    try:
        return UUID(bytes=value) if isinstance(value, bytes) else UUID(str(value).strip())
    except ValueError:
        raise ValueError("is not a UUID") from None


def _moment(value: Any, column: Column, spelling: Spelling) -> datetime:
    if isinstance(value, str):
        return spelling.moment(value)
    if isinstance(value, datetime):
        return value
    if isinstance(value, date):
        return datetime.combine(value, time())
    raise _wrong(value, column)


def _date(value: Any, column: Column, spelling: Spelling) -> date:
    moment = _moment(value, column, spelling)
    if moment.time() != time():
        raise ValueError(f"has a time of day, which {column.declared} would drop")
    return moment.date()


def _check_clock(value: datetime | time, column: Column) -> None:
    if column.scale is not None and value.microsecond % 10 ** (6 - column.scale):
        raise _rounded(column)
    if value.utcoffset() and not column.zoned:
        raise ValueError(f"has an offset from UTC, which {column.declared} would drop. Convert it in the processor")


def _datetime(value: Any, column: Column, spelling: Spelling) -> datetime:
    moment = _moment(value, column, spelling)
    _check_clock(moment, column)
    return moment if column.zoned else moment.replace(tzinfo=None)


def _time(value: Any, column: Column, spelling: Spelling) -> time:
    if isinstance(value, str):
        value = spelling.clock(value)
    elif isinstance(value, timedelta) and value.days == 0:
        value = (datetime.min.replace(tzinfo=UTC) + value).time()
    if not isinstance(value, time):
        raise _wrong(value, column)
    _check_clock(value, column)
    return value if column.zoned else value.replace(tzinfo=None)


def _array(value: Any, column: Column, spelling: Spelling) -> list[Any] | str:
    if isinstance(value, str):
        return value
    if not isinstance(value, list | tuple) or column.element is None:
        raise _wrong(value, column)
    element = column.element
    return [fit(each, column if isinstance(each, list | tuple) else element, Spelling()) for each in value]


def _other(value: Any, column: Column, spelling: Spelling) -> Any:
    if isinstance(value, timedelta):
        return f"{value.days} days {value.seconds}.{value.microseconds:06} seconds"
    if isinstance(value, bytes):
        return value
    return _text(value if isinstance(value, dict | list | bool) else str(value), column, spelling)


CONVERTERS: dict[Kind, Callable[[Any, Column, Spelling], Any]] = {
    Kind.INTEGER: _integer,
    Kind.DECIMAL: _decimal,
    Kind.FLOAT: _float,
    Kind.BOOLEAN: _boolean,
    Kind.TEXT: _text,
    Kind.BYTES: _bytes,
    Kind.UUID: _uuid,
    Kind.DATE: _date,
    Kind.TIME: _time,
    Kind.DATETIME: _datetime,
    Kind.ARRAY: _array,
    Kind.OTHER: _other,
    Kind.ANY: lambda value, column, spelling: value,
}
PYTHON_TYPES: dict[Kind, type] = {
    Kind.INTEGER: int,
    Kind.DECIMAL: Decimal,
    Kind.FLOAT: float,
    Kind.BOOLEAN: bool,
    Kind.TEXT: str,
    Kind.BYTES: bytes,
    Kind.UUID: UUID,
    Kind.DATE: date,
    Kind.TIME: time,
    Kind.DATETIME: datetime,
    Kind.OTHER: str,
}
