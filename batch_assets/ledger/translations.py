"""What each start of a load translated by: the versions of its value maps, and the loads whose keys it took."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from batch_assets.databases.sql import AsItIs
from batch_assets.ledger.key_map import PAGE, entry_ids
from batch_assets.ledger.schema import translated_rows, translations, value_maps
from batch_assets.ledger.store import Store

PIECE_CHARS = 250_000


class Used(NamedTuple):
    """By one translation, from one start on."""

    columns: str
    name: str
    """Of the value map, or of the pipeline."""
    version: str | None = None
    entries: int = 0
    load_id: int | None = None


class Translations(Store):
    def history(self, load_id: int) -> dict[str, dict[int, Used]]:
        """By translation and epoch, oldest first. A start that changed nothing is left out."""
        found: dict[str, dict[int, Used]] = {}
        c = translations.c
        for start in self.execute(sa.select(c.epoch, c.used).where(c.load_id == load_id).order_by(c.epoch)):
            for id, each in start.used.items():
                found.setdefault(id, {})[start.epoch] = Used(*each)
        return found

    def add(self, load_id: int, epoch: int, used: Mapping[str, Used], texts: Mapping[str, str]) -> None:
        """Call it in the start's transaction. `texts` are the value maps by version, in ASCII."""
        latest = {id: starts[max(starts)] for id, starts in self.history(load_id).items()}
        if changed := {id: each for id, each in used.items() if each != latest.get(id)}:
            self.execute(translations.insert().values(load_id=load_id, epoch=epoch, used=changed))
        c = value_maps.c
        stored = set(self.execute(sa.select(c.version).where(c.load_id == load_id).distinct()).scalars())
        for version in texts.keys() - stored:
            for piece, at in enumerate(range(0, len(texts[version]), PIECE_CHARS)):
                data = texts[version][at : at + PIECE_CHARS]
                self.execute(value_maps.insert().values(load_id=load_id, version=version, piece=piece, data=data))

    def value_map(self, load_id: int, version: str) -> str:
        """Empty once it is purged."""
        c = value_maps.c
        query = sa.select(c.data).where(c.load_id == load_id, c.version == version).order_by(c.piece)
        return "".join(self.execute(query).scalars())

    def has_value_maps(self, load_id: int) -> bool:
        return any(each.version for starts in self.history(load_id).values() for each in starts.values())

    def mark_rows(self, load_id: int, epoch: int, keys: Sequence[str]) -> None:
        """Note which start has translated some rows, by SOURCE_KEY. It may be done twice."""
        known = self.epochs(load_id, keys)
        rows = [(id, epoch) for id in entry_ids(load_id, [key for key in keys if known.get(key, 0) < epoch])]
        if rows and (relation := self.database.catalog.ours(translated_rows.name)) is not None:
            with self.database.transaction("translated rows"):
                self.database.loader(relation, "insert", ()).load(relation.columns, rows, True)

    def epochs(self, load_id: int, keys: Sequence[str]) -> dict[str, int]:
        """By SOURCE_KEY, the last start that has marked each of these rows."""
        found: dict[str, Any] = {}
        c = translated_rows.c
        for start in range(0, len(keys), PAGE):
            some = keys[start : start + PAGE]
            by_id = dict(zip(entry_ids(load_id, some), some, strict=True))
            among = c.id.in_(sa.bindparam(None, list(by_id), AsItIs(), expanding=True))
            rows = self.database.queries.fetch_raw(sa.select(c.id, c.epoch).where(among).order_by(c.epoch))
            found.update({by_id[id]: epoch for id, epoch in rows})
        return found
