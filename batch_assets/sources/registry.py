"""From what a user declared as `source` to the code that reads it. Each kind of source registers itself here."""

from collections.abc import Sequence
from functools import singledispatch

from batch_assets.databases import Databases
from batch_assets.errors import ConfigurationError
from batch_assets.ports.source import Source


@singledispatch
def bind_source(declared: object, databases: Databases) -> Source:
    raise ConfigurationError(
        f"`source` takes ba.Table, ba.Query, ba.Files or a subclass of ba.Reader, not {declared!r}."
    )


@singledispatch
def table_path(declared: object) -> Sequence[str]:
    """The schema and name by which TABLE_NAME and Dagster's lineage know a source, if they do. It needs no database."""
    return ()
