"""MySQL opens a temporary table only once in a statement, so each further mention of it needs a copy."""

import re
from collections.abc import Collection

import sqlalchemy as sa

QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`[^`]*`|/\*.*?\*/|(?:--\s|#)[^\n]*"""
TOKEN = re.compile(rf"{QUOTED}|[\w$]+|\S", re.DOTALL)
# What follows a table that has no alias.
NO_ALIAS = re.compile(
    r"[,);]|where|group|having|window|order|limit|union|except|intersect|for|lock|on|using|use|force|ignore|"
    r"join|straight_join|inner|cross|left|right|natural|",
    re.IGNORECASE,
)


def with_copies(query: sa.TextClause, temporary: Collection[str]) -> tuple[sa.TextClause, dict[str, str]]:
    """The query with no table of `temporary` twice, and for each copy that it now names, the original."""
    text = query.text
    tokens = [each for each in TOKEN.finditer(text) if not each[0].startswith(("/*", "--", "#"))]
    words = ["", *(each[0] for each in tokens), ""]
    seen, copies = set(), dict[str, str]()
    for token, before, after in reversed(list(zip(tokens, words, words[2:], strict=False))):
        if (name := token[0]) not in temporary or "." in (before, after) or before.lower() == "as":
            continue
        if name in seen:
            copies[copy := f"{name}_{len(copies) + 2}"] = name
            alias = f" AS {name}" if NO_ALIAS.fullmatch(after) else ""
            text = f"{text[: token.start()]}{copy}{alias}{text[token.end() :]}"
        seen.add(name)
    values = (each for each in query.get_children() if isinstance(each, sa.BindParameter))
    return sa.text(text).bindparams(*values), copies
