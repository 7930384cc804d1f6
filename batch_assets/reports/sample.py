"""Puts the first rows of a plan through the processor, and writes none of them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from math import inf
from typing import Any, Literal

from batch_assets.databases import operator_sql
from batch_assets.databases.keyed import KeyedTable
from batch_assets.databases.tables import find_table
from batch_assets.engine.rework import ReworkChunk
from batch_assets.engine.session import Session
from batch_assets.ledger.rework import ReworkRow
from batch_assets.model.context import BATCH, LOAD, BatchContext, providing
from batch_assets.model.messages import Message, Row
from batch_assets.model.plans import Plan
from batch_assets.model.table import Table
from batch_assets.ports.chunks import Chunk, Outcome
from batch_assets.ports.parts import ChunkReader
from batch_assets.values.tuples import as_rows


@dataclass(frozen=True)
class Sampled:
    key: str
    fate: Literal["written", "filtered", "rejected"]
    source: Row
    result: Row | None
    messages: Sequence[Message]


def sample(session: Session, key: str, plan: Plan, size: int) -> Iterator[Sampled]:
    """A target table's column types are tried too, but not its constraints. No other target is opened."""
    # No row has this plan's stamps yet, so the scope itself finds them.
    layout = {**plan.layout, "stamp": None} if plan.layout.get("stamp") else plan.layout
    keyless = isinstance(session.pipeline.source, Table) and not layout["key"]
    for id, batch in enumerate(plan.batches[:1] if keyless else plan.batches, 1):
        if size <= 0:
            return
        context, checkpoint = BatchContext(session.pipeline.name, key, id, batch.properties), None
        reading: AbstractContextManager[ChunkReader] = (
            nullcontext(_FirstRows(session, layout, key, size))
            if keyless
            else session.source.open(layout, batch.spec, context)
        )
        writing = (
            session.target.open(context, plan.columns, session.source.spelling(layout))
            if isinstance(session.pipeline.target, Table)
            else nullcontext()
        )
        with (
            providing(LOAD, key),
            providing(BATCH, context),
            reading as reader,
            session.processing.open(context, layout) as processor,
            writing as writer,
        ):
            while size > 0 and (chunk := reader.read(checkpoint, size)) is not None:
                outcome = processor.process(chunk, inf)
                results = dict(zip(outcome.output.positions(), outcome.output.rows(), strict=True))
                for position, messages in chunk.faults.items():
                    outcome.tell(position, messages)
                if writer is not None:
                    writer.prepare(outcome)
                yield from _fates(outcome, results, min(size, outcome.count))
                size, checkpoint = size - outcome.count, chunk.checkpoint(outcome.count)


def _fates(outcome: Outcome, results: Mapping[int, Row], count: int) -> Iterator[Sampled]:
    for position, (key, row) in enumerate(outcome.chunk.pick(range(count))):
        messages = outcome.messages.get(position, [])
        if position in outcome.rejected:
            yield Sampled(key, "rejected", row, None, messages)
        else:
            yield Sampled(key, "written" if position in results else "filtered", row, results.get(position), messages)


class _FirstRows:
    """Until it is stamped, a table with no key has no batches to read."""

    def __init__(self, session: Session, layout: Mapping[str, Any], key: str, size: int) -> None:
        source = session.pipeline.source
        assert isinstance(source, Table)
        database = session.databases.at(source.url)
        relation = find_table(database, layout["table"], layout["schema"], "source")
        query = KeyedTable(database, relation, ()).select(relation.columns)
        tuples = database.fetch(query.where(operator_sql.condition(layout["where"], key)).limit(size), relation.columns)
        self.columns = relation.columns
        self.rows = list(as_rows(relation.names, tuples))

    def read(self, checkpoint: Any, limit: int) -> Chunk | None:
        if checkpoint is not None or not self.rows:
            return None
        stored = [ReworkRow(number, (1, number), f"1:{number}", row) for number, row in enumerate(self.rows, 1)]
        return ReworkChunk(stored, self.rows, {}, self.columns, ())
