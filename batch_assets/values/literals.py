"""Arrays, ranges and records in the text form in which they travel, which is PostgreSQL's."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

Part: TypeAlias = str | None
_QUOTED = r'"(?:[^"\\]|\\.)*"'
_BOUNDS = re.compile(r"\s*((?:\[[-+\d:]+\])+)\s*=")
_RANGE = re.compile(rf'empty|[\[(](?:{_QUOTED}|\\.|[^"\\\])])*[\])]', re.DOTALL | re.IGNORECASE)
_SPACE = " \t\n\r\v\f"
_SPECIAL = re.compile(rf'[{{}}"\\{_SPACE}]')


class Array(NamedTuple):
    items: Sequence[Any]
    """A list for each further dimension."""
    bounds: str = ""
    """Such as `[0:1]=`, where it does not start at 1."""


class Range(NamedTuple):
    brackets: str
    """Such as `[)`. None at all for the empty range."""
    ends: Sequence[Part]


def parse_array(text: str, delimiter: str = ",") -> Array:
    bounds = _BOUNDS.match(text)
    bare = rf'(?:[^"\\{{}}{delimiter}{_SPACE}]|\\.)'
    token = re.compile(rf"{_QUOTED}|{bare}(?:[{_SPACE}]*{bare})*|[^{_SPACE}]", re.DOTALL)
    tokens = iter(token.findall(text, bounds.end() if bounds else 0))
    if next(tokens, None) == "{":
        items = _items(tokens, delimiter, 1)
        if next(tokens, None) is None:
            return Array(items, f"{bounds[1]}=" if bounds else "")
    raise _malformed("an array", "{1,2}")


def _items(tokens: Iterator[str], delimiter: str, depth: int) -> list[Any]:
    items: list[Any] = []
    for token in tokens:
        if token == "}" and not items:
            return items
        if token in ("}", delimiter, '"', "\\") or depth > 16:
            break
        if token == "{":
            items.append(_items(tokens, delimiter, depth + 1))
        else:
            items.append(None if token.upper() == "NULL" else _unescaped(token[1:-1] if token[0] == '"' else token))
        if (after := next(tokens, None)) == "}":
            return items
        if after != delimiter:
            break
    raise _malformed("an array", "{1,2}")


def array_text(array: Array, delimiter: str = ",") -> str:
    """With quotes only where the database would print them."""

    def text(item: Any) -> str:
        if isinstance(item, list):
            return "{" + delimiter.join(map(text, item)) + "}"
        if item is None:
            return "NULL"
        spelled = str(item).lower()[0] if isinstance(item, bool) else str(item)
        is_bare = spelled.upper() not in ("", "NULL") and delimiter not in spelled and not _SPECIAL.search(spelled)
        return spelled if is_bare else _quoted(spelled)

    return array.bounds + text(list(array.items))


def parse_range(text: str) -> Range:
    text = text.strip(_SPACE)
    if text.lower() == "empty":
        return Range("", [])
    if not _RANGE.fullmatch(text) or len(ends := _fields(text[1:-1])) != 2:
        raise _malformed("a range", "[1,5)")
    return Range(text[0] + text[-1], ends)


def range_text(span: Range) -> str:
    return span.brackets[0] + _joined(span.ends) + span.brackets[1] if span.brackets else "empty"


def split_multirange(text: str) -> list[str]:
    if not re.fullmatch(r"\s*\{\s*(?:r\s*(?:,\s*r\s*)*)?\}\s*", _RANGE.sub("r", text)):
        raise _malformed("a multirange", "{[1,5),[7,9)}")
    return _RANGE.findall(text)


def parse_record(text: str) -> list[Part]:
    if not (found := re.fullmatch(rf'\s*\(((?:{_QUOTED}|\\.|[^"\\)])*)\)\s*', text, re.DOTALL)):
        raise _malformed("a record", "(1,text)")
    return _fields(found[1])


def record_text(fields: Sequence[Part]) -> str:
    return f"({_joined(fields)})"


def _fields(text: str) -> list[Part]:
    """Inside quotes, a doubled quote stands for one. A field with no character at all is NULL."""
    fields: list[Part] = [None]
    for token in re.findall(r'"(?:[^"\\]|\\.|"")*"|\\.|[^"\\,]+|,', text, re.DOTALL):
        if token == ",":
            fields.append(None)
        else:
            inner = token[1:-1] if token[0] == '"' else token
            fields[-1] = (fields[-1] or "") + re.sub(r'\\(.)|"(")', r"\1\2", inner, flags=re.DOTALL)
    return fields


def _joined(parts: Sequence[Part]) -> str:
    return ",".join("" if part is None else _quoted(part) for part in parts)


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _unescaped(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text, flags=re.DOTALL) if "\\" in text else text


def _malformed(what: str, example: str) -> ValueError:
    return ValueError(f"is not {what}. Write it like {example}")
