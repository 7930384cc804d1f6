"""A table, a view or a query as a source."""

from batch_assets.sources.table import query, source

__all__ = ["query", "source"]
