"""What the engine asks of a processor."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Protocol

from batch_assets.model.context import BatchContext
from batch_assets.ports.chunks import Chunk, Outcome
from batch_assets.ports.source import SourceDescription
from batch_assets.ports.target import TargetDescription


class ChunkProcessor(Protocol):
    def process(self, chunk: Chunk, seconds: float) -> Outcome:
        """Process a chunk, or as much of a divisible one as fits in so many seconds."""


class ProcessorFactory(Protocol):
    def check(self, source: SourceDescription, target: TargetDescription) -> None:
        """Refuse a source or target that it cannot work with."""
        return

    def reads(self, target: TargetDescription) -> bool:
        """Whether it is known to read the target."""
        return False

    def prepare(self, key: str, target: TargetDescription, resumed_id: int | None) -> Sequence[str]:
        """At each start and in a dry run: read what it looks values up in, or refuse. Returns notes."""
        return ()

    def store(self, load_id: int, epoch: int) -> None:
        """In the start's transaction: keep what `prepare` has read, for all workers."""
        return

    def around_chunk(self) -> AbstractContextManager[None]:
        """Entered before a chunk is processed, and left once its outcome is used up. It may be a transaction."""
        return nullcontext()

    def chunk_size(self, source: SourceDescription) -> int:
        """The size that suits it when the pipeline sets none."""

    def open(
        self, batch: BatchContext, source: SourceDescription, target: TargetDescription
    ) -> AbstractContextManager[ChunkProcessor]: ...

    def open_draft(
        self, batch: BatchContext, source: SourceDescription, target: TargetDescription
    ) -> AbstractContextManager[ChunkProcessor]:
        """Like `open`, for a dry run."""
        return self.open(batch, source, target)

    def open_again(
        self, batch: BatchContext, source: SourceDescription, target: TargetDescription
    ) -> AbstractContextManager[ChunkProcessor]:
        """Like `open`, to give once more what the load gave. It writes nothing."""
        return self.open(batch, source, target)
