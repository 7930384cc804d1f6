"""The texts by which a value is looked up. 7, 7.0 and "7" are one value, and "007" is another."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import islice, product
from typing import Any
from uuid import UUID

from batch_assets.values.codec import key_text
from batch_assets.values.columns import Column, Kind

MOST_SPELLINGS = 64
PADDED = ("bpchar", "char", "character", "nchar")
NUMERIC = (Kind.INTEGER.name, Kind.DECIMAL.name, Kind.FLOAT.name)
# Not 1.000, which is a thousand in many countries.
_is_number = re.compile(r"-?(0|[1-9][0-9]{0,80})(\.(?![0-9]{3}\Z)[0-9]{1,80})?").fullmatch
_is_whole = re.compile(r"0|-?[1-9][0-9]{0,80}").fullmatch

KeyType = Sequence[Any]
"""Of a key's column, as JSON-able data: its kind, and the length to which it is padded or its scale."""
UNKNOWN: KeyType = (Kind.ANY.name, None)


def key_types(key: Sequence[str], columns: Sequence[Column]) -> list[KeyType]:
    return [_key_type(next((each for each in columns if each.name == name), None)) for name in key]


def _key_type(column: Column | None) -> KeyType:
    if column is None or not column.enforced:
        return UNKNOWN if column is None or column.kind is not Kind.INTEGER else (column.kind.name, None)
    return column.kind.name, column.length if column.base in PADDED else column.scale


def plain_text(value: Any) -> str:
    """Without the spaces that pad a text, or the zeros that end a number's fraction. NULL is the empty text."""
    if isinstance(value, str):
        return value.rstrip(" ")
    if isinstance(value, int):
        return str(int(value))
    if isinstance(value, float | Decimal) and (number := Decimal(str(value))).is_finite():
        text = format(number, "f") if number else "0"
        return text.rstrip("0").removesuffix(".") if "." in text else text
    return "" if value is None else key_text([value])


def old_text(value: Any) -> str:
    """As a value map knows it. People cannot see the spaces around a text, or how its accents are encoded."""
    return unicodedata.normalize("NFC", value.strip()) if isinstance(value, str) else plain_text(value)


def key_spellings(values: Sequence[Any], types: Sequence[KeyType]) -> Iterator[str]:
    """The SOURCE_KEYs that some values may stand for, the likeliest first."""
    forms = [_forms(value, *type) for value, type in zip(values, types, strict=True)]
    return iter(dict.fromkeys(map(key_text, islice(product(*forms), MOST_SPELLINGS))))


def _forms(value: Any, kind: str, size: int | None) -> list[Any]:
    """A value as a key's column of this kind may hold it."""
    text = plain_text(value)
    if not isinstance(value, str | int | float | Decimal):
        return [value]
    if kind in NUMERIC and (_is_number(text) or not isinstance(value, str)):
        return [*_numbers(plain_text(Decimal(text)), kind, size), value]
    if kind == Kind.UUID.name:
        with suppress(ValueError):
            return [UUID(text)]
    if kind == Kind.TEXT.name:
        return [text.ljust(size), text] if size else [value, text] if isinstance(value, str) else [text, str(value)]
    if isinstance(value, str):
        return [value, text, *([int(text)] if _is_whole(text) else []), text.strip()]  # a file's keys are trimmed
    return [*_numbers(text, Kind.INTEGER.name, None), text, value, *_numbers(text, Kind.FLOAT.name, None)]


def _numbers(text: str, kind: str, scale: int | None) -> list[Any]:
    """Only those that are exactly this number."""
    if kind == Kind.INTEGER.name:
        return [int(text)] if _is_whole(text) else []
    if kind == Kind.FLOAT.name:
        return [float(text)] if plain_text(float(text)) == text else []
    whole, _, fraction = text.partition(".")
    scales = range(len(fraction), len(fraction) + 5) if scale is None else [scale]
    return [f"{whole}.{fraction.ljust(each, '0')}".removesuffix(".") for each in scales]
