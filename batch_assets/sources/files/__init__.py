"""CSV, xlsx and Parquet files as a source."""

from batch_assets.sources.files.declared import Files

__all__ = ["Files"]
