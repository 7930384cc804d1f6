"""Finds a table's rows by values that came from elsewhere."""

from collections.abc import Iterator, Sequence

from batch_assets.databases.conversion import Conversion
from batch_assets.databases.keyed import KeyedTable
from batch_assets.databases.values import Misfits, Values
from batch_assets.values.columns import Column
from batch_assets.values.fitting import already_fit
from batch_assets.values.spelling import Spelling
from batch_assets.values.tuples import RowTuple

PAGE_VALUES = 5_000


def fitted_keys(
    values: Values, columns: Sequence[Column], keys: list[RowTuple]
) -> tuple[list[RowTuple], bool, Misfits]:
    """As the driver must get them for some columns; whether all have their kind's Python type; and the misfits."""
    parts = [list(each) for each in zip(*keys, strict=True)]
    misfits, changed = Misfits(), False
    for column, part in zip(columns, parts, strict=False):
        if not (conversion := Conversion(values, None, column, Spelling())).all_fit(part):
            misfits, changed = misfits | conversion.convert(part), True
    if not changed:
        return keys, True, {}
    return list(zip(*parts, strict=True)), all(map(already_fit, parts, columns)), misfits


def pages(table: KeyedTable, keys: Sequence[RowTuple]) -> Iterator[Sequence[RowTuple]]:
    size = PAGE_VALUES // len(table.key) ** 2
    return (keys[start : start + size] for start in range(0, len(keys), size))


def look_up(table: KeyedTable, keys: Sequence[RowTuple], columns: Sequence[Column]) -> list[RowTuple | None]:
    """Some columns of the row that the database finds for each fitted key."""
    fetch, width = table.database.queries.fetch, len(table.key)
    query, found = table.select([*table.key, *columns]), list[RowTuple | None]()
    for page in pages(table, keys):
        rows = fetch(query.where(table.among(page)), [*table.key, *columns])
        stored, _, _ = fitted_keys(table.database.values, table.key, [row[:width] for row in rows])
        by_key = dict(zip(stored, (row[width:] for row in rows), strict=True))
        # Under a lenient collation a key finds a row that spells it otherwise. Only the database knows which.
        unpaired = [key for key in set(page) if key not in by_key and None not in key]
        if unpaired and fetch(query.where(table.among(unpaired)).limit(1), table.key):
            for key in unpaired:
                for row in fetch(query.where(table.among([key])), [*table.key, *columns]):
                    by_key[key] = row[width:]
        found += map(by_key.get, page)
    return found
