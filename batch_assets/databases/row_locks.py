"""Locks rows in a way that cannot deadlock with an application: it waits for a row only while it holds none."""

from collections.abc import Sequence

from batch_assets.databases.keyed import Key, KeyedTable
from batch_assets.databases.sql import Query
from batch_assets.values.codec import key_text

KEYS_PER_LOCK = 500


def locking(query: Query, *, wait: bool = False) -> Query:
    """Unless it waits, it leaves out the rows that others hold. Rows that refer to ours may still be inserted."""
    return query.with_for_update(key_share=True, skip_locked=not wait)


def lock_leading(table: KeyedTable, keys: Sequence[Key]) -> list[bool]:
    """Lock the first row, and those after it up to one that is held or gone. Says for each whether it is there."""
    if not keys:
        return []
    first, fetch = table.select(table.key).where(table.one_of(keys[:1])), table.database.queries.fetch
    if not fetch(locking(first, wait=True)):
        if not fetch(first):
            return [False]
        fetch(locking(first, wait=True))  # it has come back, or row security will refuse its update
    locked = [True]
    for start in range(1, len(keys), KEYS_PER_LOCK):
        page = keys[start : start + KEYS_PER_LOCK]
        found = set(map(key_text, fetch(locking(table.select(table.key).where(table.one_of(page))), table.key)))
        for key in page:
            if key_text(key) not in found:
                return locked
            locked.append(True)
    return locked
