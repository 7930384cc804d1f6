"""Compares a chunk with the target's rows that have its keys."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import itemgetter

import sqlalchemy as sa

from batch_assets.databases.keyed import KeyedTable
from batch_assets.model.verification import Finding
from batch_assets.ports.chunks import Outcome
from batch_assets.ports.comparison import EXPECTED, Aside, Comparer, Comparison, NeedsScan
from batch_assets.targets.table.comparison.expected import ComparedTable, Expected
from batch_assets.targets.table.comparison.fetching import fetch, folded, key_sum
from batch_assets.targets.table.comparison.sieves import sift
from batch_assets.values.tuples import RowTuple, projected

FOUND, UNCLEAR, KEY_SUM = "found", "unclear", "key sum"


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
        changes = self.compared.changes(group, held)
        result.counts[FOUND] += len(held) - len(absent)
        result.counts[UNCLEAR] += len(changes) * self.may_merge
        wrong = [*absent, *changes]
        for at, (key, _) in zip(wrong, outcome.chunk.pick([group.positions[at] for at in wrong]), strict=True):
            result.add(*([Finding("changed", key, *each) for each in changes.get(at, ())] or [Finding("missing", key)]))

    def _look_up(self, group: Expected, result: Comparison) -> Sequence[RowTuple | None]:
        """The target's row for each expected one. The expected rows themselves, if those are what it has."""
        indexes, compared = self._key_indexes(group) or [], self.compared
        given = [list(map(itemgetter(index), group.tuples)) for index in indexes]
        found = fetch(self.table, group.columns, compared.bound_keys(given, self.table.key))
        if not self.sums_keys and found == group.tuples:
            return group.tuples
        meanings = (
            compared.expected_meanings(v, group.columns[i], group.sources[i])
            for v, i in zip(given, indexes, strict=True)
        )
        wanted = list(zip(*meanings, strict=True))
        result.counts[UNCLEAR] += sum(None in key for key in wanted)  # no index finds it
        keys = compared.found_rows(projected(found, indexes), self.table.key)
        held = list(map(dict(zip(keys, found, strict=True)).get, wanted))
        if compared.mode != "insert" and None in held:
            # The database took another spelling for the same key, and an update leaves the key as it is.
            alike = dict(zip(map(folded, keys), found, strict=True))
            for at in (at for at, row in enumerate(held) if row is None):
                if (row := alike.get(folded(wanted[at]))) is not None:
                    held[at] = tuple(group.tuples[at][i] if i in indexes else value for i, value in enumerate(row))
        if self.sums_keys:
            result.counts[KEY_SUM] += key_sum(key for key, row in zip(wanted, held, strict=True) if row is not None)
        return held

    def _find_rejected(self, outcome: Outcome, aside: Mapping[int, Aside], result: Comparison) -> None:
        """Unless it has the source's own key, the row there must be equal too: it may be another's."""
        for group in self.compared.rejected(outcome, aside):
            if self._key_indexes(group) is None:
                continue
            held = self._look_up(group, Comparison())
            if present := [at for at, row in enumerate(held) if row is not None]:
                others = (
                    ()
                    if self.compared.keeps_source_key(outcome, self.table.key_names)
                    else self.compared.changes(group, held)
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
            if sum(key_sum(self.compared.found_rows(page, table.key)) for page in pages) != counts[KEY_SUM]:
                raise NeedsScan("The target has other keys than those that were found.")
        return Comparison()
