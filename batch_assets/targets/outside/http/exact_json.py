"""Rows as JSON with nothing rounded. The standard encoder can write a Decimal only as a float or as text."""

import json
from base64 import b64encode
from collections.abc import Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from uuid import UUID


def encode(value: object) -> str:
    """Raises ValueError for a value that JSON cannot hold."""
    if value is None or isinstance(value, str | int):
        return json.dumps(value)
    if isinstance(value, float | Decimal):
        if not Decimal(value).is_finite():
            raise ValueError(f"JSON has no number {value}")
        return json.dumps(value) if isinstance(value, float) else _number(value)
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{json.dumps(str(name))}:{encode(each)}" for name, each in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(encode, value)) + "]"
    return json.dumps(_text(value))


def _number(value: Decimal) -> str:
    return f"{value:f}" if abs(value.adjusted()) < 100 else str(value)


def _text(value: object) -> str:
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        span = abs(value)
        fraction = f".{span.microseconds:06}" if span.microseconds else ""
        return f"{'-' * (value.days < 0)}PT{span.days * 86_400 + span.seconds}{fraction}S"
    if isinstance(value, bytes | bytearray | memoryview):
        return b64encode(value).decode()
    if isinstance(value, UUID):
        return str(value)
    raise ValueError(f"JSON cannot hold a {type(value).__name__}")
