"""Rows with their children, from any source that declares some."""

from batch_assets.sources.documents import files, tables
from batch_assets.sources.documents.source import with_children

__all__ = ["files", "tables", "with_children"]
