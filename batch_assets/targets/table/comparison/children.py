"""One kind of child of the documents in a chunk: as its table should hold them, and as it does."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice, repeat
from typing import Any

from batch_assets.databases.scratch import Scratch
from batch_assets.ports.chunks import DerivedOutput, Outcome, RowOutput
from batch_assets.ports.comparison import Unverifiable
from batch_assets.targets.items import Children, Item
from batch_assets.targets.table.comparison.expected import ComparedTable
from batch_assets.targets.table.comparison.pieces import dump
from batch_assets.values.columns import Column, value_of
from batch_assets.values.spelling import Spelling
from batch_assets.values.tuples import RowTuple, projected

NO_CHILDREN: Children = {}


class ComparedChild:
    def __init__(
        self,
        name: str,
        compared: ComparedTable,
        parent: ComparedTable,
        on: Mapping[str, str],
        children: "Sequence[ComparedChild]",
    ) -> None:
        self.name = name
        self.path = compared.path.removesuffix(".")
        self.compared = compared
        self.parent = parent
        self.own = list(map(compared.table.column, on))
        self.links = list(map(parent.table.column, on.values()))
        """The parent's columns whose values it has in its `own`."""
        self.children = children
        relation = compared.table.relation
        self._keys = [[name for name in key if name not in on] for key in (relation.primary, *relation.unique)]

    def family(self) -> "Iterator[ComparedChild]":
        yield self
        for child in self.children:
            yield from child.family()

    def wanted(self, outcome: Outcome, lists: Sequence[Any]) -> list[list[Item]]:
        """For each parent, from what the processor gave it under this name."""
        if not all(each is None or isinstance(each, list | tuple) for each in lists) or not all(
            map(isinstance, rows := [row for each in lists for row in each or ()], repeat(Mapping))
        ):
            raise Unverifiable(f"The processor now gives a written row {self.path} that are no list of dicts.")
        output = DerivedOutput(outcome.output, RowOutput(rows, range(len(rows))).tuples())
        below = [each.wanted(outcome, [value_of(row, each.name) for row in rows]) for each in self.children]
        children, items = by_name(self.children, below, len(rows)), dict[int, Item]()
        for group in self.compared.groups(replace(outcome, output=output), output, ()):
            names = [column.name for column in group.columns]
            key = next((key for key in self._keys if key and set(key) <= set(names)), ())
            for at, meanings in zip(group.positions, self.compared.expected_rows(group), strict=True):
                items[at] = Item(dict(zip(names, meanings, strict=True)), children[at], key)
        remaining = map(items.__getitem__, range(len(rows)))
        return [list(islice(remaining, len(each or ()))) for each in lists]

    def held(self, parents: Sequence[RowTuple], columns: Sequence[Column]) -> list[list[Item]]:
        """For each parent, from some of its columns as they are stored. Call `wanted` first."""
        compared, relation = self.compared, self.compared.table.relation
        links = projected(parents, list(map(columns.index, self.links)))
        names = [name for name in relation.names if name in compared.given or not compared.given]
        own = list(map(compared.table.column, names))
        fetched = [*own, *links_of(self.children)]
        found = compared.rows_with(self.own, links, fetched, Spelling())
        lists = [found.get(key, ()) for key in compared.found_rows(links, self.own, self.links)]
        rows = [row for each in lists for row in each]
        children = by_name(self.children, [each.held(rows, fetched) for each in self.children], len(rows))
        key = next((key for key in self._keys if key and set(key) <= set(names)), ())
        values = (dict(zip(names, each, strict=True)) for each in compared.found_rows(rows, own))
        remaining = map(Item, values, children, repeat(key))
        compared.database.catalog.check_unchanged(relation)
        return [list(islice(remaining, len(each))) for each in lists]

    def note_parents(self, scratch: Scratch) -> None:
        """Enters the values of `on` that any row of the parent's table gives its children."""
        for page in self.parent.pages(self.links):
            keys = self.compared.found_rows(page, self.own, self.links)
            entries = (dump([self.path, key]) for key in keys if None not in key)
            scratch.executemany("INSERT OR IGNORE INTO parents VALUES (?)", zip(entries))


def links_of(children: Sequence[ComparedChild]) -> list[Column]:
    """The columns of their parent that they refer to."""
    return list(dict.fromkeys(column for child in children for column in child.links))


def by_name(children: Sequence[ComparedChild], lists: Sequence[Sequence[list[Item]]], parents: int) -> list[Children]:
    """For each parent, from each kind's lists."""
    names = [child.name for child in children]
    return [dict(zip(names, each, strict=True)) for each in zip(*lists, strict=True)] or [NO_CHILDREN] * parents
