"""Compares a chunk with the target's rows that have its keys."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain
from operator import itemgetter
from typing import Any
from zlib import crc32

import sqlalchemy as sa

from batch_assets.databases.keyed import KeyedTable
from batch_assets.model.verification import Finding
from batch_assets.ports.chunks import Outcome
from batch_assets.ports.comparison import EXPECTED, Aside, Comparer, Comparison, NeedsScan
from batch_assets.targets.table.comparison.expected import ComparedTable, Expected
from batch_assets.targets.table.comparison.sieves import sift
from batch_assets.values.columns import Kind
from batch_assets.values.tuples import RowTuple, projected

FOUND, UNCLEAR, KEY_SUM = "found", "unclear", "key sum"
KEYS_PER_QUERY = 2_000
SPARSEST_RANGE = 4


class LookupComparer(Comparer):
    """For a target with a unique index on the key. It reads no more of the target than the load wrote."""

    def __init__(self, compared: ComparedTable, key: Sequence[str]) -> None:
        self.compared = compared
        self.table = KeyedTable(compared.database, compared.table.relation, key)
        # Several source rows may then have one key, and the target holds the values of only one of them.
        self.may_merge = compared.mode != "insert" and list(key) != list(compared.source_key)
        self.sums_keys = self.may_merge and compared.request.alone

    def compare(self, outcome: Outcome, aside: Callable[[], Mapping[int, Aside]]) -> Comparison:
        result = Comparison()
        proven, rest = (0, outcome.output) if self.sums_keys else sift(self.compared, self.table, outcome, aside)
        result.counts.update({EXPECTED: proven, FOUND: proven})
        for group in self.compared.groups(outcome, rest, aside()):
            result.counts[EXPECTED] += len(group.tuples)
            if self._key_indexes(group) is None:
                result.counts[UNCLEAR] += 1
            else:
                self._compare_group(outcome, group, result)
        if not self.compared.request.alone:  # else the count of its rows shows them
            self._find_rejected(outcome, aside(), result)
        self.table.database.catalog.check_unchanged(self.table.relation)
        return result

    def _key_indexes(self, group: Expected) -> list[int] | None:
        return (
            [group.columns.index(each) for each in self.table.key]
            if set(self.table.key) <= set(group.columns)
            else None
        )

    def _compare_group(self, outcome: Outcome, group: Expected, result: Comparison) -> None:
        held = self._look_up(group, result)
        if held is group.tuples:
            result.counts[FOUND] += len(held)
            return
        absent = [at for at, row in enumerate(held) if row is None]
        changes = self._changes(group, held)
        result.counts[FOUND] += len(held) - len(absent)
        result.counts[UNCLEAR] += len(changes) * self.may_merge
        wrong = [*absent, *changes]
        for at, (key, _) in zip(wrong, outcome.chunk.pick([group.positions[at] for at in wrong]), strict=True):
            result.add(*([Finding("changed", key, *each) for each in changes.get(at, ())] or [Finding("missing", key)]))

    def _look_up(self, group: Expected, result: Comparison) -> Sequence[RowTuple | None]:
        """The target's row for each expected one. The expected rows themselves, if those are what it has."""
        indexes, compared = self._key_indexes(group) or [], self.compared
        given = [list(map(itemgetter(index), group.tuples)) for index in indexes]
        found = self._fetch(group, given)
        if not self.sums_keys and found == group.tuples:
            return group.tuples
        meanings = (
            compared.expected_meanings(v, group.columns[i], group.sources[i])
            for v, i in zip(given, indexes, strict=True)
        )
        wanted = list(zip(*meanings, strict=True))
        result.counts[UNCLEAR] += sum(None in key for key in wanted)  # no index finds it
        keys = self._found_keys(projected(found, indexes))
        held = list(map(dict(zip(keys, found, strict=True)).get, wanted))
        if compared.mode != "insert" and None in held:
            # The database took another spelling for the same key, and an update leaves the key as it is.
            alike = dict(zip(map(_folded, keys), found, strict=True))
            for at in (at for at, row in enumerate(held) if row is None):
                if (row := alike.get(_folded(wanted[at]))) is not None:
                    held[at] = tuple(group.tuples[at][i] if i in indexes else value for i, value in enumerate(row))
        if self.sums_keys:
            result.counts[KEY_SUM] += _key_sum(key for key, row in zip(wanted, held, strict=True) if row is not None)
        return held

    def _found_keys(self, keys: Sequence[RowTuple]) -> list[tuple[str | None, ...]]:
        columns = map(self.compared.found_meanings, zip(*keys, strict=True), self.table.key)
        return list(zip(*columns, strict=True))

    def _fetch(self, group: Expected, given: Sequence[Sequence[Any]]) -> list[RowTuple]:
        """At least the rows with these keys. Whether a row has the right key is decided afterwards, by meaning."""
        table, queries = self.table, self.table.database.queries
        keys = self.compared.bound_keys(given, table.key)
        query = table.select(group.columns)
        is_numbered = [column.kind for column in table.key] == [Kind.INTEGER]
        if is_numbered and set(map(type, chain.from_iterable(keys))) == {int}:
            (low,), (high,) = min(keys), max(keys)
            if high - low < SPARSEST_RANGE * len(keys):
                return queries.fetch(query.where(table.from_on([low]), table.between(None, [high])), group.columns)
        parts = (keys[start : start + KEYS_PER_QUERY] for start in range(0, len(keys), KEYS_PER_QUERY))
        return [row for part in parts for row in queries.fetch(query.where(table.among(part)), group.columns)]

    def _changes(
        self, group: Expected, held: Sequence[RowTuple | None]
    ) -> dict[int, list[tuple[str, str | None, str | None]]]:
        """By a row's index: each column that differs, with the expected and the found meaning."""
        compared, tuples = self.compared, group.tuples
        unequal = [at for at, row in enumerate(held) if row is not None and row != tuples[at]]
        changes: dict[int, list[tuple[str, str | None, str | None]]] = {}
        if not unequal:
            return changes
        ours, theirs = (
            zip(*(tuples[at] for at in unequal), strict=True),
            zip(*(held[at] or () for at in unequal), strict=True),
        )
        for column, source, given, found in zip(group.columns, group.sources, ours, theirs, strict=True):
            if given == found or compared.read_the_same(given, found, column):
                continue
            pairs = zip(
                compared.expected_meanings(given, column, source), compared.found_meanings(found, column), strict=True
            )
            for at, value, stored, (should, does) in zip(unequal, given, found, pairs, strict=True):
                if should != does and value != stored:
                    changes.setdefault(at, []).append((column.name, should, does))
        return dict(sorted(changes.items()))

    def _find_rejected(self, outcome: Outcome, aside: Mapping[int, Aside], result: Comparison) -> None:
        """Unless it has the source's own key, the row there must be equal too: it may be another's."""
        for group in self.compared.rejected(outcome, aside):
            if self._key_indexes(group) is None:
                continue
            held = self._look_up(group, Comparison())
            if present := [at for at, row in enumerate(held) if row is not None]:
                others = (
                    () if self.compared.keeps_source_key(outcome, self.table.key_names) else self._changes(group, held)
                )
                for key, _ in outcome.chunk.pick([group.positions[at] for at in present if at not in others]):
                    result.add(Finding("extra", key))

    def finish(self, counts: Mapping[str, int], kept: Iterable[str]) -> Comparison:
        table = self.table
        if counts[UNCLEAR]:
            raise NeedsScan("Some rows have no key of their own.")
        if self.compared.request.alone:
            if (rows := table.counts(sa.true())[0]) != counts[FOUND]:
                raise NeedsScan(f"The target has {rows:,} rows, and {counts[FOUND]:,} were found by their keys.")
            pages = table.database.queries.stream(table.select(table.key), table.key) if self.sums_keys else ()
            if sum(_key_sum(self._found_keys(page)) for page in pages) != counts[KEY_SUM]:
                raise NeedsScan("The target has other keys than those that were found.")
        return Comparison()


def _folded(key: Sequence[str | None]) -> tuple[str | None, ...]:
    return tuple(text and text.rstrip(" ").casefold() for text in key)


def _key_sum(keys: Iterable[tuple[str | None, ...]]) -> int:
    return sum(crc32(ascii(key).encode()) for key in keys)
