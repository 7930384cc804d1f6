"""Fetches a table's rows by the values of some columns. Which row has which values is decided by meaning."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import TypeAlias
from zlib import crc32

from batch_assets.databases.keyed import KeyedTable
from batch_assets.databases.sql import Expression
from batch_assets.values.columns import Column, Kind
from batch_assets.values.tuples import RowTuple

KEYS_PER_QUERY = 2_000
VALUES_PER_QUERY = 30_000
"""For a key that may have no index, so that each query may read the whole table."""
SPARSEST_RANGE = 4

Meanings: TypeAlias = tuple[str | None, ...]


def fetch(
    table: KeyedTable,
    columns: Sequence[Column],
    keys: Sequence[RowTuple],
    order: Sequence[Expression] = (),
    most: int = KEYS_PER_QUERY,
) -> list[RowTuple]:
    """At least the rows with these keys, which are as the driver takes them."""
    queries, query = table.database.queries, table.select(columns).order_by(*order)
    is_numbered = [column.kind for column in table.key] == [Kind.INTEGER]
    if is_numbered and set(map(type, chain.from_iterable(keys))) == {int}:
        (low,), (high,) = min(keys), max(keys)
        if high - low < SPARSEST_RANGE * len(keys):
            return queries.fetch(query.where(table.from_on([low]), table.between(None, [high])), columns)
    parts = (keys[start : start + most] for start in range(0, len(keys), most))
    return [row for part in parts for row in queries.fetch(query.where(table.among(part)), columns)]


def grouped(keys: Sequence[Meanings], rows: Sequence[RowTuple]) -> dict[Meanings, list[RowTuple]]:
    found = defaultdict(list)
    for key, row in zip(keys, rows, strict=True):
        found[key].append(row)
    return found


def folded(key: Sequence[str | None]) -> Meanings:
    """Equal for the spellings that a database may take for one key."""
    return tuple(text and text.rstrip(" ").casefold() for text in key)


def key_sum(keys: Iterable[Meanings]) -> int:
    return sum(crc32(ascii(key).encode()) for key in keys)
