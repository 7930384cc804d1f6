"""From what a user declared as `target` to the code that writes to it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import singledispatch

from batch_assets.databases import Databases
from batch_assets.errors import ConfigurationError
from batch_assets.model.pipeline import Pipeline
from batch_assets.ports.journal import Journal
from batch_assets.ports.target import Target


@dataclass(frozen=True)
class TargetContext:
    pipeline: Pipeline
    databases: Databases
    note: Callable[[str], None]
    """Tells the operator something."""
    journal: Journal


@singledispatch
def bind_target(declared: object, context: TargetContext) -> Target:
    raise ConfigurationError(
        f"`target` takes ba.Table, ba.Call, ba.Http, ba.OData or a subclass of ba.Writer, not {declared!r}."
    )
