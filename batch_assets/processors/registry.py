"""From what a user declared as `process` to the code that runs it."""

from functools import singledispatch

from batch_assets.databases import Databases
from batch_assets.errors import ConfigurationError
from batch_assets.model.pipeline import Pipeline
from batch_assets.ports.processor import ProcessorFactory

# Rows as Python objects take ten times the memory of rows in bulk, and gain nothing from larger chunks.
ROW_CHUNK, BULK_CHUNK = 10_000, 50_000


@singledispatch
def bind_processor(declared: object, pipeline: Pipeline, databases: Databases) -> ProcessorFactory:
    raise ConfigurationError(
        f"`process` takes a function of a row, a subclass of ba.Processor, ba.Frame or ba.Sql, not {declared!r}."
    )
