"""What follows from a pair of types: that of the column which a value comes from, and that which it goes to.

A processor may have put another value under the column's name. So each reading leaves alone what the source could
not have given.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import partial
from typing import Any, TypeAlias

from batch_assets.values import far_dates, json_text, literals
from batch_assets.values.columns import NUMBERS, Column, Form, Kind
from batch_assets.values.fitting import fit, nearest_float32, shortest_float32
from batch_assets.values.spelling import Spelling

Reading: TypeAlias = Callable[[Any], Any]

DAYS = (Kind.DATE, Kind.DATETIME)
LISTED = (*NUMBERS, Kind.TEXT, Kind.UUID)
RANGES = (Form.RANGE, Form.MULTIRANGE)
# Within each of these groups some values convert. Between them none does.
RELATED = (NUMBERS, DAYS, (Kind.TIME,), (Kind.BYTES, Kind.UUID), (Kind.ARRAY,))
GEOMETRIC = ("point", "line", "lseg", "box", "path", "polygon", "circle", "tid")
_ENDLESS = re.compile("-?infinity")
_BRACKETED = re.compile(r"[\[({](?!.*, ).*,.*[\])}]")
_JSON_PAIR = re.compile(r"\[[^,]+,[^,]+\]")
_SPAN = re.compile(r"(?:(-?\d+) days? ?)?(?:([-+]?)(\d+):(\d\d):(\d\d(?:\.\d{1,6})?))?")
_OWN_TEXT = {
    Kind.UUID: re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"),
    Kind.DECIMAL: re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?|NaN|-?Infinity"),
    Kind.TIME: re.compile(r"([01]\d|2[0-3]):\d\d:\d\d(\.\d+)?[-+][\d:]+"),
}


def cannot_change(found: Column, column: Column) -> bool:
    """Whether a database's own cast either keeps each value of one type in the other, or refuses it."""
    if found.type == column.type:
        return True
    if found.form is not None or column.form is not None or reading(found, column):
        return False
    if found.kind is column.kind is Kind.TEXT:
        return column.length is None
    if found.kind is column.kind is Kind.DECIMAL:
        return column.scale is None or (found.scale is not None and found.scale <= column.scale)
    return found.kind is Kind.INTEGER and column.kind in (Kind.INTEGER, Kind.DECIMAL) and (column.scale or 0) >= 0


def is_listed(column: Column) -> bool:
    """Whether its values reach a row function as lists. An array of a domain comes as text."""
    element = column.element
    return column.kind is Kind.ARRAY and element is not None and element.kind in LISTED and not element.is_domain


def is_hopeless(found: Column, column: Column) -> bool:
    """Whether no value of one type is a value of the other."""
    if not (found.enforced and column.enforced) or found.kind is Kind.ANY:
        return False
    if column.kind is Kind.BYTES:
        return found.kind not in (Kind.BYTES, Kind.UUID)
    if column.kind is Kind.TEXT or column.form is Form.ENUM:
        return found.kind is Kind.BYTES
    if found.kind is Kind.TEXT or found.form is Form.ENUM:
        return False
    if _is_opaque(found) or _is_opaque(column):
        return False
    # The texts of these look alike, so the database would take the point (1,2) for an empty range.
    if found.form in RANGES or column.form in RANGES:
        return found.form is not column.form
    if column.money and (found.base in GEOMETRIC or found.fields):
        return True
    if column.kind is Kind.ARRAY:
        return found.kind is not Kind.ARRAY
    return Kind.OTHER not in (found.kind, column.kind) and not any({found.kind, column.kind} <= {*g} for g in RELATED)


def _is_opaque(column: Column) -> bool:
    """Such a type may hold any text, as `name` and `citext` do."""
    return column.kind is Kind.OTHER and column.form is None and column.base not in GEOMETRIC


def reading(found: Column, column: Column) -> Reading | None:
    """Turns a value into one that says what it means, where the target would take it for something else."""
    if not found.enforced:
        return None
    if (own := _deceptive_text(found)) and is_hopeless(found, column):
        return _of(str, partial(_unless_own, own=own, found=found, column=column))
    as_text = column.kind in (Kind.TEXT, Kind.ANY)
    if found.money and not as_text:
        money = found.money
        return _of(str, lambda text: text if (amount := money.amount(text)) is None else amount)
    if found.form is Form.BITS and found.kind is Kind.INTEGER and column.form is Form.BITS:
        if column.kind is Kind.OTHER and column.varying:
            width = min(filter(None, (found.length, column.length)), default=1)
            return _of(int, lambda number: f"{number:0{width}b}")
    elif found.form is Form.BITS and found.kind is Kind.OTHER and (column.kind in NUMBERS or column.money):
        return _of(str, lambda text: int(text, 2) if re.fullmatch("[01]+", text) else text)
    if found.form is Form.INTERVAL and column.kind is Kind.TIME and column.enforced:
        return _of(str, _span)
    if found.kind is Kind.TIME and not found.zoned and (as_text or not column.enforced):
        return _of(timedelta, clock_text)
    if found.kind is Kind.DATETIME and found.zoned and not (column.zoned and column.kind is Kind.DATETIME):
        return partial(_in_utc, found=found, always=column.kind in DAYS and column.enforced)
    if found.kind is Kind.FLOAT and found.bits == 32 and column.kind is Kind.INTEGER:
        return _of(float, _whole_float32)
    if found.base == "bpchar" and column.base != "bpchar" and column.enforced:
        return _of(str, partial(_without_needless_padding, column=column))
    if found.element and found.kind is Kind.ARRAY and column.form is Form.JSON:
        return partial(_as_json, element=found.element)
    return None


def frame_reading(found: Column, column: Column) -> Reading | None:
    """A DataFrame holds some types as text. This gives the value that a row function would have got."""
    is_spelled_alike = column.kind is Kind.TEXT and found.kind in (Kind.UUID, Kind.DECIMAL)
    if not found.enforced or (found.kind is column.kind and column.enforced) or is_spelled_alike:
        return None
    if found.element and is_listed(found):
        return _of(str, partial(_listed, element=found.element))
    if pattern := _OWN_TEXT.get(found.kind):
        return _of(str, lambda text: part_value(text, found) if pattern.fullmatch(text) else text)
    return None


def part_value(text: str, found: Column) -> Any:
    """One part of an array, range or record, from the database's text to the value that it would be on its own."""
    with suppress(ValueError):
        if found.kind is Kind.BYTES and text.startswith("\\x"):
            return bytes.fromhex(text[2:])
        if found.kind is Kind.FLOAT:
            return float(text)
        if found.kind not in (Kind.TEXT, Kind.OTHER, Kind.ARRAY):
            return fit(text, found, Spelling())
    return text


def _of(python_type: type, read: Reading) -> Reading:
    return lambda value: read(value) if type(value) is python_type else value


def _deceptive_text(found: Column) -> re.Pattern[str] | None:
    """How a type prints values that an unrelated type would take for its own."""
    if found.kind in DAYS:
        return _ENDLESS
    if found.form is Form.JSON:
        return _JSON_PAIR
    return _BRACKETED if found.form in RANGES or found.fields or found.base in GEOMETRIC else None


def _unless_own(text: str, own: re.Pattern[str], found: Column, column: Column) -> str:
    if own.fullmatch(text):
        raise ValueError(f"is a value of {found.declared}, and would mean something else in {column.declared}")
    return text


def _span(text: str) -> timedelta | str:
    if not text or not (found := _SPAN.fullmatch(text)):
        return text
    days, sign, hours, minutes, seconds = found.groups("0")
    clock = timedelta(hours=int(hours), minutes=int(minutes), microseconds=int(Decimal(seconds).scaleb(6)))
    return timedelta(int(days)) + (-clock if sign == "-" else clock)


def clock_text(span: timedelta) -> str:
    """MariaDB's TIME may be negative, or a day and more."""
    hours, rest = divmod(abs(span), timedelta(hours=1))
    return f"{'-' * (span.days < 0)}{hours:02}{str(rest)[1:]}"


def _in_utc(value: Any, found: Column, always: bool) -> Any:
    """The offset that the session gave it is no part of the value. Text keeps one that the processor chose."""
    if isinstance(value, datetime) and value.tzinfo:
        is_chosen = getattr(value.tzinfo, "key", found.zone) != found.zone
        return value if is_chosen and not always else far_dates.in_utc(value)
    if isinstance(value, str) and (far := far_dates.twin(value)) and far[0].tzinfo:
        return far_dates.moved(far[0].astimezone(UTC), far[1])
    return value


def _whole_float32(value: float) -> float:
    """123456792 prints as 1.2345679e8."""
    is_whole = value.is_integer() and abs(value) < 1e38
    return nearest_float32(value) if is_whole and shortest_float32(value) == value else value


def _without_needless_padding(text: str, column: Column) -> str:
    is_kept = column.kind in (Kind.TEXT, Kind.ANY) and len(text) <= (column.length or len(text))
    return text if is_kept else text.rstrip(" ")


def _listed(text: str, element: Column) -> Any:
    def values(items: Any) -> Any:
        if isinstance(items, list):
            return list(map(values, items))
        return None if items is None else part_value(items, element)

    with suppress(ValueError):
        if not (array := literals.parse_array(text, element.delimiter)).bounds:
            return values(array.items)
    return text


def _as_json(value: Any, element: Column) -> Any:
    def text(items: Any) -> str:
        if isinstance(items, list):
            return "[" + ", ".join(map(text, items)) + "]"
        if items is not None and element.form is Form.JSON:
            return str(items)
        if items is not None and element.money:
            return json_text.dumps(element.money.amount(items))
        return json_text.dumps(_in_utc(items, element, True) if element.zoned else items)

    listed = _listed(value, element) if isinstance(value, str) else None
    return text(listed) if isinstance(listed, list) else value
