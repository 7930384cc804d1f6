"""What happens to rows between source and target. Importing a module registers its kind with `bind_processor`."""

from batch_assets.processors import copy, frame, rows, sql
from batch_assets.processors.registry import bind_processor

__all__ = ["bind_processor", "copy", "frame", "rows", "sql"]
