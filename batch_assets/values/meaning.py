"""What a value means in a column, as a text: two values are the same if their texts are.

`verify` compares by these. So nothing here may use the conversions that wrote the values, or their faults would hide.
"""

import json
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, TypeAlias
from uuid import UUID

from batch_assets.values.codec import split
from batch_assets.values.columns import Column, Kind
from batch_assets.values.spelling import Spelling
from batch_assets.values.totals import EXACT

Printer: TypeAlias = Callable[[Sequence[str]], Sequence[str]]
"""Gives texts as the database prints the values that they stand for."""
UNREADABLE = (ValueError, TypeError, ArithmeticError, AttributeError)


@dataclass(frozen=True)
class Meaning:
    column: Column
    source: Column | None = None
    """The column that the values come from, where one is known."""
    spelling: Spelling = Spelling()  # noqa: RUF009 (frozen)

    def of(self, values: Sequence[Any], printer: Printer | None = None) -> Sequence[str | None]:
        """NULL is None. A value that the column cannot hold is spelled out, and so differs from all that it can."""
        kind, types = self.column.kind, set(map(type, values)) - {type(None)}
        if kind is Kind.TEXT and types <= {str} and not self._is_padded:
            return values
        if kind in (Kind.INTEGER, Kind.DECIMAL) and types == {int}:
            return [None if value is None else str(value) for value in values]
        meanings = list(map(self._of_one, values))
        if printer and kind in (Kind.OTHER, Kind.ARRAY) and not self._is_json:
            distinct = [text for text in dict.fromkeys(meanings) if text is not None]
            return list(map(dict(zip(distinct, printer(distinct), strict=True)).get, meanings))  # type: ignore[arg-type]
        return meanings

    @property
    def _is_padded(self) -> bool:
        return self.column.base in ("bpchar", "char") and self.column.enforced

    @property
    def _is_json(self) -> bool:
        return self.column.base in ("json", "jsonb") and self.column.enforced

    def _of_one(self, value: Any) -> str | None:
        kind = self.column.kind
        is_blank = isinstance(value, str) and self.spelling.typed_by_people and not value.strip()
        if value is None or (is_blank and kind not in (Kind.TEXT, Kind.ANY)):
            return None
        try:
            return READERS[kind](self, value)
        except UNREADABLE:
            return spelled(value)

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
        return repr(struct.unpack("f", struct.pack("f", number))[0] if self.column.bits == 32 else number)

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
        if moment.tzinfo:
            moment = moment.astimezone(UTC).replace(tzinfo=None)
        is_day = self.column.kind is Kind.DATE and moment.time() == time()
        return str(moment.date() if is_day else moment) + "+00:00" * self.column.zoned

    def clock(self, value: Any) -> str:
        if isinstance(value, timedelta):
            return str(value) if value.days else str((datetime.min + value).time())
        clock = self.spelling.clock(value) if isinstance(value, str) else value
        return str(clock if self.column.zoned or clock.utcoffset() else clock.replace(tzinfo=None))

    def other(self, value: Any) -> str:
        if self._is_json:
            return _json(json.loads(spelled(value), parse_float=Decimal, parse_int=Decimal))
        if isinstance(value, timedelta):
            return f"{value.days} days {value.seconds} seconds {value.microseconds} microseconds"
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
    return Meaning(Column("", kind, base="json")).of([expected, found])


def spelled(value: Any) -> str:
    if isinstance(value, bytes | bytearray | memoryview):
        return f"0x{value.hex()}"
    if isinstance(value, dict | list | bool):
        return json.dumps(split(value)[0], ensure_ascii=False)
    return format(value, "f") if isinstance(value, Decimal) else str(value)


def _plain(number: Decimal) -> str:
    if not number.is_finite():
        return str(number)
    return format((number if number else Decimal(0)).normalize(EXACT), "f")


def _json(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_json(name)}: {_json(value[name])}" for name in sorted(value)) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_json, value)) + "]"
    return _plain(value) if isinstance(value, Decimal) else json.dumps(value, ensure_ascii=False)
