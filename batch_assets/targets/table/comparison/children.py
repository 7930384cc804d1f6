"""One kind of child of the documents in a chunk: as its table should hold them, and as it does."""

from collections.abc import Callable, Iterator, Mapping, Sequence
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
        self.mates: list[ComparedChild] = []
        """Other kinds that have the same table and `on`. Their rows cannot be told from its own, so it compares all."""
        self.fetched = 0
        """The rows that `held` last gave."""
        relation = compared.table.relation
        self._keys = [[name for name in key if name not in on] for key in (relation.primary, *relation.unique)]

    def family(self) -> "Iterator[ComparedChild]":
        yield self
        for child in (*self.mates, *self.children):
            yield from child.family()

    def takes_in(self, other: "ComparedChild") -> bool:
        """Whether a sibling has become its mate."""
        if not (self.compared.table.is_same_table(other.compared.table) and set(self.own) == set(other.own)):
            return False
        if (
            self.children
            or other.children
            or dict(zip(self.own, self.links, strict=True)) != dict(zip(other.own, other.links, strict=True))
        ):
            raise Unverifiable(
                f"The rows of {self.path} and {other.path} cannot be told apart in {self.compared.table.relation}. "
                "Have the processor return them as one list."
            )
        self.mates.append(other)
        return True

    def wanted(self, outcome: Outcome, given: Callable[[str], Sequence[Any]]) -> list[list[Item]]:
        """For each parent. `given` has what the processor gave each of them under a name."""
        lists = self._items(outcome, given(self.name))
        for mate in self.mates:
            for ours, theirs in zip(lists, mate.wanted(outcome, given), strict=True):
                ours += [item._replace(place=f"{mate.name}[{at}]") for at, item in enumerate(theirs)]
        return lists

    def _items(self, outcome: Outcome, lists: Sequence[Any]) -> list[list[Item]]:
        if not all(each is None or isinstance(each, list | tuple) for each in lists) or not all(
            map(isinstance, rows := [row for each in lists for row in each or ()], repeat(Mapping))
        ):
            raise Unverifiable(f"The processor now gives a written row {self.path} that are no list of dicts.")
        output = DerivedOutput(outcome.output, RowOutput(rows, range(len(rows))).tuples())
        below = [each.wanted(outcome, lambda name: [value_of(row, name) for row in rows]) for each in self.children]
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
        given = compared.given.union(*(mate.compared.given for mate in self.mates))
        names = [name for name in relation.names if name in given or not given]
        own = list(map(compared.table.column, names))
        fetched = [*own, *links_of(self.children)]
        found = compared.rows_with(self.own, links, fetched, Spelling())
        lists = [found.get(key, ()) for key in compared.found_rows(links, self.own, self.links)]
        rows = [row for each in lists for row in each]
        self.fetched = len(rows)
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
