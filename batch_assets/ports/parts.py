"""The seams of the engine. A new source, processor or target implements one of these in a module of its own."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, Protocol

from batch_assets.model.context import BatchContext
from batch_assets.model.messages import Row
from batch_assets.model.plans import Plan, PlanRequest
from batch_assets.ports.chunks import Chunk, Outcome
from batch_assets.values.columns import Column
from batch_assets.values.spelling import Spelling


class ChunkReader(Protocol):
    def read(self, checkpoint: Any, limit: int) -> Chunk | None:
        """At most `limit` rows from a checkpoint on (None: from the start), or None at the batch's end.

        The checkpoint is the stored one at first, and after that one that the previous chunk gave.
        """


class Source(Protocol):
    def plan(self, request: PlanRequest) -> Plan:
        """Check the source and divide it. Writes nothing."""

    def verify(self, layout: Mapping[str, Any], specs: Sequence[Mapping[str, Any]]) -> None:
        """Before a resume, refuse a source from which the open batches can no longer be read as planned."""

    def open(
        self, layout: Mapping[str, Any], spec: Mapping[str, Any], batch: BatchContext
    ) -> AbstractContextManager[ChunkReader]: ...

    def spelling(self, layout: Mapping[str, Any]) -> Spelling:
        """How this source's text is read where the target asks for a number or a date."""

    def columns(self, layout: Mapping[str, Any]) -> Sequence[Column]:
        """The types of its columns, where it has any."""

    def reread(self, layout: Mapping[str, Any], rows: Sequence[Row]) -> Sequence[Row | None]:
        """For a replay, stored rows as they are now; None for one that is gone. A source with no keys returns them."""


class ChunkProcessor(Protocol):
    def process(self, chunk: Chunk, deadline: float) -> Outcome:
        """Process a chunk, or as much of a divisible one as fits before `time.monotonic()` reaches the deadline."""


class ProcessorFactory(Protocol):
    chunk_size: int
    """The size that suits it when the pipeline sets none."""

    def open(self, batch: BatchContext, layout: Mapping[str, Any]) -> AbstractContextManager[ChunkProcessor]: ...


class ChunkWriter(Protocol):
    def limit(self, size: int) -> int:
        """How many rows the next chunk should have, `size` at most."""

    def prepare(self, outcome: Outcome) -> None:
        """Do what needs no transaction: convert values, or call another system."""

    def write(self, outcome: Outcome) -> None:
        """Inside the chunk's transaction: write the rows, set `written`, and reject those that are refused."""


@dataclass(frozen=True)
class Contents:
    """What a target holds: its rows, and the exact sums of some columns."""

    rows: int
    totals: Mapping[str, str] = field(default_factory=dict)


class Target(Protocol):
    """The defaults suit a target that is no table."""

    outside: bool
    """Whether its writes happen outside the ledger's transactions."""

    def check(self, plan: Plan | None = None) -> Sequence[str]:
        """Refuse a target that cannot take the load, or the given plan of it. Returns notes for the operator."""
        return ()

    def columns(self) -> Sequence[str]:
        """The names that it takes; none if it takes any."""
        return ()

    def table_id(self) -> str | None:
        """Identifies a target that gains exactly one row for each row written. None for any other."""
        return None

    def contents(self, totals: Sequence[str]) -> Contents | None:
        """What it holds now, if it has a `table_id`."""
        return None

    def open(
        self, batch: BatchContext, source_columns: Sequence[str], spelling: Spelling
    ) -> AbstractContextManager[ChunkWriter]: ...

    def complete(self) -> None:
        """Called when the load's last batch has ended."""
        return
