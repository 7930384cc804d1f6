"""What the type that a value comes from adds to its meaning."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, NamedTuple
from uuid import UUID

from batch_assets.values.columns import NUMBERS, Column, Form, Kind
from batch_assets.values.iso import iso_datetime, iso_time
from batch_assets.values.meaning.containers import Container, taken_apart
from batch_assets.values.meaning.moments import Moment
from batch_assets.values.meaning.texts import UNREADABLE, amount, four_bytes, parsed_json
from batch_assets.values.spelling import Spelling

PARSERS: dict[Kind, Callable[[str], Any]] = {
    Kind.INTEGER: int,
    Kind.DECIMAL: Decimal,
    Kind.FLOAT: float,
    Kind.BOOLEAN: {"t": True, "f": False}.__getitem__,
    Kind.BYTES: lambda text: bytes.fromhex(text.split("\\x")[1]),
    Kind.UUID: UUID,
    Kind.DATE: date.fromisoformat,
    Kind.TIME: iso_time,
    Kind.DATETIME: iso_datetime,
}
LISTED = (*NUMBERS, Kind.TEXT, Kind.UUID)


class Provenance(NamedTuple):
    """The column that some values come from."""

    column: Column
    in_frame: bool = False
    """Then some types have come as their text."""

    @property
    def texts_are_plain(self) -> bool:
        """Whether each of its texts means just itself in a text column."""
        return self.column.base != "bpchar" and self.column.kind not in (Kind.ARRAY, Kind.TIME, Kind.DATETIME)

    def explained(self, value: Any, target: Column) -> Any:
        """A value that means on its own what this one means in its column."""
        source = self.column
        if not source.enforced:
            return value
        if isinstance(value, str):
            return self._of_text(value, target)
        if isinstance(value, datetime) and source.zoned and value.tzinfo:
            is_chosen = getattr(value.tzinfo, "key", source.zone) != source.zone
            return value if is_chosen else Moment.of(value, Spelling()).in_utc().value()
        if isinstance(value, float) and source.bits == 32 and value.is_integer() and target.kind is Kind.INTEGER:
            return four_bytes(value)
        is_text = target.kind in (Kind.TEXT, Kind.ANY) or not target.enforced
        return _hours(value) if isinstance(value, timedelta) and source.kind is Kind.TIME and is_text else value

    def _of_text(self, text: str, target: Column) -> Any:
        source, is_text = self.column, target.kind in (Kind.TEXT, Kind.ANY)
        if source.money and not is_text and source.money.amount(text) is not None:
            return amount(text, source.money)
        if source.form is Form.BITS and (target.kind in NUMBERS or target.money) and re.fullmatch("[01]+", text):
            return int(text, 2)
        if source.base == "bpchar" and target.enforced and not (is_text and len(text) <= (target.length or len(text))):
            return text.rstrip(" ")
        if source.kind is Kind.DATETIME and source.zoned and re.match(r"\d{5}|.* BC$", text):
            return Moment.of(text, Spelling()).in_utc().value()
        if source.element and source.kind is Kind.ARRAY and target.kind is not Kind.ARRAY:
            stands_for_list = self.in_frame and source.element.kind in LISTED and not source.element.is_domain
            with suppress(*UNREADABLE):
                if (stands_for_list or target.form is Form.JSON) and (array := taken_apart(text, source)).before == "{":
                    return _listed(array, source.element, target)
        if self.in_frame and source.kind in (Kind.DECIMAL, Kind.UUID, Kind.TIME):
            value = parsed(text, source)
            is_own = str(value).startswith(text) or (isinstance(value, Decimal) and f"{value:f}" == text)
            return value if is_own or (isinstance(value, time) and value.tzinfo) else text
        return text


def parsed(text: str, column: Column) -> Any:
    """From the database's text, where Python has the value."""
    try:
        return PARSERS[column.kind](text)
    except UNREADABLE:
        return text


def _hours(span: timedelta) -> str:
    size = abs(span)
    clock = (datetime.min + size % timedelta(days=1)).time()
    return f"{'-' if span != size else ''}{24 * size.days + clock.hour:02}{clock.isoformat()[2:]}"


def _listed(item: Any, element: Column, target: Column) -> Any:
    if isinstance(item, Container):
        return [_listed(each, element, target) for each in item.items]
    if item is None:
        return None
    if element.form is Form.JSON:
        return parsed_json(item.text)
    value = parsed(item.text, element)
    return Provenance(element).explained(value, target) if element.zoned or element.money else value
