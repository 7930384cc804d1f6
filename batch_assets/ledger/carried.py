"""The corrections that a load has taken over from earlier ones, and how many of them it could apply."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

import sqlalchemy as sa

from batch_assets.ledger.loads import Load
from batch_assets.ledger.paging import PAGE_ROWS, pages, size_of
from batch_assets.ledger.schema import carried
from batch_assets.ledger.store import Store, digest
from batch_assets.model.corrections import Carried
from batch_assets.model.summary import CarriedCounts
from batch_assets.values.codec import pack, unpack

MOST_MARKS = 2**23
c = carried.c


class CarriedCorrections(Store):
    """Keys are as the ledger stores them."""

    _marks: tuple[str, bytearray] | None = None

    def add(self, load: Load, rows: Iterable[tuple[str, Carried]]) -> None:
        """Call it in the transaction that stores the plan."""
        packed = ((key, len(cells), pack(cells)) for key, cells in rows)
        for page in pages((row, len(row[0]) + len(row[2]) + 2_000) for row in packed):
            values = [
                {"key_hash": digest(key), "source_key": key, "offered": n, "cells": text} for key, n, text in page
            ]
            self.execute(carried.insert().values(load_id=load.id), values)

    def find(self, load: Load, keys: Sequence[str]) -> dict[str, Carried]:
        found = dict[str, Carried]()
        if load.planned.carried:
            size = len(marks := self._marks_of(load))
            hashes = [digest(key) for key in keys if marks[hash(key) % size]]
            for start in range(0, len(hashes), PAGE_ROWS):
                found |= self._read(load, hashes[start : start + PAGE_ROWS])
        return found

    def all(self, load: Load) -> Iterator[tuple[str, Carried]]:
        for page in self._heads(load):
            for hashes in pages((row.key_hash, row.size) for row in page):
                yield from self._read(load, hashes).items()

    def _read(self, load: Load, hashes: Sequence[str]) -> dict[str, Carried]:
        query = sa.select(c.source_key, c.cells).where(c.load_id == load.id, c.key_hash.in_(hashes))
        return {row.source_key: unpack(row.cells) for row in self.execute(query)}

    def _heads(self, load: Load) -> Iterator[Sequence[sa.Row[tuple[str, str, int]]]]:
        query = sa.select(c.key_hash, c.source_key, size_of(c.cells)).where(c.load_id == load.id)
        query, after = query.order_by(c.key_hash).limit(PAGE_ROWS), ""
        while load.planned.carried and (page := self.execute(query.where(c.key_hash > after)).all()):
            yield page
            after = page[-1].key_hash

    def _marks_of(self, load: Load) -> bytearray:
        """Spares the query for nearly all keys that have no correction, in bounded memory."""
        if self._marks is None or self._marks[0] != load.uid:
            marks = bytearray(min(MOST_MARKS, 1_000 * load.planned.carried))
            for page in self._heads(load):
                for row in page:
                    marks[hash(row.source_key) % len(marks)] = 1
            self._marks = load.uid, marks
        return self._marks[1]

    def count_applied(self, load: Load, applied: Mapping[str, int]) -> None:
        """By key, for rows that were read. Call it in their chunk's transaction."""
        hashes = defaultdict[int, list[str]](list)
        for key, count in applied.items():
            hashes[count].append(digest(key))
        for count, those in hashes.items():
            for start in range(0, len(those), PAGE_ROWS):
                chosen = c.key_hash.in_(those[start : start + PAGE_ROWS])
                self.execute(carried.update().where(c.load_id == load.id, chosen).values(applied=count))

    def counts(self, load: Load) -> CarriedCounts | None:
        """None for a load that was planned to take none over."""
        if load.plan is None or not (load.plan.carried or load.plan.corrections_from):
            return None
        query = sa.select(sa.func.sum(c.applied), sa.func.sum(c.offered - c.applied)).where(c.load_id == load.id)
        applied, outdated = (int(each or 0) for each in self.execute(query).one())
        return CarriedCounts(applied, outdated, load.plan.carried - applied - outdated)
