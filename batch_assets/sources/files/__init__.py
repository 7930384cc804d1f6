"""CSV, xlsx and Parquet files as a source."""

from batch_assets.sources.files.declared import Files
from batch_assets.sources.files.source import FileSource

__all__ = ["FileSource", "Files"]
