"""A table of children, seen from their parents: which rows are whose, and how they make way for new ones."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from batch_assets.databases.keyed import KeyedTable
from batch_assets.model.documents import ROWS
from batch_assets.targets.table.lookup import fitted_keys, pages
from batch_assets.values.columns import Column
from batch_assets.values.tuples import RowTuple

Removed: TypeAlias = defaultdict[str, list[Any]]
"""By summed name, the values that have left the target."""


@dataclass(frozen=True)
class ChildTable:
    path: str
    table: KeyedTable
    """Its key is the columns that refer to the parent."""
    refers_to: Sequence[int]
    """For each of those, its place among all the parent's columns that children refer to."""
    referred: Sequence[Column]
    summed: Mapping[str, Column]
    children: Sequence["ChildTable"]

    def links(self, parents: Sequence[RowTuple]) -> list[RowTuple]:
        """From what parents hold in the columns that children refer to."""
        if not parents or list(self.refers_to) == list(range(len(parents[0]))):
            return list(parents)
        return [tuple(parent[index] for index in self.refers_to) for parent in parents]

    def delete(self, parents: Sequence[RowTuple], removed: Removed) -> None:
        """The children of some parents, with theirs. Raises a refusal if another row depends on one."""
        table, database = self.table, self.table.database
        links, _, _ = fitted_keys(database.values, table.key, list(set(self.links(parents))))
        for page in pages(table, [link for link in links if None not in link]):
            if columns := [*self.referred, *self.summed.values()]:
                rows = database.queries.fetch(table.select(columns).where(table.among(page)), columns)
                for child in self.children:
                    child.delete([row[: len(self.referred)] for row in rows], removed)
                for index, name in enumerate(self.summed, len(self.referred)):
                    removed[name] += [row[index] for row in rows]
            removed[self.path + ROWS].append(database.execute(table.table.delete().where(table.among(page))).rowcount)
