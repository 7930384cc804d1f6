"""A query over the chunk, run where the rows are."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from batch_assets.databases import Database, Databases, operator_sql
from batch_assets.databases.conversion import Conversion
from batch_assets.databases.keyed import KeyedTable
from batch_assets.databases.overlap import is_read_by
from batch_assets.databases.sql import Condition, verbatim
from batch_assets.databases.table_rows import REJECT, ROW, StagedRows
from batch_assets.errors import ConfigurationError
from batch_assets.model.context import BatchContext
from batch_assets.model.messages import Message, Origin, Row
from batch_assets.model.pipeline import Pipeline
from batch_assets.ports.chunks import Chunk, Outcome, Output, RowOutput, TupleGroup
from batch_assets.ports.processor import ChunkProcessor, ProcessorFactory
from batch_assets.ports.source import SourceDescription
from batch_assets.ports.target import TargetDescription
from batch_assets.processors import tracing
from batch_assets.processors.registry import BULK_CHUNK, bind_processor
from batch_assets.values.columns import Kind
from batch_assets.values.spelling import Spelling
from batch_assets.values.tuples import as_rows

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
    query = operator_sql.checked_sql(databases.main, declared.query, KIND, {"chunk": CHUNK})
    return SqlProcessor(databases.main, query, pipeline.name)


class SqlProcessor(ProcessorFactory):
    """One for all batches, since finding out how to trace the query's rows costs a run of it."""

    source: KeyedTable
    load: str

    def __init__(self, database: Database, query: str, pipeline: str) -> None:
        self.database = database
        self.query = query
        self.pipeline = pipeline
        self.joined_by_key = False

    def check(self, source: SourceDescription, target: TargetDescription) -> None:
        if source.children or target.children:
            raise ConfigurationError(
                f"Pipeline {self.pipeline}: ba.Sql works on flat rows, and cannot see or make children. "
                "Use ba.Frame or a row function for documents."
            )
        if source.table is None or source.table.database is not self.database or target.table is None:
            raise ConfigurationError(
                f"Pipeline {self.pipeline}: ba.Sql runs inside one database, so source and target must be tables in "
                "the same database. Between different databases or from files, use ba.Frame or a row function."
            )

    def reads(self, target: TargetDescription) -> bool:
        return target.table is not None and is_read_by(target.table, self.query)

    def around_chunk(self) -> AbstractContextManager[None]:
        return self.database.staging.scope()

    def chunk_size(self, source: SourceDescription) -> int:
        return BULK_CHUNK

    def open(
        self, batch: BatchContext, source: SourceDescription, target: TargetDescription
    ) -> AbstractContextManager[ChunkProcessor]:
        self.check(source, target)
        assert source.table is not None
        self.source, self.load = source.table, batch.load
        return nullcontext(self)

    def process(self, chunk: Chunk, seconds: float) -> Outcome:
        tracing.check_row_is_free(KIND, self.source.relation.names)
        unfit = {} if chunk.table_rows and chunk.table_rows.as_temporary(CHUNK) else self._stage(chunk)
        count, result = self._run_query()
        self._check_trace(result, count, chunk)
        rejects = []
        if REJECT in result.relation.names:
            reason = result.table.c[REJECT]
            rejects = self.database.queries.fetch(sa.select(*result.order, reason).where(reason.is_not(None)))
        filtered = len(chunk) - len(chunk.faults) - len(unfit) - count
        outcome = Outcome(chunk, StagedOutput(StagedRows(result, count - len(rejects))), filtered)
        for position, text in rejects:
            if not isinstance(text, str):
                raise ConfigurationError(f"{REJECT} must hold the reason as text, and NULL for a good row.")
            outcome.tell(position, [Message(text)])
        for position, message in unfit.items():
            outcome.tell(position, [message])
        return outcome

    def _run_query(self) -> tuple[int, KeyedTable]:
        key = self.source.key_names
        if self.joined_by_key:
            self.database.staging.index(CHUNK, *key)
        count, relation = self.database.staging.create(RESULT, operator_sql.statement(self.query, self.load))
        if ROW in relation.names:
            self.database.staging.index(RESULT, ROW)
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
        [(traced, distinct)] = self.database.queries.fetch(counts)
        if traced < count:
            raise tracing.untraced(KIND, count - traced)
        if distinct < count:
            twice = sa.select(row).group_by(row).having(sa.func.count() > 1).limit(1)
            raise tracing.repeated(KIND, chunk, self.database.queries.fetch(twice)[0][0])

    def _stage(self, chunk: Chunk) -> dict[int, Message]:
        """Rows that are no longer in the database go into a table of the source's shape. Returns the misfits."""
        database, source = self.database, self.source
        number = sa.cast(sa.literal_column("0"), sa.Integer).label(ROW)
        _, relation = database.staging.create(CHUNK, sa.select(*source.table.c, number).where(sa.false()))
        sound = {position: row for position, row in enumerate(chunk.rows()) if position not in chunk.faults}
        positions, unfit, columns = list(sound), {}, []
        for column in source.relation.columns:
            columns.append(values := [row.get(column.name) for row in sound.values()])
            for index, why in Conversion(database.values, column, column, Spelling()).convert(values).items():
                unfit[positions[index]] = Message(f"a corrected value {why}", field=column.name, id=Origin.VALUE)
        tuples = [row for row in zip(*columns, positions, strict=True) if row[-1] not in unfit]
        if tuples:
            with database.transaction("staging"):
                loaded = database.loader(relation, "insert", ()).load(relation.columns, tuples, False)
            unfit |= {tuples[index][-1]: Message(why.text, id=Origin.DATABASE) for index, why in loaded.refused.items()}
        return unfit


class StagedOutput(Output):
    staged: StagedRows

    def __init__(self, staged: StagedRows) -> None:
        self.staged = staged

    def __len__(self) -> int:
        return len(self.staged)

    def positions(self) -> Sequence[int]:
        return [position for (position,) in self.staged.fetch(self.staged.table.key)]

    def rows(self) -> Sequence[Row]:
        columns = self.staged.columns
        return list(as_rows([column.name for column in columns], self.staged.fetch(columns)))

    def tuples(self) -> Sequence[TupleGroup]:
        columns = self.staged.columns
        names = tuple(column.name for column in columns)
        return [TupleGroup(names, self.staged.fetch(columns), list(self.positions()))] if len(self) else []

    def only(self, positions: Sequence[int]) -> Output:
        columns = self.staged.columns
        tuples = self.staged.fetch(columns, self.staged.numbered(positions)) if positions else []
        return RowOutput(list(as_rows([column.name for column in columns], tuples)), positions)

    def values(self, name: str) -> Sequence[Any]:
        column = self.staged.table.relation.column(name)
        return [value for (value,) in self.staged.fetch([column])] if column else [None] * len(self)
