"""Arrays, ranges and records, taken apart and put together again."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from batch_assets.values.columns import Column, Form

_QUOTED = r'"(?:[^"\\]|\\.)*"'
_FIELD = rf'((?:{_QUOTED}|\\.|[^"\\,])*),'
_RANGE = rf'(?i:empty)|[\[(](?:{_QUOTED}|\\.|[^"\\\])])*[\])]'
_SPACE = " \t\n\r\v\f"


class Cut(NamedTuple):
    """A part that was cut from its container's text."""

    text: str


class Container(NamedTuple):
    before: str
    items: list[Any]
    """An array has a Container for each further dimension."""
    after: str

    def parts(self) -> Iterator[Any]:
        for item in self.items:
            yield from item.parts() if isinstance(item, Container) else [item]

    def text(self, parts: Iterator[str | None], form: Form | None) -> str:
        """With these texts in the place of its parts."""

        def item(each: Any) -> str:
            if isinstance(each, Container):
                return each.text(parts, form)
            if (part := next(parts)) is None:
                return "NULL" if form is Form.ARRAY else ""
            is_bare = form is Form.MULTIRANGE or (re.fullmatch(r"[-+.:\w]+", part) and part.upper() != "NULL")
            return part if is_bare else '"' + part.replace("\\", "\\\\").replace('"', '\\"') + '"'

        return self.before + ",".join(map(item, self.items)) + self.after


def taken_apart(value: Any, column: Column) -> Container:
    """Raises one of UNREADABLE for what is no container of the column's form."""
    if column.form is Form.ARRAY and isinstance(value, list | tuple):
        items = [taken_apart(each, column) if type(each) in (list, tuple) else each for each in value]
        return Container("{", items, "}")
    text = value.strip(_SPACE)
    if column.form is Form.ARRAY:
        return _array(text, column.parts[0].delimiter)
    if column.form is Form.RANGE and text.lower() == "empty":
        return Container("empty", [], "")
    if column.form is Form.MULTIRANGE and text[0] + text[-1] == "{}":
        return Container("{", list(map(Cut, re.findall(_RANGE, text, re.DOTALL))), "}")
    fields = re.findall(_FIELD, text[1:-1] + ",", re.DOTALL)
    if text[0] not in "[(" or text[-1] not in "])" or len(fields) != (len(column.fields) or 2):
        raise ValueError(text)
    return Container(text[0], [Cut(_unquoted(field)) if field else None for field in fields], text[-1])


def _array(text: str, delimiter: str) -> Container:
    start = text.index("{")
    bounds = re.sub(r"\s", "", text[:start])
    levels: list[list[Any]] = [[]]
    for token in re.findall(rf'[{{}}]|(?:{_QUOTED}|\\.|[^"\\{{}}{delimiter}])+', text[start:], re.DOTALL):
        if token == "{":
            levels.append([])
        elif token == "}":
            items = levels.pop()
            levels[-1].append(Container("{", items, "}"))
        elif bare := re.sub(rf"^[{_SPACE}]+|(?<!\\)[{_SPACE}]+$", "", token):
            levels[-1].append(None if bare.upper() == "NULL" else Cut(_unquoted(bare)))
    ((array,),) = levels
    return Container("{" if re.fullmatch(r"(\[(1:)?\d+\])*=?", bounds) else bounds + "{", array.items, "}")


def _unquoted(text: str) -> str:
    def inner(found: re.Match[str]) -> str:
        return found[1] or re.sub(r'\\(.)|"(")', r"\1\2", found[2], flags=re.DOTALL)

    return re.sub(r'\\(.)|"((?:[^"\\]|\\.|"")*)"', inner, text, flags=re.DOTALL)
