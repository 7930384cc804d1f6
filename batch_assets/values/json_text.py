"""Lists and dicts as the text of a JSON column, with nothing rounded or dropped."""

import json
import re
from collections.abc import Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

from batch_assets.values.codec import Entries, split

REPEATED_KEY = "has the same key twice in one object, and one of the two values would be lost"
_encode = json.JSONEncoder(ensure_ascii=False).encode
_has_two_keys = re.compile(r'"\s*:.*"\s*:', re.DOTALL).search


def dumps(value: Any) -> str:
    """A decimal is a number. What JSON has no type for is text, as in ROW_DATA."""
    if value is None or isinstance(value, str | int):
        return _encode(value)
    if isinstance(value, dict | Entries):
        pairs = [(str(key), each) for key, each in (value.items() if isinstance(value, dict) else value)]
        _check_keys(pairs)
        return "{" + ", ".join(f"{_encode(key)}: {dumps(each)}" for key, each in pairs) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(dumps, value)) + "]"
    if isinstance(value, Decimal) and value.is_finite():
        return f"{value:f}" if abs(value.adjusted()) < 100 else str(value)
    if isinstance(value, timedelta):
        return _encode(str(value))
    if isinstance(value, float | Decimal | date | time | bytes | bytearray | memoryview | UUID):
        return _encode(split(value)[0])
    raise ValueError(f"holds a Python {type(value).__name__}, which JSON lacks")


def check_keys(text: str) -> None:
    """Refuses a text in which an object repeats a key. Whether it is JSON at all is left to the database."""
    if _has_two_keys(text):
        try:
            _decode(text)
        except (json.JSONDecodeError, RecursionError):
            return


def _check_keys(pairs: Sequence[tuple[str, Any]]) -> None:
    if len(dict(pairs)) < len(pairs) and len(dict(pairs)) < len(set(map(repr, pairs))):
        raise ValueError(REPEATED_KEY)


def _checked(pairs: Sequence[tuple[str, Any]]) -> dict[str, Any]:
    _check_keys(pairs)
    return dict(pairs)


_decode = json.JSONDecoder(object_pairs_hook=_checked, parse_float=Decimal, parse_int=Decimal).decode
