"""Values on MariaDB and MySQL."""

import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from itertools import accumulate
from typing import Any
from uuid import UUID

import sqlalchemy as sa

from batch_assets.databases.mariadb import json_numbers, texts
from batch_assets.databases.mariadb.catalog import TEXT_BYTES
from batch_assets.databases.mariadb.client import product
from batch_assets.databases.sql import Expression, bound
from batch_assets.databases.values import Misfits, Values
from batch_assets.values import fitting, json_text
from batch_assets.values.columns import Column, Form, Kind
from batch_assets.values.pairs import clock_text
from batch_assets.values.spelling import Spelling

REREADING = ("enum", "set", "year")
FLAGS = ("tinyint(1)", "bit(1)")
"""BOOLEAN is another name for the first."""
JSON_DEPTH = 100
ZERO_DATE = re.compile(r"0000-\d\d-\d\d|\d{4}-00-\d\d|\d{4}-\d\d-00")


class MariaDBValues(Values):
    naming = (
        "[Cc]olumn '{}' ",
        "for column `.*`\\.`{}` at row",
        "^CONSTRAINT `.*\\.{}` failed",
        "in value for column '.*\\.{}'",
        '^Cannot add .* FOREIGN KEY \\([`"]{}[`"]',
    )

    def selected(self, expression: Expression, column: Column) -> Expression:
        if column.base == "float":  # the server prints only six digits of it
            return expression.op("+")(sa.literal_column("0e0"))
        if texts.has_gaps(column):
            return texts.as_bytes(expression)
        return expression.op("+")(sa.literal_column("0")) if column.base == "bit" else expression

    def decoder(self, column: Column) -> Callable[[Any], Any] | None:
        if texts.has_gaps(column):
            return texts.of_bytes
        if column.zoned:
            return lambda value: value.replace(tzinfo=UTC) if isinstance(value, datetime) else value
        if column.kind is Kind.TIME:
            return lambda span: span if span.days else (datetime.min + span).time()
        return UUID if column.kind is Kind.UUID else super().decoder(column)

    def ordered(self, expression: Expression, column: Column) -> Expression:
        # These sort by their place in the declaration, but compare as text.
        return sa.func.concat(expression) if column.base in ("enum", "set") else expression

    def width(self, expression: Expression, column: Column) -> Expression | None:
        wide = column.kind in (Kind.TEXT, Kind.BYTES) and (column.length is None or column.length > 64)
        return sa.func.length(expression) if wide or column.form is Form.JSON else None

    def bind(self, value: Any) -> Expression:
        return bound(_native(value))

    def fit(self, value: Any, column: Column, spelling: Spelling) -> Any:
        if column.kind is Kind.TIME and (span := _span(value)) is not None:
            fitting.fit(span % timedelta(days=1), column, spelling)
            return _native(span)
        if isinstance(value, str) and column.kind in (Kind.DATE, Kind.DATETIME) and ZERO_DATE.match(value):
            return value[:10] + str(fitting.fit(f"2000-01-01{value[10:]}", column, Spelling()))[10:]
        if isinstance(value, str) and column.declared.startswith(FLAGS):
            with suppress(ValueError):
                value = spelling.truth(value)
        if isinstance(value, bytes) and column.form is Form.ENUM:
            raise fitting.wrong(value, column)
        value = fitting.fit(value, column, spelling)
        if isinstance(value, str) and column.kind in (Kind.DATE, Kind.DATETIME, Kind.TIME):
            raise ValueError(f"is out of range for {column.declared}")
        if isinstance(value, float | Decimal) and not math.isfinite(value):
            raise ValueError(f"is no finite number, and {product(self.db)} stores only those")
        if value is not None and _would_be_reread(value, column):
            raise ValueError(f"would be stored as another value in {column.declared}")
        if (
            column.base in TEXT_BYTES
            and value
            and value[-1].isspace()
            and len(value.encode()) > TEXT_BYTES[column.base]
        ):
            raise ValueError(f"is too long for {column.declared}")
        if value is None and column.zoned and not column.nullable:
            raise ValueError("would be stored as the current time, since the column is NOT NULL")
        if isinstance(value, str) and column.form is Form.JSON:
            json_text.check_keys(value)
        return _native(value)

    def fit_column(self, values: list[Any], found: Column | None, column: Column, spelling: Spelling) -> Misfits:
        if column.zoned and fitting.already_fit(values, column) and not spelling.from_cells:
            with suppress(OverflowError):
                if column.nullable or None not in values:
                    values[:] = [value and value.astimezone(UTC).replace(tzinfo=None) for value in values]
                    return {}
        misfits = super().fit_column(values, found, column, spelling)
        return misfits | json_numbers.misfits(self.db, values) if column.form is Form.JSON else misfits

    def already_fit(self, values: Sequence[Any], found: Column | None, column: Column, spelling: Spelling) -> bool:
        if column.form is Form.JSON:
            return values.count(None) == len(values)
        if column.zoned or column.kind is Kind.UUID or not super().already_fit(values, found, column, spelling):
            return False
        if column.base in TEXT_BYTES:  # a character takes up to four bytes
            return 4 * max(map(len, filter(None, values)), default=0) <= TEXT_BYTES[column.base]
        if column.base in REREADING:
            return not any(_would_be_reread(value, column) for value in set(values) - {None})
        return column.kind is not Kind.FLOAT or all(map(math.isfinite, filter(None, values)))

    def refused(self, values: Sequence[Any], column: Column) -> set[int]:
        """The server's words about a document that is too deep name no column."""
        if column.form is not Form.JSON:
            return set()
        return {index for index, text in enumerate(values) if isinstance(text, str) and _depth(text) > JSON_DEPTH}

    def cannot_change(self, found: Column, column: Column) -> bool:
        if column.zoned and found.nullable and not column.nullable:
            return False
        return found.declared == column.declared if column.base in REREADING else super().cannot_change(found, column)


def _depth(document: str) -> int:
    marks = re.findall(r'"(?:[^"\\]|\\.)*"|([][{}])', document)
    return max(accumulate(1 if mark in "[{" else -1 for mark in marks if mark), default=0)


def _span(value: Any) -> timedelta | None:
    """A TIME may also be negative, or a day and more."""
    if isinstance(value, str) and (found := re.fullmatch(r"(-?)(\d{1,3}):([0-5]\d):([0-5]\d(?:\.\d{1,6})?)", value)):
        span = timedelta(hours=int(found[2]), minutes=int(found[3]), microseconds=int(Decimal(found[4]).scaleb(6)))
        return -span if found[1] else span
    return value if isinstance(value, timedelta) else None


def _would_be_reread(value: Any, column: Column) -> bool:
    """A year 24 becomes 2024. An enum takes 'A' for 'a', and '1' for its first member."""
    if column.base == "year":
        return bool(0 < value < 100)
    if column.base not in REREADING:
        return False
    members = [
        each.replace("''", "'").replace("\\\\", "\\") for each in re.findall("'((?:[^']|'')*)'", column.declared)
    ]
    given = [value] if column.base == "enum" else str(value).split(",") if value else []
    return not set(given) <= set(members)


def _native(value: Any) -> Any:
    if isinstance(value, datetime) and value.tzinfo:
        return value.astimezone(UTC).replace(tzinfo=None)
    if isinstance(value, timedelta):
        return clock_text(value)
    return str(value) if isinstance(value, UUID) else value
