"""An entity's key as an operator types it, or copies it from a URL."""

import json
import re
from base64 import urlsafe_b64decode
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from batch_assets.targets.outside.odata import decoding, encoding, keys
from batch_assets.targets.outside.odata.entity_types import Scalar, Structure
from batch_assets.values.columns import Kind
from batch_assets.values.spelling import Spelling

_QUOTED = r"[\w.]*'(?:[^']|'')*'"
_PART = rf"(?:(\w+)=)?({_QUOTED}|[^,'()=]+)"


def read(text: str | None, type: Structure, entity_set: str) -> str:
    """As the service's own answer would have given it. Raises ValueError for what is no key of this type."""
    example = ",".join(f"{name}=..." for name in type.key)
    fix = f"Give the entity's {' and '.join(type.key)}, as in its URL: {entity_set}({example})"
    if text is None or not text.strip():
        raise ValueError(f"ba.OData needs a result key for each row that arrived. {fix}")
    try:
        given = _values(text.strip(), type, entity_set)
        entity = {name: _in_json(name, given[name], type.scalar(name)) for name in type.key}
    except ValueError as error:
        raise ValueError(f"the result key {str(error).rstrip('.')}. {fix}") from None
    return keys.of(entity, type) or ""


def _values(text: str, type: Structure, entity_set: str) -> dict[str, Any]:
    if len(type.key) > 1 and text.startswith("["):
        with suppress(ValueError, RecursionError):
            parts = json.loads(text, parse_int=str, parse_float=str)
            return dict(zip(type.key, parts, strict=True))
        raise ValueError(f"is no JSON list of {len(type.key)} values")
    if found := re.fullmatch(rf"(?:(?:[^(]*/)?{re.escape(entity_set)})?\((.+?)\)/?(?:\?[^']*|\?\$.*)?", text):
        text = unquote(found[1])
    elif re.match(r"https?://|(?:[^(]*/)?\w+\((?:\w+=)?\w*(?:'|%27)", text):
        raise ValueError(f"is no URL of an entity of {entity_set}")
    elif len(type.key) == 1 and not re.fullmatch(rf"(?:{type.key[0]}=.+|{_QUOTED})", text):
        return {type.key[0]: _bare(text, type.scalar(type.key[0]))}
    pairs = re.findall(_PART, text) if re.fullmatch(rf"{_PART}(?:, ?{_PART})*", text) else []
    named = [(name or type.key[0], literal) for name, literal in pairs]
    if sorted(name for name, _ in named) != sorted(type.key):
        raise ValueError("does not name each property of the key once")
    return {name: _literal(literal, type.scalar(name)) for name, literal in named}


def _literal(literal: str, scalar: Scalar) -> Any:
    if not literal.endswith("'"):
        return _bare(literal, scalar)
    text = literal.partition("'")[2][:-1].replace("''", "'")
    return urlsafe_b64decode(text + "==") if scalar.column.kind is Kind.BYTES and scalar.version == 4 else text


def _bare(text: str, scalar: Scalar) -> str:
    """Without the letter that V2 puts after a number."""
    return re.sub(r"(?<=\d)[LlMm]$", "", text) if scalar.column.kind in (Kind.INTEGER, Kind.DECIMAL) else text


def _in_json(name: str, value: Any, scalar: Scalar) -> Any:
    try:
        if isinstance(value, str) and scalar.column.kind is Kind.BYTES:
            value = bytes.fromhex(value)
        elif scalar.column.kind is Kind.TIME and (span := decoding.span_of(str(value))) is not None:
            value = (encoding.EPOCH + span).time()
        if (value := encoding.fitted(value, scalar, Spelling())) is None:
            raise ValueError("is empty")
    except ValueError as error:
        raise ValueError(f"does not fit: its {name} {error}") from None
    return encoding.in_json(value, scalar)
