"""A table as a target, or several that take documents."""

from batch_assets.targets.table.documents import DocumentTarget
from batch_assets.targets.table.target import TableTarget

__all__ = ["DocumentTarget", "TableTarget"]
