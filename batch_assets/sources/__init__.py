"""Where rows come from. Importing a source's module registers it with `bind_source`."""

from batch_assets.sources import custom, files, table
from batch_assets.sources.documents import with_children
from batch_assets.sources.registry import bind_source, table_path

__all__ = ["bind_source", "custom", "files", "table", "table_path", "with_children"]
