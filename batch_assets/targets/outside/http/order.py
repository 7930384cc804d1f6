"""Which of a chunk's answers is whose."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from batch_assets.targets.outside.http.bodies import Unclear
from batch_assets.targets.outside.http.signs import fields_of, plain

Fields = dict[str, str]
INDEXES = ("index", "rowindex")
KEYS = {"id", "key"}
"""The server's own may equal those of the rows by chance, so they never move an answer."""


def in_order(answers: Sequence[Any], rows: Sequence[dict[str, Any]]) -> list[Any]:
    """In the order of the rows that they name, by an index or an echo. Those that name none keep their places."""
    said, sent = list(map(_fields, answers)), list(map(_fields, rows))
    named = _by_index(said, sent) or _by_echo(said, sent, set().union(*sent) - KEYS)
    by_key = _by_echo(said, sent, KEYS) if all(len(each) > 1 for each in named) else None
    if all(at in each for at, each in enumerate(by_key or named)) and all(at in each for at, each in enumerate(named)):
        return list(answers)
    taken = {min(each) for each in named if len(each) == 1}
    left = [each if len(each) == 1 else each - taken for each in named]
    if any(len(each) != 1 for each in left) or len(set().union(*left)) != len(rows):
        raise Unclear("its answers seem not to be in the order of the rows, and do not each name one row")
    by_row = {min(each): answer for each, answer in zip(left, answers, strict=True)}
    return [by_row[at] for at in range(len(rows))]


def _fields(value: Any) -> Fields:
    """Also those of an object that it wraps."""
    own = fields_of(value) if isinstance(value, dict) else {}
    wrapped = {name: each for part in own.values() if isinstance(part, dict) for name, each in fields_of(part).items()}
    return {
        name: str(each) if name in INDEXES else plain(each)
        for name, each in (wrapped | own).items()
        if not isinstance(each, dict | list)
    }


def _by_index(said: Sequence[Fields], sent: Sequence[Fields]) -> list[set[int]] | None:
    """The rows that each answer may be about. Indexes count from 0 or from 1."""
    everyone, places = set(range(len(sent))), {str(at): at for at in range(len(sent) + 1)}
    for name in INDEXES:
        given = {at: places.get(each[name], -1) for at, each in enumerate(said) if name in each}
        if given and -1 not in given.values() and not any(name in row for row in sent):
            first = int(len(sent) in given.values() or all(index == at + 1 for at, index in given.items()))
            return [{given[at] - first} & everyone if at in given else everyone for at in range(len(said))]
    return None


def _by_echo(said: Sequence[Fields], sent: Sequence[Fields], columns: set[str]) -> list[set[int]]:
    """The rows that each answer may be about. A column counts only if all its values come back unchanged."""
    named = [set(range(len(sent)))] * len(said)
    for name in columns:
        values = [row.get(name) for row in sent]
        if len(set(values)) > 1 and Counter(each[name] for each in said if name in each) <= Counter(values):
            having: dict[str | None, set[int]] = {}
            for at, value in enumerate(values):
                having.setdefault(value, set()).add(at)
            named = [
                rows & having[each[name]] if name in each else rows for rows, each in zip(named, said, strict=True)
            ]
    return named
