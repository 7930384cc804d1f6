"""Which rows of a chunk the load rejected, and which it loaded with corrections."""

import json
from collections.abc import Iterator, Sequence
from functools import cached_property

from batch_assets.databases.scratch import Scratch, open_scratch
from batch_assets.engine.session import Session
from batch_assets.ledger.loads import Load
from batch_assets.ledger.messages import row_to_text
from batch_assets.ledger.store import digest, storable
from batch_assets.model.messages import Origin
from batch_assets.ports.chunks import Chunk
from batch_assets.ports.comparison import Aside

Seen = dict[str, dict[str, int]]
FIND = "SELECT given.key, aside, set_aside.key FROM json_each(?) given JOIN set_aside ON identity = given.value"


class SetAside:
    """The ledger has no index on SOURCE_KEY, so each process makes its own, on disk."""

    def __init__(self, session: Session, load: Load) -> None:
        self.session = session
        self.load = load

    def close(self) -> None:
        if "_index" in vars(self):
            self._index.close()

    @cached_property
    def has_stable_keys(self) -> bool:
        """A table with no key may give its rows in another order each time, so those go by their values."""
        source = self.session.source.describe(self.load.planned.layout)
        return bool(source.key) or not source.live

    @cached_property
    def _index(self) -> Scratch:
        index = open_scratch()
        index.execute("CREATE TABLE set_aside (identity TEXT PRIMARY KEY, aside TEXT, key TEXT) WITHOUT ROWID")
        with self.session.database.snapshot():
            index.executemany("INSERT OR REPLACE INTO set_aside VALUES (?, ?, ?)", self._entries())
        return index

    def _entries(self) -> Iterator[tuple[str, str, str]]:
        ledger, seen = self.session.ledger, Seen()
        for page in ledger.messages.rejections(self.load, with_rows=not self.has_stable_keys):
            corrected = ledger.rework.corrections(self.load, [each.key for each in page if not each.is_open])
            for each in page:
                if each.is_open:
                    is_duplicate = each.origin == Origin.DATABASE and self.session.database.is_duplicate(each.text)
                    aside = Aside.DUPLICATE if is_duplicate else Aside.REJECTED
                elif each.key in corrected:
                    aside = Aside.CORRECTED
                else:
                    continue
                identity = each.key if each.row_data is None else _numbered(each.key, each.row_data, seen)
                yield identity, aside.name, each.key

    def find(self, chunk: Chunk) -> dict[int, tuple[Aside, str]]:
        """By position, each with the SOURCE_KEY under which the ledger has it."""
        if self._index.execute("SELECT 1 FROM set_aside").fetchone() is None:
            return {}
        found = self._index.execute(FIND, [json.dumps(self._identities(chunk))])
        return {position: (Aside[aside], key) for position, aside, key in found}

    def _identities(self, chunk: Chunk) -> Sequence[str]:
        if self.has_stable_keys:
            keys = chunk.keys()
            return keys if "".join(keys).isprintable() else [storable(key, 10**9) for key in keys]
        seen = Seen()
        return [_numbered(key, row_to_text(row)[0], seen) for key, row in chunk.pick(range(len(chunk)))]


def _numbered(key: str, row_data: str, seen: Seen) -> str:
    """Equal rows of one batch are told apart by counting them."""
    name = f"{key.partition(':')[0]}:{digest(row_data)[:24]}"
    keys = seen.setdefault(name, {})
    return f"{name}:{keys.setdefault(key, len(keys))}"
