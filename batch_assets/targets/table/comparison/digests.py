"""Compares a target that has no index to look rows up by: the digests of all rows must have the same sum."""

import json
import marshal
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from hashlib import blake2s
from itertools import compress, repeat
from typing import TYPE_CHECKING

import sqlalchemy as sa

from batch_assets.ports.chunks import Outcome
from batch_assets.ports.comparison import EXPECTED, Aside, Comparer, Comparison, NeedsScan
from batch_assets.targets.table.comparison import bulk
from batch_assets.targets.table.comparison.expected import PAGE_ROWS, ComparedTable
from batch_assets.values.columns import Column

if TYPE_CHECKING:
    import polars as pl

SUM = "sum "
"""Among the counts, before the form in which rows were digested, and their columns."""
BULK_ROWS = 50_000
UNSHARED = 2
"""The last format of `marshal` in which equal values give equal bytes."""
MODULUS = 2**62


class DigestComparer(Comparer):
    """For a target that should hold nothing else. It can only tell that all is right, and leaves the rest to a scan."""

    def __init__(self, compared: ComparedTable) -> None:
        self.compared = compared
        self.table = compared.table
        self.queries = compared.database.queries
        self._in_bulk = self.queries.can_slice(self.table.relation)

    def compare(self, outcome: Outcome, aside: Callable[[], Mapping[int, Aside]]) -> Comparison:
        result = Comparison()
        for form, columns, rows, total in self._sums(outcome, aside):
            if rows:
                name = SUM + json.dumps([form, *(column.name for column in columns)])
                result.counts.update({EXPECTED: rows, name: total % MODULUS or MODULUS})
        return result

    def _sums(
        self, outcome: Outcome, aside: Callable[[], Mapping[int, Aside]]
    ) -> Iterator[tuple[str, Sequence[Column], int, int]]:
        compared = self.compared

        def wanted() -> list[bool]:
            unwanted = aside()
            return [position not in unwanted for position in outcome.output.positions()]

        if self._in_bulk and (copied := bulk.as_copy(compared, outcome, ())):
            rows = list(compress(copied[1].rows(), wanted()) if aside() else copied[1].rows())
            yield "copy", copied[0], len(rows), _of_bytes(rows)
        elif self._in_bulk and (framed := bulk.as_frame(compared, outcome)):
            frame = framed[1].filter(wanted()) if aside() else framed[1]
            yield "frame", framed[0], len(frame), _of_frame(frame)
        else:
            for columns, sources, tuples, _ in compared.groups(outcome, outcome.output, aside()):
                meanings = map(compared.expected_meanings, zip(*tuples, strict=True), columns, sources)
                yield "meanings", columns, len(tuples), _of_meanings(meanings)

    def finish(self, counts: Mapping[str, int], kept: Iterable[str]) -> Comparison:
        names = [name for name in counts if name.startswith(SUM)]
        if len(names) != 1:
            raise NeedsScan("The rows do not all have the same columns and types.")
        form, *columns = json.loads(names[0].removeprefix(SUM))
        with self.table.database.snapshot():
            count, rows = self.compared.count_and_page(BULK_ROWS)
            if count != counts[EXPECTED]:
                raise NeedsScan(f"The target has {count:,} rows, and should have {counts[EXPECTED]:,}.")
            total = sum(self._held(form, list(map(self.table.column, columns)), count, rows))
        self.table.database.catalog.check_unchanged(self.table.relation)
        if (total - counts[names[0]]) % MODULUS:
            raise NeedsScan("The target's rows have another digest than the expected ones.")
        return Comparison()

    def _held(self, form: str, columns: Sequence[Column], count: int, rows: int) -> Iterator[int]:
        table = self.table
        if form == "meanings":
            for page in self.queries.stream(table.select(columns), columns, min(rows, PAGE_ROWS)):
                yield _of_meanings(map(self.compared.found_meanings, zip(*page, strict=True), columns))
            return
        for condition in self.queries.slices(table.table, -(-count // rows)):
            query = sa.select(*(table.table.c[column.name] for column in columns)).where(condition)
            if form == "copy":
                yield _of_bytes(self.queries.fetch_copy(query, columns).rows())
            elif (frame := self.queries.fetch_frame(query, columns)) is not None:
                yield _of_frame(frame)
            else:
                raise NeedsScan("The target has a value that no frame holds.")


def _of_bytes(rows: Iterable[bytes]) -> int:
    return sum(array("Q", b"".join([blake2s(row).digest() for row in rows]))[::4])


def _of_meanings(columns: Iterable[Sequence[str | None]]) -> int:
    return _of_bytes(map(marshal.dumps, zip(*columns, strict=True), repeat(UNSHARED)))


def _of_frame(frame: "pl.DataFrame") -> int:
    """Hashed twice, or values that changed places between rows might leave the sum as it is."""
    return int(frame.hash_rows().hash(1).sum())
