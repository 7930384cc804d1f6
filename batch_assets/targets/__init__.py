"""Where rows go. Importing a target's module registers it with `bind_target`."""

from batch_assets.targets import own, table
from batch_assets.targets.binding import Surroundings, bind_target

__all__ = ["Surroundings", "bind_target", "own", "table"]
