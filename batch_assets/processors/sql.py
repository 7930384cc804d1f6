"""A query over the chunk, run where the rows are."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from batch_assets.databases import Database, Databases, operator_sql
from batch_assets.databases.chunks import REJECT, ROW, QueryChunk, StagedOutput
from batch_assets.databases.keyed import KeyedTable
from batch_assets.databases.sql import Condition, verbatim
from batch_assets.databases.tables import find_table
from batch_assets.errors import ConfigurationError
from batch_assets.model.context import BatchContext
from batch_assets.model.messages import Message, Origin
from batch_assets.model.pipeline import Pipeline
from batch_assets.model.table import Table
from batch_assets.ports.chunks import Chunk, Outcome
from batch_assets.ports.parts import ChunkProcessor, ProcessorFactory
from batch_assets.processors import tracing
from batch_assets.processors.registry import BULK_CHUNK, bind_processor
from batch_assets.values.columns import Kind
from batch_assets.values.spelling import Spelling

KIND = "ba.Sql"
CHUNK, RESULT = "ba_chunk", "ba_result"


@dataclass(frozen=True)
class Sql:
    """Processes each chunk with one SELECT from `{chunk}`, which has the source's columns and `_row`.

    A row that does not come back is filtered. One whose `_reject` is not NULL is rejected with that text. `{load}` is
    the load's key, as a bound value. The query is the operator's own SQL, and runs as it is written.
    """

    query: str

    def __post_init__(self) -> None:
        if not isinstance(self.query, str) or "{chunk}" not in self.query:
            raise ConfigurationError("ba.Sql takes a query that selects from {chunk}.")


@bind_processor.register
def _bind(declared: Sql, pipeline: Pipeline, databases: Databases) -> ProcessorFactory:
    source = pipeline.source
    if (
        not isinstance(source, Table)
        or not isinstance(pipeline.target, Table)
        or databases.at(source.url) is not databases.main
    ):
        raise ConfigurationError(
            f"Pipeline {pipeline.name}: ba.Sql runs inside one database, so source and target must be tables in the "
            "same database. Between different databases or from files, use ba.Frame or a row function."
        )
    return Queries(databases.main, operator_sql.checked_sql(databases.main, declared.query, KIND, {"chunk": CHUNK}))


class Queries:
    chunk_size = BULK_CHUNK

    def __init__(self, database: Database, query: str) -> None:
        self.database = database
        self.query = query
        self._processor: SqlProcessor | None = None

    def open(self, batch: BatchContext, layout: Mapping[str, Any]) -> AbstractContextManager[ChunkProcessor]:
        # One for all batches of a load, since finding out how to trace the query's rows costs a run of it.
        if self._processor is None or (self._processor.load, self._processor.layout) != (batch.load, layout):
            self._processor = SqlProcessor(self.database, self.query, batch.load, layout)
        return nullcontext(self._processor)


class SqlProcessor:
    def __init__(self, database: Database, query: str, load: str, layout: Mapping[str, Any]) -> None:
        self.database = database
        self.query = query
        self.load = load
        self.layout = layout
        self.joined_by_key = False

    def process(self, chunk: Chunk, deadline: float) -> Outcome:
        unfit = {}
        if isinstance(chunk, QueryChunk):
            tracing.check_row_is_free(KIND, chunk.names)
            chunk.copy_to(CHUNK)
        else:
            unfit = self._stage_replayed(chunk)
        count, result = self._run_query()
        self._check_trace(result, count, chunk)
        rejects = []
        if REJECT in result.relation.names:
            reason = result.table.c[REJECT]
            rejects = self.database.fetch(sa.select(*result.order, reason).where(reason.is_not(None)))
        filtered = len(chunk) - len(chunk.faults) - len(unfit) - count
        outcome = Outcome(chunk, len(chunk), StagedOutput(result, count - len(rejects)), filtered)
        for position, text in rejects:
            if not isinstance(text, str):
                raise ConfigurationError(f"{REJECT} must hold the reason as text, and NULL for a good row.")
            outcome.tell(position, [Message(text)])
        for position, message in unfit.items():
            outcome.tell(position, [message])
        return outcome

    def _run_query(self) -> tuple[int, KeyedTable]:
        key = self.layout["key"]
        if self.joined_by_key:
            self.database.index_temporary(CHUNK, *key)
        count, relation = self.database.create_temporary(RESULT, operator_sql.statement(self.query, self.load))
        if ROW in relation.names:
            self.database.index_temporary(RESULT, ROW)
            return count, KeyedTable(self.database, relation, [ROW])
        names = map(self.database.quote, tracing.tracing_key(KIND, key, relation.names))
        same_key = verbatim(" AND ".join(f"r.{name} = c.{name}" for name in names))
        self.query = f"SELECT r.*, c.{ROW} FROM ({self.query}) r LEFT JOIN {CHUNK} c ON {same_key}"
        self.joined_by_key = True
        return self._run_query()

    def _check_trace(self, result: KeyedTable, count: int, chunk: Chunk) -> None:
        (row,) = result.order
        known: Condition = row.between(0, len(chunk) - 1)
        if result.key[0].kind is Kind.ANY:
            known &= row == sa.cast(row, sa.Integer)
        elif result.key[0].kind is not Kind.INTEGER and count:
            raise tracing.untraced(KIND, count)
        counts = sa.select(sa.func.count(), sa.func.count(row.distinct())).where(known)
        [(traced, distinct)] = self.database.fetch(counts)
        if traced < count:
            raise tracing.untraced(KIND, count - traced)
        if distinct < count:
            twice = sa.select(row).group_by(row).having(sa.func.count() > 1).limit(1)
            raise tracing.repeated(KIND, chunk, self.database.fetch(twice)[0][0])

    def _stage_replayed(self, chunk: Chunk) -> dict[int, Message]:
        """A replay's rows may carry corrections, so they go into a table of the source's shape. Returns the misfits."""
        database = self.database
        source = KeyedTable(database, find_table(database, self.layout["table"], self.layout["schema"], "source"), ())
        number = sa.cast(sa.literal_column("0"), sa.Integer).label(ROW)
        _, relation = database.create_temporary(CHUNK, sa.select(*source.table.c, number).where(sa.false()))
        unfit, tuples = {}, []
        for position, row in enumerate(chunk.rows()):
            try:
                if position not in chunk.faults:
                    tuples.append(
                        [*(database.fit(row.get(c.name), c, Spelling()) for c in source.relation.columns), position]
                    )
            except ValueError as error:
                unfit[position] = Message(f"a corrected value {error}", id=Origin.VALUE)
        if tuples:
            with database.transaction("staging"):
                loaded = database.loader(relation, "insert", ()).load(relation.columns, list(map(tuple, tuples)), False)
            unfit |= {
                tuples[index][-1]: Message(why.words, id=Origin.DATABASE) for index, why in loaded.refused.items()
            }
        return unfit
