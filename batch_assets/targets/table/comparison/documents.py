"""Compares documents: their own rows as any table's, and their children with the rows that refer to those."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from operator import itemgetter
from typing import Any

import sqlalchemy as sa

from batch_assets.databases.scratch import Scratch, open_scratch
from batch_assets.model.verification import DIFFERENCES, Finding
from batch_assets.ports.chunks import DerivedOutput, Outcome, Output
from batch_assets.ports.comparison import EXPECTED, Aside, Comparer, Comparison, Unverifiable
from batch_assets.targets.items import Item, differences, shown
from batch_assets.targets.table.comparison.children import ComparedChild, by_name, links_of
from batch_assets.targets.table.comparison.coverage import COLUMN, check_columns, check_visible
from batch_assets.targets.table.comparison.expected import PAGE_ROWS, ComparedTable, Expected
from batch_assets.targets.table.comparison.fetching import folded
from batch_assets.targets.table.comparison.mapped import MappedComparer
from batch_assets.targets.table.comparison.pieces import dump
from batch_assets.targets.table.comparison.rivals import Rivals
from batch_assets.values.columns import Column, meant
from batch_assets.values.spelling import Spelling
from batch_assets.values.tuples import RowTuple, projected

NOT_FOUND = "documents not found"
FETCHED = "fetched "
"""Among the counts, before the path of each kind of child."""
WITHOUT_PARENT = "SELECT key FROM json_each(?) WHERE value NOT IN parents"


class DocumentComparer(Comparer):
    def __init__(
        self,
        compared: ComparedTable,
        parent: Comparer,
        mapped: MappedComparer | None,
        children: Sequence[ComparedChild],
    ) -> None:
        """`mapped` is the part of `parent` that knows each row's key, where the key map has it."""
        self.compared = compared
        self.parent = parent
        self.mapped = mapped
        self.children = children
        self.family = [each for child in children for each in child.family()]
        self.links = links_of(children)
        self.rivals = Rivals("rival children", possible=compared.may_merge, scans=compared.request.scans)

    def compare(self, outcome: Outcome, aside: Callable[[], Mapping[int, Aside]]) -> Comparison:
        output = DerivedOutput(outcome.output, outcome.output.tuples())  # which are then made only once
        result = self.parent.compare(outcome := replace(outcome, output=output), aside)
        stored, rivals = dict[int, RowTuple](), dict[int, Any]()
        for group in self.compared.groups(outcome, output, aside()):
            stored |= self._stored(group)
            if self.rivals.possible and self.rivals.scans:
                rivals.update(zip(group.positions, self.compared.update_keys(group), strict=True))
        # A document that the target lacks is one finding, which the parent's comparer makes.
        result.counts[NOT_FOUND] = result.counts[EXPECTED] - len(stored)
        positions = sorted(stored)
        ours = [child.wanted(outcome, partial(_lists, output, positions)) for child in self.children]
        theirs = [child.held([stored[at] for at in positions], self.links) for child in self.children]
        result.counts.update({FETCHED + each.path: each.fetched for each in self.family})
        wrong = {}
        if ours != theirs:
            keys, (wanted, held) = outcome.chunk.keys(), (by_name(self.children, each, 0) for each in (ours, theirs))
            pairs = zip(positions, wanted, held, strict=True)
            wrong = {at: faults for at, a, b in pairs if (faults := list(differences(keys[at], a, b)))}
        self.rivals.add(result, {at: key for at, key in rivals.items() if at in stored}, wrong)
        result.counts.update(COLUMN + each.compared.path + name for each in self.family for name in each.compared.given)
        self._find_rejected(outcome, aside(), result)
        return result

    def _stored(self, group: Expected) -> dict[int, RowTuple]:
        """By position, for the rows that the target has: the values that their children refer to."""
        compared = self.compared
        if self.mapped:
            key, values = self.mapped.key, [self.mapped.entries[at] for at in group.positions]
            wanted, spelling = compared.found_rows(values, key), Spelling()
        else:
            primary = list(map(compared.table.column, compared.table.relation.primary))
            key = primary if primary and set(primary) <= set(group.columns) else self.links
            key = key if compared.mode == "insert" else compared.table.key
            if not set(key) <= set(group.columns):
                raise Unverifiable(
                    f"The children of {compared.table.relation} are found through its "
                    f"{', '.join(each.name for each in key)}. Take that out of `verify_ignore`."
                )
            part = group.only(key)
            values, wanted, spelling = part.tuples, compared.expected_rows(part), compared.request.source.spelling
        found = compared.rows_with(key, values, self.links, spelling)
        alike = {} if compared.mode == "insert" else {folded(each): rows for each, rows in found.items()}
        rows = (found.get(each) or alike.get(folded(each)) for each in wanted)
        nothing = (None,) * len(self.links)  # such a row may be there, and then no child refers to it
        return {
            at: row[0] if row else nothing
            for at, row, each in zip(group.positions, rows, wanted, strict=True)
            if row or (None in each and not self.mapped)
        }

    def _find_rejected(self, outcome: Outcome, aside: Mapping[int, Aside], result: Comparison) -> None:
        """In a table that holds others' rows too: children that have the source's key of a rejected document."""
        compared, request = self.compared, self.compared.request
        for child in (each for each in self.children if each.path in request.shared):
            names = [column.name for column in child.links]
            for group in compared.rejected(outcome, aside):
                if not (set(child.links) <= set(group.columns) and compared.keeps_source_key(outcome, names)):
                    continue
                part, absent = group.only(child.links), dict[int, RowTuple]()
                parents = compared.rows_with(child.links, part.tuples, (), request.source.spelling)
                for at, values, key in zip(part.positions, part.tuples, compared.expected_rows(part), strict=True):
                    if key not in parents:
                        absent.update((at, each) for each in compared.bound_keys(list(zip(values)), child.links))
                for at, items in zip(absent, child.held(list(absent.values()), child.links), strict=True):
                    result.add_each(_extra(outcome.chunk.key(at), child, item) for item in items)

    def finish(self, counts: Mapping[str, int], kept: Iterable[str]) -> Comparison:
        with closing(open_scratch()) as scratch:
            others = self.rivals.collect(scratch, counts, kept)
            result = self.parent.finish(counts, others)
            deque(others, 0)
            is_right = not any(each[kind] for each in (counts, result.counts) for kind in DIFFERENCES)
            if counts[NOT_FOUND] and is_right:
                raise Unverifiable("Some documents cannot be found by their keys, and so neither can their children.")
            self.rivals.settle(scratch, result)
            tables = defaultdict(list)
            for child in self.family:
                if not counts[NOT_FOUND]:  # those may have been the only ones with such children
                    check_columns(child.compared, counts)
                check_visible(child.compared, counts, result)
                tables[self.compared.database.catalog.table_id(child.compared.table.relation)].append(child)
            for kinds in tables.values():
                is_shared = any(each.path in self.compared.request.shared for each in kinds)
                if not (is_shared or (is_right and self._all_were_fetched(kinds, counts))):
                    _find_orphans(scratch, kinds, result)
        return result

    def _all_were_fetched(self, kinds: Sequence[ComparedChild], counts: Mapping[str, int]) -> bool:
        """Their number shows that, unless one may have been fetched for two parents."""
        are_apart = all(each.parent.table.relation.is_unique(link.name for link in each.links) for each in self.family)
        if len(kinds) > 1 or self.compared.mode != "insert" or not are_apart:
            return False
        return kinds[0].compared.table.counts(sa.true()) == [counts[FETCHED + kinds[0].path]]


def _lists(output: Output, chosen: Sequence[int], name: str) -> list[Any]:
    """What the rows at some positions hold under a child's name."""
    lists: dict[int, Any] = {}
    for names, tuples, positions in output.tuples():
        if (given := meant(name, spelled := tuple(map(str, names)))) is not None:
            lists.update(zip(positions, map(itemgetter(spelled.index(given)), tuples), strict=True))
    return list(map(lists.get, chosen))


def _extra(key: str | None, child: ComparedChild, item: Item) -> list[Finding]:
    return [Finding("extra", key, child.path, found=shown(item.values))]


def _find_orphans(scratch: Scratch, kinds: Sequence[ComparedChild], result: Comparison) -> None:
    """In a table of some kinds of children. Those whose parent is extra have been found with it."""
    scratch.executescript("DROP TABLE IF EXISTS parents; CREATE TABLE parents (key TEXT PRIMARY KEY) WITHOUT ROWID")
    for child in kinds:
        child.note_parents(scratch)
    compared = kinds[0].compared
    relation = compared.table.relation

    def orphans(page: Sequence[RowTuple], columns: Sequence[Column]) -> Sequence[RowTuple]:
        for child in kinds:
            keys = compared.found_rows(projected(page, list(map(columns.index, child.own))), child.own)
            texts = {key: dump([child.path, key]) for key in set(keys)}
            distinct = list(texts)
            lacking = {distinct[at] for (at,) in scratch.execute(WITHOUT_PARENT, [dump(list(texts.values()))])}
            page = [row for row, key in zip(page, keys, strict=True) if key in lacking]
        return page

    own = list(dict.fromkeys(column for child in kinds for column in child.own))
    if sum(len(orphans(page, own)) for page in compared.pages(own)):
        for page in compared.pages(relation.columns, compared.count_and_page(PAGE_ROWS)[1]):
            for row in compared.found_rows(orphans(page, relation.columns), relation.columns):
                result.add_each([_extra(None, kinds[0], Item(dict(zip(relation.names, row, strict=True)), {}))])
    compared.database.catalog.check_unchanged(relation)
