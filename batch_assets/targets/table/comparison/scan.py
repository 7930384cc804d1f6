"""Compares by reading the whole target, for one with no unique key, or with rows that nobody expected."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple, TypeAlias

from batch_assets.databases.scratch import Scratch, open_scratch
from batch_assets.model.verification import Finding
from batch_assets.ports.chunks import Outcome
from batch_assets.ports.comparison import EXPECTED, TWINS, Aside, Comparer, Comparison
from batch_assets.targets.items import shown
from batch_assets.targets.table.comparison.expected import PAGE_ROWS, ComparedTable, Expected
from batch_assets.targets.table.comparison.pieces import dump, packed, unpacked
from batch_assets.values.codec import key_text
from batch_assets.values.tuples import projected

SHAPE = "shape "
"""Among the counts, before the names of the columns that some expected rows have."""
# What a row in the scratch table is. A rejected one has the source's values, and may be known by its key alone.
WANTED, REJECTED, REJECTED_BY_KEY, HELD = range(4)
Values: TypeAlias = dict[str, str | None]

# Of each key, only those rows that are not simply there once, and as expected.
UNEVEN = f"""
SELECT key, role, shape, row, count(*), min(source_key) FROM rows WHERE key IN (
    SELECT key FROM rows GROUP BY key
    HAVING NOT (count(*) = 2 AND sum(role = {WANTED}) = 1 AND sum(role = {HELD}) = 1 AND min(row) = max(row))
        AND (? OR min(role) < {HELD})
) GROUP BY key, role, shape, row ORDER BY key
"""


class Alike(NamedTuple):
    """Equal rows."""

    values: Values
    rows: int
    key: str | None


class ScanComparer(Comparer):
    """Each chunk's rows are kept in the ledger. `finish` sorts them and the target's by key, on the local disk."""

    def __init__(self, compared: ComparedTable) -> None:
        self.compared = compared
        self.table = compared.table

    def compare(self, outcome: Outcome, aside: Callable[[], Mapping[int, Aside]]) -> Comparison:
        result, compared = Comparison(), self.compared
        groups = list(compared.groups(outcome, outcome.output, aside()))
        keys = outcome.chunk.keys()
        for group in groups:
            shape = dump([column.name for column in group.columns])
            result.counts.update({EXPECTED: len(group.tuples), SHAPE + shape: 1})
            result.kept += self._pieces(group, WANTED, keys)
        for group in compared.rejected(outcome, aside()):
            role = REJECTED_BY_KEY if compared.keeps_source_key(outcome, compared.source_key) else REJECTED
            result.kept += self._pieces(group, role, keys)
        return result

    def _pieces(self, group: Expected, role: int, keys: Sequence[str]) -> Iterator[str]:
        columns = map(self.compared.expected_meanings, zip(*group.tuples, strict=True), group.columns, group.sources)
        rows = list(zip(map(keys.__getitem__, group.positions), *columns, strict=True))
        return packed([role, [column.name for column in group.columns]], rows)

    def finish(self, counts: Mapping[str, int], kept: Iterable[str]) -> Comparison:
        shapes = [json.loads(name.removeprefix(SHAPE)) for name in counts if name.startswith(SHAPE)]
        names = [name for name in self.table.relation.names if any(name in shape for shape in shapes)]
        common = [name for name in names if all(name in shape for shape in shapes)]
        if not shapes:  # then all that it holds is extra, or another's
            names = common = list(self.table.relation.names)
        key = self.compared.key_among(common)
        result = Comparison()
        with closing(open_scratch()) as scratch:
            scratch.execute("CREATE TABLE rows (key TEXT, role INTEGER, shape TEXT, row TEXT, source_key TEXT)")
            self._add_expected(scratch, kept, names, key or common)
            self._add_held(scratch, names, key or common)
            found = scratch.execute(UNEVEN, [self.compared.request.alone])
            for value, entries in groupby(found, itemgetter(0)):
                roles: list[list[Alike]] = [[], [], [], []]
                for _, role, shape, row, rows, source_key in entries:
                    values = dict(zip(json.loads(shape) if shape else names, json.loads(row), strict=True))
                    roles[role].append(Alike(values, rows, source_key and json.loads(source_key)))
                if list(key) != list(self.compared.source_key):
                    roles[REJECTED], roles[REJECTED_BY_KEY] = roles[REJECTED] + roles[REJECTED_BY_KEY], []
                self._judge(key_text(json.loads(value)) if key else None, roles, result)
        return result

    def _add_expected(self, scratch: Scratch, kept: Iterable[str], names: Sequence[str], key: Sequence[str]) -> None:
        for piece in kept:
            (role, given), rows = unpacked(piece)
            if set(key) <= set(given):
                own = [name for name in names if name in given]
                keys, values = (map(dump, projected(rows, [given.index(n) + 1 for n in each])) for each in (key, own))
                entries = zip(keys, values, map(dump, map(itemgetter(0), rows)), strict=True)
                shape = None if own == names else dump(own)
                scratch.executemany(
                    "INSERT INTO rows VALUES (?, ?, ?, ?, ?)", ((k, role, shape, v, s) for k, v, s in entries)
                )

    def _add_held(self, scratch: Scratch, names: Sequence[str], key: Sequence[str]) -> None:
        table, columns = self.table, list(map(self.table.column, names))
        _, rows = self.compared.count_and_page(PAGE_ROWS)
        for page in table.database.queries.stream(table.select(columns), columns, rows):
            held = list(zip(*map(self.compared.found_meanings, zip(*page, strict=True), columns), strict=True))
            entries = zip(map(dump, projected(held, list(map(names.index, key)))), map(dump, held), strict=True)
            scratch.executemany(f"INSERT INTO rows (key, role, row) VALUES (?, {HELD}, ?)", entries)
        table.database.catalog.check_unchanged(table.relation)

    def _judge(self, key: str | None, roles: Sequence[list[Alike]], result: Comparison) -> None:
        """All rows that have one key. With no key, those that are equal in the columns that all rows have."""
        wanted, held = sorted(roles[WANTED], key=lambda each: -len(each.values)), roles[HELD]
        if self.compared.mode != "insert" and wanted:
            self._judge_updated(wanted, held, result)
            return
        lacking, spare = _unmatched(wanted, held)
        while key is not None and lacking and spare:
            rows = min(lacking[-1].rows, spare[-1].rows)
            result.add(*_changes(lacking[-1], spare[-1]), rows=rows)
            for side in (lacking, spare):
                side[-1:] = [side[-1]._replace(rows=left)] if (left := side[-1].rows - rows) else []
        for each in lacking:
            result.add(Finding("missing", each.key, expected=None if key else _shown(each)), rows=each.rows)
        for each in spare:
            twin = next((other for other in wanted if key is not None or _holds(each, other)), None)
            rejected = [*roles[REJECTED_BY_KEY], *(other for other in roles[REJECTED] if _holds(each, other))]
            if twin is not None:
                result.add(Finding("doubled", twin.key, found=_shown(each)), rows=each.rows)
                result.counts[TWINS] += each.rows * (key is not None and _holds(each, twin))
            elif rejected or self.compared.request.alone:
                result.add(Finding("extra", rejected[0].key if rejected else key, found=_shown(each)), rows=each.rows)

    def _judge_updated(self, wanted: Sequence[Alike], held: Sequence[Alike], result: Comparison) -> None:
        """Of several source rows with one key, any may have been the last."""
        if not held:
            result.add(Finding("missing", wanted[-1].key))
        for each in held:
            if not any(_holds(each, other) for other in wanted):
                result.add(*_changes(wanted[-1], each), rows=each.rows)


def _holds(held: Alike, wanted: Alike) -> bool:
    return wanted.values.items() <= held.values.items()


def _unmatched(wanted: Sequence[Alike], held: Sequence[Alike]) -> tuple[list[Alike], list[Alike]]:
    """What is left of both once equal rows are paired."""
    by_names: dict[tuple[str, ...], dict[tuple[str | None, ...], list[int]]] = {}
    left, lacking = Counter({at: each.rows for at, each in enumerate(held)}), []
    for each in wanted:
        names, rows = tuple(each.values), each.rows
        if names not in by_names:
            for at, other in enumerate(held):
                by_names.setdefault(names, {}).setdefault(tuple(map(other.values.get, names)), []).append(at)
        for at in by_names.get(names, {}).get(tuple(each.values.values()), ()):
            paired = min(rows, left[at])
            rows, left[at] = rows - paired, left[at] - paired
        lacking += [each._replace(rows=rows)] if rows else []
    return lacking, [held[at]._replace(rows=rows) for at, rows in left.items() if rows]


def _changes(wanted: Alike, held: Alike) -> list[Finding]:
    pairs = ((name, value, held.values[name]) for name, value in wanted.values.items())
    return [Finding("changed", wanted.key, *pair) for pair in pairs if pair[1] != pair[2]]


def _shown(row: Alike) -> str:
    return shown(row.values)
