"""Compares each row with the target's row that its entry in the key map names."""

import json
from ast import literal_eval
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import Any

import sqlalchemy as sa

from batch_assets.databases.scratch import Scratch, open_scratch
from batch_assets.model.verification import Finding
from batch_assets.ports.chunks import Outcome
from batch_assets.ports.comparison import EXPECTED, Aside, Comparer, Comparison, MappedKeys, NeedsScan, Unverifiable
from batch_assets.targets.items import shown
from batch_assets.targets.table.comparison.expected import PAGE_ROWS, ComparedTable, Expected
from batch_assets.targets.table.comparison.fetching import Meanings, folded, key_sum
from batch_assets.targets.table.comparison.pieces import dump, packed, taken_out
from batch_assets.targets.table.comparison.rivals import Faults, Rivals
from batch_assets.values.codec import key_text
from batch_assets.values.spelling import Spelling
from batch_assets.values.tuples import RowTuple, projected

FOUND, KEY_SUM = "found by entry", "sum of entries"
SOUGHT, REJECTED = "sought", "rejected"
SHARED = """
SELECT key, source_key, first FROM entries JOIN (
    SELECT key, min(source_key) AS first FROM entries WHERE ? OR NOT is_left GROUP BY key HAVING count(*) > 1
) USING (key) WHERE source_key <> first AND (? OR NOT is_left)
"""
UNKNOWN = """
SELECT given.key, (SELECT min(source_key) FROM entries WHERE key = given.value) FROM json_each(?) given
WHERE NOT EXISTS (SELECT 1 FROM entries WHERE key = given.value AND (is_left OR ?))
    AND NOT EXISTS (SELECT 1 FROM sought WHERE key = given.value)
"""


class MappedComparer(Comparer):
    def __init__(self, compared: ComparedTable, key: Sequence[str], keys: MappedKeys, *, is_new: bool) -> None:
        """`key` names the columns whose values the key map has. `is_new` says that the database fills them."""
        self.compared = compared
        self.request = compared.request
        self.key = list(map(compared.table.column, key))
        self.keys = keys
        self.is_new = is_new
        self.rivals = Rivals("rivals", possible=compared.may_merge, scans=self.request.scans)
        self.entries: dict[int, RowTuple] = {}
        """By position, the target keys of the last chunk's rows."""

    def compare(self, outcome: Outcome, aside: Callable[[], Mapping[int, Aside]]) -> Comparison:
        result, compared = Comparison(), self.compared
        groups, keys = list(compared.groups(outcome, outcome.output, aside())), outcome.chunk.keys()
        known = self.keys.find([keys[at] for group in groups for at in group.positions])
        self.entries = {}
        for group in groups:
            result.counts[EXPECTED] += len(group.tuples)
            self._compare_group(group, keys, [known.get(keys[at]) for at in group.positions], result)
        for group in () if self.request.alone else compared.rejected(outcome, aside()):
            self._keep_rejected(outcome, group, result)
        compared.database.catalog.check_unchanged(compared.table.relation)
        return result

    def _compare_group(self, group: Expected, keys: Sequence[str], mapped: Sequence[Any], result: Comparison) -> None:
        compared, entries = self.compared, list(map(self._values, mapped))
        self.entries.update(zip(group.positions, entries, strict=True))
        wanted = compared.found_rows(entries, self.key)
        found = compared.rows_with(self.key, entries, group.columns, Spelling())
        if compared.mode != "insert":  # an update leaves the key as it was spelled
            alike = {folded(key): key for key in found}
            wanted = [key if key in found else alike.get(folded(key), key) for key in wanted]
        held = [found.get(key, ()) if None not in key else () for key in wanted]
        wrong: dict[int, list[Sequence[Finding]]] = {}
        for nth in range(max(map(len, held)) if compared.mode != "insert" else 1):
            rows = [each[nth] if nth < len(each) else None for each in held]
            for at, changes in compared.changes(group, rows).items():
                if changes := list(filter(self._counts, changes)):
                    wrong.setdefault(at, []).append(
                        [Finding("changed", keys[group.positions[at]], *c) for c in changes]
                    )
        for at, each in enumerate(held):
            if not each:
                result.add(Finding("missing", keys[group.positions[at]]))
            elif len(each) > 1 and compared.mode == "insert":
                result.add_each([[Finding("doubled", keys[group.positions[at]])]] * (len(each) - 1))
        self._add(group, wanted, wrong, result)
        sought = [key for key in wanted if None not in key]
        result.counts.update({FOUND: sum(map(len, held)), KEY_SUM: key_sum(map(self._identity, sought))})
        if self.request.scans and sought:
            result.kept += packed(None, [ascii(self._identity(key)) for key in sought], SOUGHT)

    def _values(self, target_key: Any) -> RowTuple:
        values = target_key if isinstance(target_key, tuple) else (target_key,)
        return values if len(values) == len(self.key) else (None,) * len(self.key)

    def _identity(self, key: Meanings) -> Meanings:
        return key if self.compared.mode == "insert" else folded(key)

    def _counts(self, change: tuple[str, str | None, str | None]) -> bool:
        is_matched_by = self.compared.mode != "insert" and change[0] in self.compared.table.key_names
        return not (is_matched_by and folded(change[1:2]) == folded(change[2:]))

    def _add(self, group: Expected, keys: Sequence[Meanings], wrong: Mapping[int, Faults], result: Comparison) -> None:
        """Rivals have the same entry, and the same values in the columns by which an update found their row."""
        rivals = {}
        if self.rivals.possible and self.request.scans:
            rivals = dict(enumerate(zip(keys, self.compared.update_keys(group), strict=True)))
        self.rivals.add(result, rivals, wrong)

    def _keep_rejected(self, outcome: Outcome, group: Expected, result: Comparison) -> None:
        """Among others' rows, one that no entry accounts for is extra if it has their key, or all their values."""
        compared, names = self.compared, [column.name for column in group.columns]
        rows, keys = compared.expected_rows(group), outcome.chunk.keys()
        if (key := compared.source_key) and set(key) <= set(names) and compared.keeps_source_key(outcome, key):
            names, rows = list(key), projected(rows, list(map(names.index, key)))
        if names:
            result.kept += packed(names, list(zip(rows, (keys[at] for at in group.positions), strict=True)), REJECTED)

    def finish(self, counts: Mapping[str, int], kept: Iterable[str]) -> Comparison:
        result, alone, scans = Comparison(), self.request.alone, self.request.scans
        with closing(open_scratch()) as scratch:
            shapes = self._read_kept(scratch, counts, kept)
            self.rivals.settle(scratch, result)
            owed, total, left = self._read_entries(scratch)
            if total != counts[KEY_SUM] and alone and not scans:
                raise NeedsScan("The key map has other rows than the source now gives.")
            is_right = not (counts["missing"] or counts["changed"] or result.counts["changed"])
            if total != counts[KEY_SUM] and not alone and owed == counts[EXPECTED] and is_right:
                raise Unverifiable("The source and the processor now give other rows than the load wrote.")
            if self.compared.mode == "insert":
                self._find_shared(scratch, result)
            has_others = alone and not self._holds_only_those_found(counts, result, left)
            if has_others or (shapes and self.request.has_surplus()):
                self._find_extra(scratch, shapes, result)
        return result

    def _holds_only_those_found(self, counts: Mapping[str, int], result: Comparison, left: int) -> bool:
        """Its number of rows shows that, unless one may have been found twice."""
        is_countable = self.compared.mode == "insert" and not (left or result.counts["doubled"])
        return is_countable and self.compared.table.counts(sa.true())[0] == counts[FOUND]

    def _read_kept(self, scratch: Scratch, counts: Mapping[str, int], kept: Iterable[str]) -> set[tuple[str, ...]]:
        """Gives the columns by which rejected rows are known."""
        scratch.execute("CREATE TABLE sought (key TEXT PRIMARY KEY) WITHOUT ROWID")
        scratch.execute("CREATE TABLE rejected (row TEXT PRIMARY KEY, source_key TEXT) WITHOUT ROWID")
        shapes = set()

        def sought(_: object, keys: list[Any]) -> None:
            scratch.executemany("INSERT OR IGNORE INTO sought VALUES (?)", zip(keys))

        def rejected(names: list[str], rows: list[Any]) -> None:
            shapes.add(tuple(names))
            entries = ((dump([names, row]), dump(key)) for row, key in rows)
            scratch.executemany("INSERT OR IGNORE INTO rejected VALUES (?, ?)", entries)

        others = self.rivals.collect(scratch, counts, kept)
        deque(taken_out(taken_out(others, SOUGHT, sought), REJECTED, rejected), 0)
        return shapes

    def _read_entries(self, scratch: Scratch) -> tuple[int, int, int]:
        """How many rows the load answers for, the sum of their keys, and how many it has left as they were."""
        scratch.execute("CREATE TABLE entries (key TEXT, source_key TEXT, is_left INTEGER)")
        owed = total = left = 0
        for page in self.keys.entries():
            keys = map(self._identity, self.compared.found_rows([self._values(e.target_key) for e in page], self.key))
            rows = [(key, each) for key, each in zip(keys, page, strict=True) if None not in key]
            own = [key for key, each in rows if not each.is_left]
            owed, total, left = owed + len(own), total + key_sum(own), left + len(rows) - len(own)
            entries = ((ascii(key), each.source_key, each.is_left) for key, each in rows)
            scratch.executemany("INSERT INTO entries VALUES (?, ?, ?)", entries)
        scratch.execute("CREATE INDEX by_key ON entries (key)")
        return owed, total, left

    def _find_shared(self, scratch: Scratch, result: Comparison) -> None:
        """A row's own key may be one that another had, which was deleted since. A new key may not."""
        for key, source_key, first in scratch.execute(SHARED, [self.is_new] * 2):
            words = f"the key map has {key_text(literal_eval(key))} for it, and for the row with key {first}"
            result.add_each([[Finding("doubled", source_key, found=words)]])

    def _find_extra(self, scratch: Scratch, shapes: Iterable[tuple[str, ...]], result: Comparison) -> None:
        """Reads the whole target. In a scan, an entry that no source row asked for accounts for nothing."""
        compared, relation, alone = self.compared, self.compared.table.relation, self.request.alone
        by_entry = not (alone and self.request.scans)
        indexes, find = list(map(relation.columns.index, self.key)), partial(scratch.execute, UNKNOWN)
        for page in compared.pages(relation.columns, compared.count_and_page(PAGE_ROWS)[1]):
            keys = compared.found_rows(projected(page, indexes), self.key)
            unknown = find([dump([ascii(self._identity(key)) for key in keys]), by_entry]).fetchall()
            rows = compared.found_rows([page[at] for at, _ in unknown], relation.columns)
            for (at, source_key), row in zip(unknown, rows, strict=True):
                values = dict(zip(relation.names, row, strict=True))
                if (key := source_key or _rejected_as(scratch, shapes, values)) or alone:
                    result.add(Finding("extra", key or key_text(keys[at]), found=shown(values)))
        compared.database.catalog.check_unchanged(relation)


def _rejected_as(scratch: Scratch, shapes: Iterable[tuple[str, ...]], values: Mapping[str, str | None]) -> str | None:
    """The SOURCE_KEY of a rejected row that has these values."""
    rows = (dump([names, list(map(values.get, names))]) for names in shapes)
    found = (key for row in rows for (key,) in scratch.execute("SELECT source_key FROM rejected WHERE row = ?", [row]))
    return next(map(json.loads, found), None)
