"""What a value means in a column, as a text: two values are the same if their texts are.

`verify` compares by these. So nothing here may use the conversions that wrote the values, or their faults would hide.
"""

import json
import re
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, TypeAlias
from uuid import UUID
from zoneinfo import ZoneInfo

from batch_assets.values.codec import split
from batch_assets.values.columns import NUMBERS, Column, Form, Kind
from batch_assets.values.money import MoneyFormat
from batch_assets.values.spelling import Spelling
from batch_assets.values.totals import EXACT

Printer: TypeAlias = Callable[[Sequence[str]], Sequence[str]]
"""Gives texts as the database prints the values that they stand for."""
UNREADABLE = (ValueError, TypeError, ArithmeticError, AttributeError, LookupError)
SPAN = re.compile(r"(?:(-?\d+) days? ?)?(?:([-+]?)(\d+):(\d\d):([\d.]+))?")


@dataclass(frozen=True)
class Meaning:
    column: Column
    source: Column | None = None
    """The column that the values come from, where one is known."""
    spelling: Spelling = Spelling()  # noqa: RUF009 (frozen)

    def of(self, values: Sequence[Any], printer: Printer | None = None) -> Sequence[str | None]:
        """NULL is None. A value that the column cannot hold is spelled out, and so differs from all that it can."""
        kind, types = self.column.kind, set(map(type, values)) - {type(None)}
        if kind is Kind.TEXT and types <= {str} and not self._is_padded and not self._comes_padded:
            return values
        if kind in (Kind.INTEGER, Kind.DECIMAL) and types == {int}:
            return [None if value is None else str(value) for value in values]
        meanings = list(map(self._of_one, values))
        if printer and kind in (Kind.OTHER, Kind.ARRAY) and self.column.form not in (Form.JSON, Form.MONEY, Form.BITS):
            distinct = [text for text in dict.fromkeys(meanings) if text is not None]
            printed = dict(zip(distinct, map(self._unpadded_numbers, printer(distinct)), strict=True))
            return [text and printed[text] for text in meanings]
        return meanings

    def _unpadded_numbers(self, text: str) -> str:
        """The parts of an array, range or record are printed with the scale that they happen to have."""
        parts = self.column.parts
        is_numeric = parts and all(part.kind is not Kind.TEXT for part in parts)
        return re.sub(r"(\.\d*[1-9])0+\b|\.0+\b", r"\1", text) if is_numeric else text

    @property
    def _comes_padded(self) -> bool:
        return self.source is not None and self.source.base == "bpchar" and self.column.enforced

    @property
    def _is_padded(self) -> bool:
        return self.column.base in ("bpchar", "char") and self.column.enforced

    def _of_one(self, value: Any) -> str | None:
        kind = self.column.kind
        is_blank = isinstance(value, str) and self.spelling.typed_by_people and not value.strip()
        if value is None or (is_blank and kind not in (Kind.TEXT, Kind.ANY)):
            return None
        try:
            return READERS[kind](self, self._as_in_source(value))
        except UNREADABLE:
            return spelled(value)

    def _as_in_source(self, value: Any) -> Any:
        """With what the source's type adds to its meaning."""
        source, column = self.source, self.column
        if source is None or not source.enforced:
            return value
        is_text = column.kind in (Kind.TEXT, Kind.ANY)
        if isinstance(value, str):
            if source.money and not is_text and source.money.symbol in value:
                return _amount(value, source.money)
            if source.form is Form.BITS and (column.kind in NUMBERS or column.money) and not value.strip("01"):
                return int(value, 2)
            if self._comes_padded and not (is_text and len(value) <= (column.length or len(value))):
                return value.rstrip(" ")
        elif isinstance(value, datetime) and source.zoned and value.tzinfo:
            is_chosen = getattr(value.tzinfo, "key", source.zone) != source.zone
            return value if is_chosen else value.astimezone(UTC)
        elif isinstance(value, float) and source.bits == 32 and column.kind is Kind.INTEGER:
            return _four_bytes(value)
        return value

    def _decimal(self, value: Any) -> Decimal:
        if not isinstance(value, str):
            return Decimal(repr(value) if isinstance(value, float) else value)
        try:
            return self.spelling.number(value)
        except ValueError:
            return Decimal(self.spelling.truth(value))

    def number(self, value: Any) -> str:
        is_whole = isinstance(value, float) and self.column.kind is Kind.INTEGER and value.is_integer()
        return _plain(Decimal(value) if is_whole else self._decimal(value))

    def floating(self, value: Any) -> str:
        number = float(self._decimal(value)) + 0.0
        return repr(_four_bytes(number) if self.column.bits == 32 else number)

    def text(self, value: Any) -> str:
        return spelled(value).rstrip(" ") if self._is_padded else spelled(value)

    def uuid(self, value: Any) -> str:
        return str(UUID(bytes=value) if isinstance(value, bytes) else UUID(str(value).strip()))

    def binary(self, value: Any) -> str:
        return spelled(value.bytes if isinstance(value, UUID) and self.column.enforced else value)

    def moment(self, value: Any) -> str:
        moment = self.spelling.moment(value) if isinstance(value, str) else value
        if not isinstance(moment, datetime):
            moment = datetime.combine(moment, time())
        if moment.tzinfo is None and self.column.zone:
            moment = moment.replace(tzinfo=ZoneInfo(self.column.zone))
        if moment.tzinfo:
            moment = moment.astimezone(UTC).replace(tzinfo=None)
        is_day = self.column.kind is Kind.DATE and moment.time() == time()
        return str(moment.date() if is_day else moment) + "+00:00" * self.column.zoned

    def clock(self, value: Any) -> str:
        if isinstance(value, str) and value and (span := SPAN.fullmatch(value)):
            days, sign, hours, minutes, seconds = span.groups("0")
            clock_part = timedelta(hours=int(hours), minutes=int(minutes), microseconds=int(Decimal(seconds) * 10**6))
            value = timedelta(int(days)) + (-clock_part if sign == "-" else clock_part)
        if isinstance(value, timedelta):
            return str(value) if value.days else str((datetime.min + value).time())
        clock = self.spelling.clock(value) if isinstance(value, str) else value
        return str(clock if self.column.zoned or clock.utcoffset() else clock.replace(tzinfo=None))

    def other(self, value: Any) -> str:
        column = self.column
        if column.form is Form.JSON:
            return _json(json.loads(spelled(value), parse_float=Decimal, parse_int=Decimal))
        if column.money:
            has_symbol = isinstance(value, str) and column.money.symbol in value
            return _plain(_amount(value, column.money) if has_symbol else self._decimal(value))
        if column.form is Form.BITS and not isinstance(value, str):
            width = (
                (self.source and self.source.form is Form.BITS and self.source.length)
                if column.varying
                else column.length
            )
            return f"{int(value):0{width or 1}b}"
        if column.form is Form.INTERVAL and isinstance(value, timedelta):
            sign, span = "-" * (value.days < 0), abs(value)
            return f"{sign}{span.days} days {sign}{span.seconds}.{span.microseconds:06} seconds"
        if column.form is Form.INTERVAL and re.fullmatch(r"\s*[-+]?[\d.]+\s*", spelled(value)):
            return f"{spelled(value)} {re.findall('[a-z]+', 'second' + column.underlying.removeprefix('interval'))[-1]}"
        if column.base == "set":
            return ",".join(sorted(set(spelled(value).split(","))))
        return self.untyped(value) if not self.column.enforced else spelled(value)

    def array(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        element = Meaning(self.column.element or self.column)

        def item(each: Any) -> str:
            if isinstance(each, list | tuple):
                return self.array(each)
            text = element._of_one(each)
            return "NULL" if text is None else '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'

        return "{" + ",".join(map(item, value)) + "}"

    def untyped(self, value: Any) -> str:
        if isinstance(value, Decimal) and self.column.kind is Kind.ANY:
            return str(value)
        return self.number(value) if isinstance(value, int | float | Decimal) else spelled(value)


READERS: dict[Kind, Callable[[Meaning, Any], str]] = {
    Kind.INTEGER: Meaning.number,
    Kind.DECIMAL: Meaning.number,
    Kind.BOOLEAN: Meaning.number,
    Kind.FLOAT: Meaning.floating,
    Kind.TEXT: Meaning.text,
    Kind.BYTES: Meaning.binary,
    Kind.UUID: Meaning.uuid,
    Kind.DATE: Meaning.moment,
    Kind.DATETIME: Meaning.moment,
    Kind.TIME: Meaning.clock,
    Kind.ARRAY: Meaning.array,
    Kind.OTHER: Meaning.other,
    Kind.ANY: Meaning.untyped,
}
# Subclasses come before their bases.
KINDS: list[tuple[Any, Kind]] = [
    (int | float | Decimal, Kind.DECIMAL),
    (datetime, Kind.DATETIME),
    (date, Kind.DATE),
    (time, Kind.TIME),
    (UUID, Kind.UUID),
    (dict | list, Kind.OTHER),
]


def untyped_meanings(expected: Any, found: Any) -> Sequence[str | None]:
    """For a system with no declared types: where one of the two is text, it is read as what the other is."""
    kind = next((kind for value in (expected, found) for types, kind in KINDS if isinstance(value, types)), Kind.TEXT)
    return Meaning(Column("", kind, form=Form.JSON)).of([expected, found])


def spelled(value: Any) -> str:
    if isinstance(value, bytes | bytearray | memoryview):
        return f"0x{value.hex()}"
    if isinstance(value, dict | list | bool):
        return _json(value, ordered=False)
    return format(value, "f") if isinstance(value, Decimal) else str(value)


def _four_bytes(number: float) -> float:
    return float(struct.unpack("f", struct.pack("f", number))[0])


def _amount(text: str, money: MoneyFormat) -> Decimal:
    """Of money with its symbol. Its fraction is what follows the last mark, unless that mark groups thousands."""
    digits = re.findall(r"[0-9]+", text)
    has_fraction = len(digits) > 1 and 0 < len(digits[-1]) <= money.places
    number = Decimal("".join(digits)).scaleb(-len(digits[-1]) * has_fraction, EXACT)
    return number.copy_negate() if re.search("[-(]", text) else number


def _plain(number: Decimal) -> str:
    if not number.is_finite():
        return str(number)
    return format((number if number else Decimal(0)).normalize(EXACT), "f")


def _json(value: Any, *, ordered: bool = True) -> str:
    """`ordered` gives one text for all that mean the same. Otherwise keys and digits stay as they are."""
    if isinstance(value, dict):
        names = sorted(value) if ordered else value
        return "{" + ", ".join(f"{_json(str(name))}: {_json(value[name], ordered=ordered)}" for name in names) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(_json(each, ordered=ordered) for each in value) + "]"
    if isinstance(value, Decimal) and value.is_finite():
        return _plain(value) if ordered else format(value, "f")
    return json.dumps(split(value)[0], ensure_ascii=False)
