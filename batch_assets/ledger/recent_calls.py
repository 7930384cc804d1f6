"""A process's own memory of its latest calls, by which it sees that the ledger has lost commits."""

from collections import OrderedDict
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

import sqlalchemy as sa

from batch_assets.databases import Database
from batch_assets.errors import BatchAssetsError
from batch_assets.ledger.calls import PAGE
from batch_assets.ledger.loads import Load, Loads
from batch_assets.ledger.schema import calls
from batch_assets.ledger.store import Store
from batch_assets.limits import REMEMBERED_CALLS
from batch_assets.model.status import Status


class RecentCalls(Store):
    """Entries of the journal as they were committed, the newest last."""

    def __init__(self, database: Database) -> None:
        super().__init__(database)
        self._load_uid = ""
        self._unchecked = 0
        self._entries: OrderedDict[tuple[int, str], dict[str, Any]] = OrderedDict()

    def add(self, intents: Iterable[dict[str, Any]]) -> None:
        for intent in intents:
            self._entries[intent["round"], intent["key_hash"]] = intent
            self._unchecked += 1
        while len(self._entries) > REMEMBERED_CALLS:
            self._entries.popitem(last=False)

    def end(self, round: int, ends: Iterable[Mapping[str, Any]]) -> None:
        for end in ends:
            if entry := self._entries.get((round, end["hash"])):
                entry.update({name: value for name, value in end.items() if name != "hash"})

    def withdraw(self, round: int, hashes: Iterable[str]) -> None:
        for hash in hashes:
            self._entries.pop((round, hash), None)

    def check(self, load: Load) -> None:
        """If the journal has gone back, stop the load, and put back what is remembered."""
        if load.uid != self._load_uid:
            self._load_uid = load.uid
            self._entries.clear()
        # Commits are lost from some moment on, so of those that were there last time, the newest speaks for all.
        if not self._lost(load, list(islice(reversed(self._entries), self._unchecked + 1))):
            self._unchecked = 0
            return
        lost = [self._entries[key] for key in self._lost(load, list(self._entries))]
        words = (
            f"The ledger has lost commits, as after a failover to a replica that lagged. It had forgotten at least "
            f"{len(lost):,} rows that one process had sent, from the key {lost[0]['source_key']} on. Each process puts "
            f"back its last {REMEMBERED_CALLS:,} if it notices, but a resume sends any others a second time. "
            "Compare the other system with the report's result keys before you run it again, and give the ledger a "
            "synchronous replica."
        )
        Loads(self.database).request_stop(load, Status.FAILED, words)
        columns = dict.fromkeys(calls.c.keys())
        with self.database.durable_transaction("journal"):
            self.execute(calls.insert(), [columns | entry for entry in lost])
        raise BatchAssetsError(words)

    def _lost(self, load: Load, keys: list[tuple[int, str]]) -> list[tuple[int, str]]:
        c, stored = calls.c, set[tuple[int, str]]()
        for start in range(0, len(keys), PAGE):
            hashes = [hash for _, hash in keys[start : start + PAGE]]
            query = sa.select(c.round, c.key_hash).where(c.load_id == load.id, c.key_hash.in_(hashes))
            stored.update((row.round, row.key_hash) for row in self.execute(query))
        return [key for key in keys if key not in stored]
