"""Where rows come from. Importing a source's module registers it with `bind_source`."""

from batch_assets.sources import files, own, table
from batch_assets.sources.binding import bind_source

__all__ = ["bind_source", "files", "own", "table"]
