"""Corrections of a row: new values by the name of their cell, which may be in a child row of a document."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from datetime import datetime
from typing import Any, NamedTuple, TypeAlias

from batch_assets.model.messages import UNREAD, Message, Row
from batch_assets.values.codec import Redacted, pack, split, to_json, unpack
from batch_assets.values.columns import meant, value_of
from batch_assets.values.far_dates import in_utc

IN_CHILD = "\0"
"""Begins the name of a child's cell, unlike any column's."""
ABSENT: Any = object()

Carried: TypeAlias = Mapping[str, Sequence[Any]]
"""Of one row, by cell: the value that was corrected, and its correction."""


class Step(NamedTuple):
    """Finds a child row among its parent's, wherever it stands by now."""

    kind: str
    key: Mapping[str, str]
    place: int
    among: int
    """How many rows have this key. `place` counts within those."""


def cell_name(steps: Sequence[Step], column: str | None) -> str:
    """With no column, it names the child row itself, and the correction True removes that."""
    return IN_CHILD + pack([steps, column])


def parse_cell_name(name: str) -> tuple[list[Step], str | None]:
    if not name.startswith(IN_CHILD):
        return [], name
    steps, column = unpack(name[1:])
    return [Step(*step) for step in steps], column


def steps_to(kind: str, rows: Sequence[Row], key: Sequence[str]) -> Iterator[Step]:
    """For each of one parent's children. One whose key is lacking, redacted or malformed goes by all its values."""
    groups = _Groups(rows)
    for row in rows:
        plain = [name for name, value in row.items() if not isinstance(value, Redacted | list)]
        texts = {
            name: _text(row[name]) for name in (key if key and set(key) <= set(plain) and UNREAD not in row else plain)
        }
        twins = groups.having(texts)
        yield Step(kind, texts, next(at for at, twin in enumerate(twins) if twin is row), len(twins))


class _Groups:
    def __init__(self, rows: Sequence[Row]) -> None:
        self._rows = rows
        self._indexes: dict[tuple[str, ...], dict[tuple[str, ...], list[Row]]] = {}

    def having(self, texts: Mapping[str, str]) -> list[Row]:
        if (names := tuple(texts)) not in self._indexes:
            self._indexes[names] = defaultdict(list)
            for row in self._rows:
                self._indexes[names][tuple(_text(value_of(row, name)) for name in names)].append(row)
        return self._indexes[names][tuple(texts.values())]


class Cells:
    """Finds the cells of one row or document."""

    def __init__(self, row: Row) -> None:
        self.row = row
        self._groups: dict[int, _Groups] = {}

    def child(self, steps: Sequence[Step]) -> Row | None:
        row = self.row
        for step in steps:
            if not isinstance(rows := row.get(step.kind), list) or not rows:
                return None
            twins = self._groups.setdefault(id(rows), _Groups(rows)).having(step.key)
            if len(twins) != step.among:
                return None
            row = twins[step.place]
        return row

    def value(self, name: str) -> Any:
        """What a correction of this cell is about, or ABSENT. That of a malformed record is about all of it."""
        steps, column = parse_cell_name(name)
        if (row := self.child(steps)) is None:
            return ABSENT
        return dict(row) if column in (None, UNREAD) else row.get(_spelled(column, row), ABSENT)


def corrected(row: Row, changes: Mapping[str, Any]) -> Row:
    """A new row. The correction of a child that the document no longer has is left out."""
    if not any(name.startswith(IN_CHILD) for name in changes):
        return row | {_spelled(name, row): value for name, value in changes.items()}
    cells = Cells(deepcopy(row))
    places = [(*parse_cell_name(name), value) for name, value in changes.items()]
    # All are found first, since a child's key may be among what is corrected.
    found = [(cells.child(steps[:-1]), cells.child(steps), steps, column, value) for steps, column, value in places]
    for parent, child, steps, column, value in found:
        if child is not None and column is not None:
            child[_spelled(column, child)] = value
        elif child is not None and parent is not None and value:
            parent[steps[-1].kind] = [each for each in parent[steps[-1].kind] if each is not child]
    return cells.row


def still_malformed(row: Row) -> list[Message]:
    """A fault, unless the row's UNREAD cell was emptied or it has none. Takes that cell out."""
    text = f"the record is still malformed: put its values right and empty {UNREAD}"
    return [Message(text)] if dict.pop(row, UNREAD, None) else []


def applicable(row: Row, carried: Carried) -> Row:
    """The corrections whose cells still have the value that was corrected."""
    cells = Cells(row)
    return {name: new for name, (old, new) in carried.items() if is_same(old, cells.value(name))}


def is_same(old: Any, now: Any) -> bool:
    """A mask within a row stands for any value."""
    if now is ABSENT:
        return False
    if isinstance(old, dict) and isinstance(now, dict):
        return old.keys() == now.keys() and all(_is_same_part(old[name], now[name]) for name in old)
    if isinstance(old, list | tuple) and isinstance(now, list | tuple):
        return len(old) == len(now) and all(map(_is_same_part, old, now))
    return bool(old == now) or _text(old) == _text(now)


def _is_same_part(old: Any, now: Any) -> bool:
    return isinstance(old, Redacted) or isinstance(now, Redacted) or is_same(old, now)


def _spelled(column: Any, row: Row) -> str:
    return str(column if column in row.keys() else meant(column, tuple(map(str, row))) or column)  # noqa: SIM118


def _text(value: Any) -> str:
    return to_json(split(in_utc(value) if isinstance(value, datetime) and value.tzinfo else value)[0])
