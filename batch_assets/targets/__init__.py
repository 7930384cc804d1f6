"""Where rows go. Importing a target's module registers it with `bind_target`."""

from batch_assets.targets import custom, table
from batch_assets.targets.registry import TargetContext, bind_target

__all__ = ["TargetContext", "bind_target", "custom", "table"]
