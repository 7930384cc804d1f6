"""No processor: rows pass as they are."""

from contextlib import AbstractContextManager, nullcontext

from batch_assets.databases import Databases
from batch_assets.model.context import BatchContext
from batch_assets.model.pipeline import Pipeline
from batch_assets.ports.chunks import Chunk, Outcome, RowOutput, Unchanged
from batch_assets.ports.processor import ChunkProcessor, ProcessorFactory
from batch_assets.ports.source import SourceDescription
from batch_assets.ports.target import TargetDescription
from batch_assets.processors.registry import BULK_CHUNK, ROW_CHUNK, bind_processor


@bind_processor.register
def _bind(declared: None, pipeline: Pipeline, databases: Databases) -> ProcessorFactory:
    return Copy()


class Copy(ProcessorFactory):
    def chunk_size(self, source: SourceDescription) -> int:
        return BULK_CHUNK if source.table and not source.children else ROW_CHUNK

    def open(
        self, batch: BatchContext, source: SourceDescription, target: TargetDescription
    ) -> AbstractContextManager[ChunkProcessor]:
        return nullcontext(self)

    def process(self, chunk: Chunk, seconds: float) -> Outcome:
        chunk.read_for(seconds)
        if not chunk.faults:
            return Outcome(chunk, Unchanged(chunk))
        sound = {position: row for position, row in enumerate(chunk.rows()) if position not in chunk.faults}
        return Outcome(chunk, RowOutput(list(sound.values()), list(sound)))
