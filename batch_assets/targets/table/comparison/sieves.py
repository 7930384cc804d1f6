"""Quick ways to find the rows that the target holds exactly as expected. Only the rest are compared in Python."""

from collections.abc import Callable, Collection, Sequence

import sqlalchemy as sa

from batch_assets.databases.keyed import Key, KeyedTable
from batch_assets.databases.sql import Query
from batch_assets.errors import ConfigurationError
from batch_assets.ports.chunks import Outcome, Output
from batch_assets.targets.table.comparison import bulk
from batch_assets.targets.table.comparison.expected import ComparedTable
from batch_assets.values.columns import Column, Kind

Aside = Callable[[], Collection[int]]
ROOM = 2
"""So many of the target's rows are read for each expected one, where other rows lie between them."""


def sift(compared: ComparedTable, table: KeyedTable, outcome: Outcome, aside: Aside) -> tuple[int, Output]:
    """How many rows are proven right, and an output with the others. `table` has a unique key."""
    output = outcome.output
    unproven = _by_bytes(compared, table, outcome)
    if unproven is None:
        unproven = _by_frame(compared, table, outcome)
    if unproven is None:
        return 0, output
    positions = output.positions()
    rest = {positions[index] for index in unproven}
    set_aside = set(aside()).intersection(positions) if aside() else set()
    return len(positions) - len(rest | set_aside), output.only(sorted(rest - set_aside))


def _stretch(table: KeyedTable, columns: Sequence[Column], first: Key, last: Key, rows: int) -> Query:
    """A guess at where the rows are. A wrong one only leaves more of them unproven."""
    chosen = (table.table.c[column.name] for column in columns)
    return (
        sa.select(*chosen)
        .where(table.from_on(first), table.between(None, last))
        .order_by(*table.order)
        .limit(ROOM * rows)
    )


def _by_bytes(compared: ComparedTable, table: KeyedTable, outcome: Outcome) -> list[int] | None:
    """Rows that are still in a database, which can give them and the target's in one undecoded form."""
    if (found := bulk.as_copy(compared, outcome, table.key)) is None or not len(found[1]):
        return None
    (columns, ours), queries = found, table.database.queries
    first, last = ours.tuples([ours.columns[columns.index(column)] for column in table.key], [0, len(ours) - 1])
    if None in (*first, *last):
        return None
    theirs = queries.fetch_copy(_stretch(table, columns, first, last, len(ours)), columns)
    if ours.data == theirs.data:
        return []
    held = set(theirs.rows())
    return [index for index, row in enumerate(ours.rows()) if row not in held]


def _by_frame(compared: ComparedTable, table: KeyedTable, outcome: Outcome) -> list[int] | None:
    if (found := bulk.as_frame(compared, outcome)) is None or not set(table.key) <= set(found[0]):
        return None
    columns, ours = found
    keys = ours[table.key_names].drop_nulls().sort(table.key_names)
    if keys.is_empty() or any(each.kind not in (Kind.INTEGER, Kind.TEXT, Kind.DATE) for each in table.key):
        return None
    try:
        theirs = table.database.queries.fetch_frame(
            _stretch(table, columns, keys.row(0), keys.row(-1), len(ours)), columns
        )
    except ConfigurationError:  # it has a value that no frame holds
        return None
    if theirs is None:
        return None
    if ours.equals(theirs):
        return []
    numbered = ours.with_row_index("\0index")
    return numbered.join(theirs, on=ours.columns, how="anti", nulls_equal=True)["\0index"].to_list()
