"""A chunk's rows in a form in which the target can give its own, with no Python object for each value."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from batch_assets.databases.stores import CopyStore
from batch_assets.ports.chunks import Outcome
from batch_assets.targets.table.comparison.expected import ComparedTable
from batch_assets.values.columns import Column

if TYPE_CHECKING:
    import polars as pl


def as_copy(
    compared: ComparedTable, outcome: Outcome, key: Sequence[Column]
) -> tuple[Sequence[Column], CopyStore] | None:
    """The target's columns, and the rows undecoded. For rows that are still in a database, in the same types."""
    rows = outcome.output.staged if outcome.output.table_rows is None else outcome.output.table_rows
    copy_format = compared.database.queries.copy_format
    if rows is None or copy_format is None or rows.table.database.queries.copy_format != copy_format:
        return None
    names, columns = compared.match([column.name for column in rows.columns], outcome)
    given = list(map(rows.table.column, names))
    if not set(key) <= set(columns) or any(a.base != b.base for a, b in zip(given, columns, strict=True)):
        return None
    store = rows.as_copy(given) if given else None
    return None if store is None else (columns, store)


def as_frame(compared: ComparedTable, outcome: Outcome) -> "tuple[Sequence[Column], pl.DataFrame] | None":
    """The target's columns, and the rows under their names and in their types."""
    frame = outcome.output.frame()
    if frame is None or frame.is_empty():
        return None

    import polars as pl

    names, columns = compared.match(frame.columns, outcome, outcome.output.positions()[0])
    series = [_typed(frame[name], column) for name, column in zip(names, columns, strict=True)]
    return None if not series or any(each is None for each in series) else (columns, pl.DataFrame(series))


def _typed(series: "pl.Series", column: Column) -> "pl.Series | None":
    """Exact numbers and times may change their width or unit, if no value changes with it."""
    import polars as pl

    from batch_assets.values.frames import dtype_of

    given, wanted = series.dtype, dtype_of(column)
    if given == wanted:
        return series.alias(column.name)
    are_numbers = all(each.is_integer() or each.is_decimal() for each in (given, wanted))
    are_times = (
        isinstance(given, pl.Datetime) and isinstance(wanted, pl.Datetime) and given.time_zone == wanted.time_zone
    )
    if not (are_numbers or are_times):
        return None
    typed = series.cast(wanted, strict=False)
    return typed.alias(column.name) if typed.cast(given, strict=False).equals(series) else None
