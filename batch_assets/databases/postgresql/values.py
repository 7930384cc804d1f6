"""Values on PostgreSQL."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime, time, timedelta
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import sqlalchemy as sa
from psycopg.adapt import Transformer
from psycopg.pq import Format

from batch_assets.databases.postgresql.containers import fit_containers
from batch_assets.databases.postgresql.read_back import read_back, says_the_same
from batch_assets.databases.sql import Expression
from batch_assets.databases.values import Misfits, Values
from batch_assets.values import fitting, json_text
from batch_assets.values.columns import Column, Form, Kind
from batch_assets.values.money import MoneyFormat
from batch_assets.values.pairs import LISTED, is_listed
from batch_assets.values.spelling import Spelling
from batch_assets.values.totals import EXACT

# The server keeps all that a text says for these types, or refuses it. Any other is read back and compared.
FAITHFUL = re.compile(r"(.*\.)?(json|xml|inet|macaddr8?|pg_lsn|citext)")
FINER_THAN_MICROSECONDS = re.compile(
    r"\.\d{6}\d*[1-9]|\.\d{3}\d*[1-9]\d*\s*(ms|mil?li)|\.\d*[1-9]\d*\s*(us|micro)", re.I
)
YEARS = re.compile(r"(\d*\.\d+)\s*y", re.I)


class PostgreSQLValues(Values):
    naming = (
        '^null value in column "{}" ',
        r'^new row for relation "(.+)" violates check constraint "\1_{}_check\d*"',
        r'^insert or update on .*\. Key \("?{}"?[,)]',
    )

    def selected(self, expression: Expression, column: Column) -> Expression:
        if column.base == "inet":  # a cast would add a mask
            return sa.func.abbrev(expression)
        return sa.cast(expression, sa.Text) if column.kind in (Kind.OTHER, Kind.ARRAY) else expression

    def decoder(self, column: Column) -> Callable[[Any], Any] | None:
        element = column.element
        if not (element and is_listed(column)):
            return super().decoder(column)
        oid = self.db.driver.adapters.types[element.base].array_oid
        load = Transformer(self.db.driver).get_loader(oid, Format.TEXT).load
        # A list cannot say that an array starts at another index than 1.
        return lambda text: text if text.startswith("[") else load(text.encode())

    def width(self, expression: Expression, column: Column) -> Expression | None:
        if column.kind in (Kind.OTHER, Kind.ARRAY):
            return sa.func.octet_length(sa.cast(expression, sa.Text))
        wide = column.kind in (Kind.TEXT, Kind.BYTES) and (column.length is None or column.length > 64)
        return sa.func.octet_length(expression) if wide else None

    def fit(self, value: Any, column: Column, spelling: Spelling) -> Any:
        if value is None or (isinstance(value, str) and spelling.is_blank(value) and column.kind is not Kind.TEXT):
            return None
        if column.money:
            return _money(value, column, column.money, spelling)
        if column.form is Form.BITS:
            return _bits(value, column)
        if column.form is Form.INTERVAL:
            value = _interval(value, column)
        if column.kind is Kind.OTHER and isinstance(value, bytes):
            raise fitting.wrong(value, column)
        value = super().fit(value, column, spelling)
        if isinstance(value, str):
            _check_text(value, column)
        elif isinstance(value, datetime) and column.zone and value.tzinfo is None:
            _check_local_time(value, column.zone)
        return value

    def fit_column(self, values: list[Any], found: Column | None, column: Column, spelling: Spelling) -> Misfits:
        if column.parts:
            values[:] = [None if isinstance(each, str) and spelling.is_blank(each) else each for each in values]
            return fit_containers(self, values, found, column)
        misfits = super().fit_column(values, found, column, spelling)
        if column.form is Form.INTERVAL and column.underlying != column.base:
            whole = self._read_back(values, column.base)
            misfits |= self._misread(values, column, lambda text, printed: printed == whole[text][0])
        elif column.kind is Kind.OTHER and not _is_checked_here(column):
            misfits |= self._misread(values, column, lambda text, printed: says_the_same(text, printed, column.base))
        return misfits

    def already_fit(self, values: Sequence[Any], found: Column | None, column: Column, spelling: Spelling) -> bool:
        if column.kind not in (Kind.OTHER, Kind.ARRAY):
            return super().already_fit(values, found, column, spelling)
        types = set(map(type, values)) - {fitting.NONE}
        return not types or (types == {str} and not spelling.typed_by_people and takes_text(found, column))

    def may_refuse(self, column: Column) -> bool:
        is_narrow = self.db.driver.info.parameter_status("server_encoding") != "UTF8"
        return column.kind in (Kind.OTHER, Kind.ARRAY) or column.is_domain or (column.kind is Kind.TEXT and is_narrow)

    def refused(self, values: Sequence[Any], column: Column) -> set[int]:
        if not self.may_refuse(column):
            return set()
        texts = [each if each is None else f"\\x{each.hex()}" if type(each) is bytes else str(each) for each in values]
        return set(self._misread(texts, column, lambda text, printed: True))

    def _read_back(self, texts: Sequence[str | None], type: str) -> dict[str, tuple[str, bool]]:
        distinct = [text for text in dict.fromkeys(texts) if text is not None]
        return dict(zip(distinct, read_back(self.db, distinct, type) if distinct else (), strict=True))

    def _misread(self, texts: Sequence[str | None], column: Column, is_same: Callable[[str, str], bool]) -> Misfits:
        reasons = {
            text: f"does not fit {column.declared}: {printed}"
            if is_refused
            else f"would be stored as {printed[:80]!r} in {column.declared}"
            for text, (printed, is_refused) in self._read_back(texts, column.declared).items()
            if is_refused or not is_same(text, printed)
        }
        return {index: reasons[text] for index, text in enumerate(texts) if text in reasons}


def takes_text(found: Column | None, column: Column) -> bool:
    """Whether the server keeps all that a text says for this column, or refuses it."""
    if found is not None and found.kind is not Kind.TEXT and found.form is not column.form and column.parts:
        return False
    if column.parts:
        origins = found.parts if found and found.parts else [None] * len(column.parts)
        return len(origins) == len(column.parts) and all(
            (origin is None or origin.type == part.type) and takes_text(origin, part)
            for origin, part in zip(origins, column.parts, strict=True)
        )
    if column.kind is not Kind.OTHER:
        return column.kind in LISTED and column.kind is not Kind.FLOAT and (column.length, column.scale) == (None, None)
    if column.base == "jsonb":  # its own text repeats no key
        return found is not None and found.base == "jsonb"
    return column.form in (Form.ENUM, Form.BITS) or bool(FAITHFUL.fullmatch(column.base))


def _is_checked_here(column: Column) -> bool:
    return bool(column.form) or column.base == "cidr" or takes_text(None, column)


def _check_text(text: str, column: Column) -> None:
    if "\0" in text:
        raise ValueError("has a NUL (0x00), which PostgreSQL cannot store")
    if column.base == "jsonb":
        json_text.check_keys(text)
    if column.base == "cidr" and not re.search(r"[/:]|\..*\..*\.", text):
        raise ValueError("has no mask, so one would be guessed. Write it like 10.0.0.0/8")


def _check_local_time(moment: datetime, name: str) -> None:
    try:
        zone = ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError):
        if "," in name:
            raise ValueError(f"has no offset from UTC, and the zone {name} has no name. Give it an offset") from None
        return  # a fixed offset
    early, late = (moment.replace(tzinfo=zone, fold=fold).utcoffset() or timedelta() for fold in (0, 1))
    if early != late:
        what = "does not exist" if early < late else "happens twice"
        raise ValueError(f"{what} in {name}, where the clocks change then. Give it an offset from UTC")


def _money(value: Any, column: Column, money: MoneyFormat, spelling: Spelling) -> str:
    if isinstance(value, str):
        try:
            value = spelling.number(value)
        except ValueError:
            if spelling.typed_by_people and money.symbol not in value:
                raise
            value = money.typed(value) if (amount := money.amount(value)) is None else amount
    amount = fitting.fit(value, replace(column, kind=Kind.DECIMAL, scale=money.places), spelling)
    if not amount.is_finite() or not -(2**63) <= amount.scaleb(money.places, EXACT) < 2**63:
        raise ValueError(f"is out of range for {column.declared}")
    return money.text(amount)


def _bits(value: Any, column: Column) -> str:
    """A number goes in as its binary digits."""
    if isinstance(value, int | float | Decimal):
        number = fitting.fit(value, replace(column, kind=Kind.INTEGER, form=None), Spelling())
        value = f"{number:0{1 if column.varying else column.length or 1}b}"
    if not isinstance(value, str):
        raise fitting.wrong(value, column)
    if re.fullmatch("[xX][0-9a-fA-F]+", value):
        value = f"{int(value[1:], 16):0{4 * len(value) - 4}b}"
    if not (found := re.fullmatch("[bB]?([01]*)", value)):
        raise ValueError("is not a string of bits")
    digits = found[1]
    if column.length is not None and (len(digits) > column.length if column.varying else len(digits) != column.length):
        raise ValueError(f"has {len(digits)} bits, which does not fit {column.declared}")
    return digits


def _interval(value: Any, column: Column) -> Any:
    if isinstance(value, timedelta) or (isinstance(value, time) and not value.utcoffset()):
        return value if isinstance(value, timedelta) else value.replace(tzinfo=None)
    if isinstance(value, bool) or not isinstance(value, str | int | float | Decimal):
        raise fitting.wrong(value, column)
    text = value if isinstance(value, str) else f"{Decimal(str(value)):f}"
    if re.fullmatch(r"\s*[-+]?[\d.]+\s*", text):  # a bare number counts the column's last field
        text = f"{text} {re.findall('[a-z]+', column.underlying.replace('interval', 'second'))[-1]}"
    if FINER_THAN_MICROSECONDS.search(text) or any(Decimal(years) * 12 % 1 for years in YEARS.findall(text)):
        raise fitting.rounded(column)
    return text
