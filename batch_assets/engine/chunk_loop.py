"""The heart: read, process, write, checkpoint, commit."""

import gc
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace

from batch_assets.engine import accounts, analysis, rework
from batch_assets.engine.session import Session
from batch_assets.ledger.batches import StoredBatch
from batch_assets.ledger.loads import Load
from batch_assets.ledger.messages import RowMessages
from batch_assets.model.context import BATCH, LOAD, providing
from batch_assets.model.messages import Origin
from batch_assets.model.status import BatchKind, Status
from batch_assets.ports.chunks import Outcome
from batch_assets.ports.parts import ChunkReader
from batch_assets.values.codec import check_storable


class ChunkLoop:
    """One attempt at one batch, from its stored checkpoint on."""

    def __init__(self, session: Session, load: Load, batch: StoredBatch) -> None:
        self.session = session
        self.load = load
        self.batch = batch
        self.context = analysis.context_of(load, batch)
        self.spelling = session.source.spelling(load.planned.layout)
        self.most_rows = session.pipeline.chunk_size or session.processing.chunk_size
        self._slowed = False

    def run(self, may_go_on: Callable[[], bool]) -> Status:
        session, plan, size = self.session, self.load.planned, self.most_rows
        with (
            _rare_collections(),
            providing(LOAD, self.load.load_key),
            providing(BATCH, self.context),
            self._open_reader() as reader,
            session.processing.open(self.context, plan.layout) as processor,
            session.target.open(self.context, plan.columns, self.spelling) as writer,
        ):
            while True:
                began = time.monotonic()
                chunk = reader.read(self.batch.checkpoint, writer.limit(size))
                if chunk is None:
                    return Status.COMPLETED
                if not may_go_on():
                    return Status.STOPPED
                outcome = processor.process(chunk, began + session.pipeline.chunk_seconds)
                _add_reader_faults(outcome)
                writer.prepare(outcome)
                with session.ledger.transaction("chunk"):
                    writer.write(outcome)
                    self._record_messages(outcome)
                    analysis.collect(session, self.load, self.context, outcome)
                    committed = self._checkpoint(outcome, time.monotonic() - began)
                self.batch = committed
                size = self._next_size(outcome.count, time.monotonic() - began)
                del chunk, outcome  # before the next ones are read
                analysis.analyze(session, self.load)

    def _open_reader(self) -> AbstractContextManager[ChunkReader]:
        if self.batch.kind is BatchKind.PLANNED:
            return self.session.source.open(self.load.planned.layout, self.batch.spec, self.context)
        return rework.open_reader(self.session, self.load, self.batch)

    def _record_messages(self, outcome: Outcome) -> None:
        positions = sorted(outcome.messages)
        remarks = [
            RowMessages(self.batch.id, self.batch.found + position + 1, key, row, outcome.messages[position])
            for position, (key, row) in zip(positions, outcome.chunk.pick(positions), strict=True)
        ]
        self.session.ledger.messages.add(self.load, remarks)
        if self.batch.kind is BatchKind.REPLAY:
            self.session.ledger.messages.mark_replayed(self.load, rework.origins(outcome), self.batch.id)

    def _checkpoint(self, outcome: Outcome, seconds: float) -> StoredBatch:
        """The fence: if the batch was taken from us, this raises, and the whole chunk is rolled back."""
        batch = self.batch
        checkpoint = outcome.chunk.checkpoint(outcome.count)
        check_storable(checkpoint, "A checkpoint")
        check_storable(self.context.state, "A batch's state")
        return self.session.ledger.batches.checkpoint(
            batch,
            accounts.chunk_counts(outcome),
            checkpoint=checkpoint,
            state=self.context.state,
            totals=accounts.add_chunk_sums(batch.totals, outcome, self.session.pipeline.total_names, self.spelling),
            seconds=seconds,
        )

    def _next_size(self, rows: int, seconds: float) -> int:
        """As many rows as fit in `chunk_seconds`, for processors that cannot end a chunk early."""
        fitting = int(rows * self.session.pipeline.chunk_seconds / max(seconds, 1e-6))
        too_slow = seconds > self.session.pipeline.chunk_seconds
        self._slowed = too_slow or (self._slowed and fitting < self.most_rows)
        return max(1, min(self.most_rows, fitting)) if self._slowed else self.most_rows


@contextmanager
def _rare_collections() -> Iterator[None]:
    """A chunk's rows live as long as the chunk, and Python's collector would look at each of them many times."""
    before = gc.get_threshold()
    gc.set_threshold(before[0] and max(before[0], 100_000), *before[1:])
    try:
        yield
    finally:
        gc.set_threshold(*before)


def _add_reader_faults(outcome: Outcome) -> None:
    for position, messages in outcome.chunk.faults.items():
        if position < outcome.count:
            outcome.tell(position, [replace(message, id=message.id or Origin.READER) for message in messages])
