"""Documents are never written to a table that they are read from."""

from collections.abc import Iterator
from itertools import product

from batch_assets.databases.keyed import KeyedTable
from batch_assets.databases.overlap import share_rows
from batch_assets.errors import ConfigurationError
from batch_assets.ports.source import SourceDescription
from batch_assets.ports.target import TargetDescription


def check_apart(source: SourceDescription, target: TargetDescription) -> None:
    """A backfill locks and checks single rows, and could not protect their children."""
    for read, written in product(_tables(source), _tables(target)) if source.children or target.children else ():
        if read.is_same_table(written) or (not read.relation.is_view and share_rows(read, written)):
            raise ConfigurationError(
                f"{written.relation} is both source and target, which no table of a load with children can be. "
                "Write to other tables, or update each table with a pipeline of its own."
            )


def _tables(part: SourceDescription | TargetDescription) -> Iterator[KeyedTable]:
    if part.table:
        yield part.table
    for child in part.children.values():
        yield from _tables(child)
