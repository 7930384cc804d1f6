"""No processor: rows pass as they are."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from batch_assets.databases import Databases
from batch_assets.model.context import BatchContext
from batch_assets.model.pipeline import Pipeline
from batch_assets.model.table import Table
from batch_assets.ports.chunks import Chunk, Outcome, RowOutput, Unchanged
from batch_assets.ports.parts import ChunkProcessor, ProcessorFactory
from batch_assets.processors.registry import BULK_CHUNK, ROW_CHUNK, bind_processor


@bind_processor.register
def _bind(declared: None, pipeline: Pipeline, databases: Databases) -> ProcessorFactory:
    return Copy(BULK_CHUNK if isinstance(pipeline.source, Table) else ROW_CHUNK)


class Copy:
    def __init__(self, chunk_size: int) -> None:
        self.chunk_size = chunk_size

    def open(self, batch: BatchContext, layout: Mapping[str, Any]) -> AbstractContextManager[ChunkProcessor]:
        return nullcontext(self)

    def process(self, chunk: Chunk, deadline: float) -> Outcome:
        count = chunk.read_until(deadline)
        if not chunk.faults:
            return Outcome(chunk, count, Unchanged(chunk))
        sound = [position for position in range(count) if position not in chunk.faults]
        return Outcome(chunk, count, RowOutput([chunk.row(position) for position in sound], sound))
