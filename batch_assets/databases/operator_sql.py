"""The operator's own SQL: checked to be one piece, and its placeholders filled."""

import re
from collections.abc import Mapping
from functools import lru_cache
from itertools import takewhile

import sqlalchemy as sa

from batch_assets.databases.database import Database
from batch_assets.databases.sql import LOAD, LOAD_AS_TEXT, Condition, verbatim
from batch_assets.databases.sql import statement as statement
from batch_assets.databases.tokens import tree
from batch_assets.errors import ConfigurationError

CURLY_QUOTES = "‘’“”„"
TAKES_ANY_TYPE = re.compile(r"CONCAT(_WS)?|FORMAT|JSONB?_BUILD_(OBJECT|ARRAY)|TO_JSONB?|NUM_(NON)?NULLS")
"""PostgreSQL's functions that leave it no way to tell a parameter's type."""


def checked_condition(database: Database, sql: str, what: str) -> str:
    """A condition, with or without WHERE, as text for `condition`."""
    return checked_sql(database, sql, what, {}, without="WHERE")


def checked_sql(
    database: Database,
    sql: str,
    what: str,
    names: Mapping[str, str],
    without: str = "",
    edits: Mapping[tuple[int, int], str] | None = None,
) -> str:
    """One statement or condition as text for `statement`, with each `{name}` replaced, and each span of `edits`."""
    try:
        return _rewrite(
            sql, database.tokenizer, (("load", LOAD), *names.items()), without, tuple((edits or {}).items())
        )
    except ValueError as error:
        raise ConfigurationError(f"{what} {error}: {sql}") from None


def condition(checked: str | None, load: str) -> Condition:
    if checked is None:
        return sa.true()
    return sa.Grouping(statement(checked, load))


@lru_cache(maxsize=64)
def _rewrite(
    sql: str,
    dialect: str | None,
    names: tuple[tuple[str, str], ...],
    without: str,
    edits: tuple[tuple[tuple[int, int], str], ...],
) -> str:
    import sqlglot  # slow to import, and most processes never need it

    try:
        words = [(token.start, sql[token.start : token.end + 1]) for token in sqlglot.tokenize(sql, dialect=dialect)]
    except sqlglot.TokenError:
        raise ValueError(_curly(sql) or "has a quote or a comment that is never closed") from None
    while words and words[-1][1] == ";":
        words.pop()
    if words and words[0][1].upper() == without:
        words.pop(0)
    if not words:
        raise ValueError("is empty")

    placeholders = {f"{{{name}}}": replacement for name, replacement in names}
    parts, done, depth = [], words[0][0], 0
    spliced = {start: (end, text) for (start, end), text in edits}
    untyped = _untyped_loads(sql) if dialect == "postgres" and "{load}" in sql else ()
    for start, word in words:
        if start < done:
            continue
        if start in spliced:
            parts += [verbatim(sql[done:start]), verbatim(spliced[start][1])]
            done = spliced[start][0]
            depth += sql[start:done] == "("
            continue
        depth += (word == "(") - (word == ")")
        if word == ";":
            raise ValueError("has a second statement, and may have only one. Remove the ; and what follows it")
        if depth < 0:
            raise ValueError("closes a parenthesis that it never opened")
        if not word.endswith(("'", '"', "`", "$", "]")) and (complaint := _curly(word)):
            raise ValueError(complaint)
        found = re.match(r"'\{load\}'$", word) or re.compile(r"\{\w+\}").match(sql, start)
        if found and (name := found[0].strip("'")) in placeholders:
            parts += [verbatim(sql[done:start]), LOAD_AS_TEXT if start in untyped else placeholders[name]]
            done = start + len(found[0])
        elif "{load}" in word:
            raise ValueError("has {load} inside a longer text. It is a bound value: join it with || or CONCAT")
    return "".join(parts) + verbatim(sql[done : words[-1][0] + len(words[-1][1])])


def _untyped_loads(sql: str) -> set[int]:
    """Where `{load}` starts as a whole argument of such a function."""
    found = set()
    for leaf in tree(sql, "postgres").leaves():
        if (call := leaf.parent) and TAKES_ANY_TYPE.fullmatch(call.function):
            at = call.items.index(leaf)
            argument = takewhile(lambda each: each.text != ",", call.items[at:])
            if call.word_at(at - 1) in ("", ",") and "".join(each.text for each in argument).strip("'") == "{load}":
                found.add(leaf.start)
    return found


def _curly(text: str) -> str | None:
    found = [quote for quote in CURLY_QUOTES if quote in text]
    return f"has curly quotes ({' '.join(found)}), as word processors write them. Type straight ones" if found else None
