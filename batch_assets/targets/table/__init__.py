"""A table as a target."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

import sqlalchemy as sa

from batch_assets.databases.keyed import KeyedTable
from batch_assets.databases.tables import find_table
from batch_assets.errors import ConfigurationError
from batch_assets.model.context import BatchContext
from batch_assets.model.plans import Plan
from batch_assets.model.table import Table
from batch_assets.ports.parts import ChunkWriter, Contents, Target
from batch_assets.targets.registry import TargetContext, bind_target
from batch_assets.targets.table.matcher import ColumnMatcher, left_out_note
from batch_assets.targets.table.writer import TableWriter
from batch_assets.values.columns import Relation
from batch_assets.values.spelling import Spelling


@bind_target.register
def _bind(declared: Table, context: TargetContext) -> Target:
    return TableTarget(declared, context)


class TableTarget:
    outside = False

    def __init__(self, declared: Table, context: TargetContext) -> None:
        self.declared = declared
        self.context = context
        self.database = context.databases.main
        if context.databases.at(declared.url) is not self.database:
            raise ConfigurationError(
                f"The target {declared} has a url of its own, but it must be in the ledger's database, so that rows "
                "and checkpoints commit together. Give that URL as --db, and use url= on the source."
            )

    @cached_property
    def relation(self) -> Relation:
        return find_table(self.database, self.declared.name, self.declared.schema, "target")

    @cached_property
    def table(self) -> KeyedTable:
        relation, mode = self.relation, self.declared.mode
        key = self.declared.key_names or relation.primary or next(iter(relation.unique), ())
        table = KeyedTable(self.database, relation, () if mode == "insert" else key)
        if mode != "insert" and not key:
            raise ConfigurationError(
                f"The target {relation} has no primary key, which mode={mode!r} needs. Name one with key=."
            )
        if mode == "upsert" and set(table.key_names) not in map(set, relation.unique):
            raise ConfigurationError(
                f"mode='upsert' needs a unique index on ({', '.join(key)}) of {relation}. Create one."
            )
        return table

    def check(self, plan: Plan | None = None) -> Sequence[str]:
        self.database.check_target(self.table.relation)
        if plan is None:
            return ()
        if plan.table_id == self.database.table_id(self.relation) and plan.stamps is None:
            if self.declared.mode == "insert":
                raise ConfigurationError(
                    f"{self.relation} is both source and target, so the load would read the rows that it inserts. "
                    "Use mode='update', or give the table a BATCHID column, whose stamps fix which rows are read."
                )
            if plan.by_value:
                raise ConfigurationError(
                    f"{self.relation} is both source and target, so an update could move a row to another batch of "
                    "the declared plan. Leave out `plan`, or give the table a BATCHID column."
                )
        if plan.columns and self.context.pipeline.process is None:
            try:
                ColumnMatcher(self.table, plan.columns).pairs(plan.columns)
            except ConfigurationError as error:
                place = plan.batches[0].properties.get("file") if plan.batches else None
                raise ConfigurationError(f"{place or 'The source'} does not fit the target. {error}") from None
        return left_out_note(self.relation, plan.columns)

    def columns(self) -> Sequence[str]:
        return self.relation.names

    def table_id(self) -> str | None:
        return self.database.table_id(self.relation) if self.declared.mode == "insert" else None

    def contents(self, totals: Sequence[str]) -> Contents | None:
        if self.table_id() is None:
            return None
        columns = {name: column for name in totals if (column := self.relation.column(name))}
        sums = {name: str(self.database.sum(self.table.table, column, sa.true())) for name, column in columns.items()}
        return Contents(self.table.counts(sa.true())[0], sums)

    @contextmanager
    def open(self, batch: BatchContext, source_columns: Sequence[str], spelling: Spelling) -> Iterator[ChunkWriter]:
        loader = self.database.loader(self.relation, self.declared.mode, self.table.key_names)
        # Where the plan knew no columns, the first batch says which are left out.
        note = self.context.note if batch.id == 1 and not source_columns else None
        yield TableWriter(loader, ColumnMatcher(self.table, source_columns, note), spelling)

    def complete(self) -> None:
        if self.declared.mode != "update":
            self.database.advance_identities(self.relation)
