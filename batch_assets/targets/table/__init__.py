"""A table as a target."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

import sqlalchemy as sa

from batch_assets.databases.catalog import some_of
from batch_assets.databases.keyed import KeyedTable
from batch_assets.databases.overlap import share_rows
from batch_assets.errors import ConfigurationError
from batch_assets.model.context import BatchContext
from batch_assets.model.table import Table
from batch_assets.ports.comparison import Comparer, CompareRequest
from batch_assets.ports.identity import Identity
from batch_assets.ports.plan import Plan
from batch_assets.ports.source import SourceDescription
from batch_assets.ports.target import ChunkWriter, Contents, Target, TargetDescription
from batch_assets.targets.registry import TargetContext, bind_target
from batch_assets.targets.table.comparison import comparer_of
from batch_assets.targets.table.fitter import Fitter, check_pairs
from batch_assets.targets.table.matcher import ColumnMatcher, left_out_note
from batch_assets.targets.table.writer import TableWriter
from batch_assets.values.columns import meant


@bind_target.register
def _bind(declared: Table, context: TargetContext) -> Target:
    return TableTarget(declared, context)


class TableTarget(Target):
    def __init__(self, declared: Table, context: TargetContext) -> None:
        self.declared = declared
        self.context = context
        self.database = context.databases.main
        if declared.select is not None:
            raise ConfigurationError(
                f"The target {declared} has select=, which says what a source reads. Give it to the source."
            )
        if context.databases.at(declared.url) is not self.database:
            raise ConfigurationError(
                f"The target {declared} has a url of its own, but it must be in the ledger's database, so that rows "
                "and checkpoints commit together. Give that URL as --db, and use url= on the source."
            )

    def _table(self) -> KeyedTable:
        """As it is now, with the key by which rows are updated."""
        relation = self.database.catalog.require(self.declared.name, self.declared.schema, "target")
        if self.declared.only:
            relation = self.database.catalog.without_children(relation)
        mode = self.declared.mode
        key = self.declared.key_names or relation.primary or next(iter(relation.unique), ())
        table = KeyedTable(self.database, relation, () if mode == "insert" else key)
        if relation.children and (mode == "upsert" or (mode == "update" and not key)):
            raise ConfigurationError(
                f"The target {relation} includes the rows of {some_of(relation.children)} by inheritance, and no key "
                f"of its own covers those, which mode={mode!r} needs. Write to the parent alone with only=True"
                + (", or name a key=." if mode == "update" else ", or name a child as the target.")
            )
        if mode != "insert" and not key:
            raise ConfigurationError(
                f"The target {relation} has no primary key, which mode={mode!r} needs. Name one with key=."
            )
        if mode == "upsert" and set(table.key_names) not in map(set, relation.unique):
            raise ConfigurationError(
                f"mode='upsert' needs a unique index on ({', '.join(key)}) of {relation}. Create one."
            )
        return table

    def describe(self) -> TargetDescription:
        table, catalog, mode = self._table(), self.database.catalog, self.declared.mode
        return TargetDescription(
            Identity("table", catalog.portable_name(table.relation)),
            table.relation.names,
            table.key_names,
            count_id=catalog.table_id(table.relation) if mode == "insert" else None,
            why_uncounted=f"mode={mode!r} does not add one row to {self.declared} for each row written",
            rehearses=True,
            table=table,
        )

    def check(self) -> None:
        table = self._table()
        relation = table.relation
        self.database.catalog.check_target(relation)
        if self.declared.mode == "upsert":
            self.database.catalog.check_upsert(relation, table.key_names)
        self.database.catalog.check_writes(relation, self.declared.mode)

    def check_plan(self, plan: Plan, source: SourceDescription) -> None:
        table = self._table()
        if source.table and source.table.is_same_table(table) and source.stamp is None:
            if self.declared.mode == "insert":
                raise ConfigurationError(
                    f"{table.relation} is both source and target, so the load would read the rows that it inserts. "
                    "Use mode='update', or give the table a BATCHID column, whose stamps fix which rows are read."
                )
            if plan.by_value:
                raise ConfigurationError(
                    f"{table.relation} is both source and target, so an update could move a row to another batch of "
                    "the declared plan. Leave out `plan`, or give the table a BATCHID column."
                )
        if source.names and self.context.pipeline.copies:
            try:
                names, columns = ColumnMatcher(table, source.names).match(source.names)
            except ConfigurationError as error:
                place = plan.batches[0].properties.get("file") if plan.batches else None
                raise ConfigurationError(f"{place or 'The source'} does not fit the target. {error}") from None
            if source.table:
                check_pairs(source.table, names, columns, (plan.source_rows or 0) - plan.out_of_scope)

    def notes(self, source: SourceDescription) -> Sequence[str]:
        relation, catalog = self._table().relation, self.database.catalog
        return [
            *catalog.check_writes(relation, self.declared.mode),
            *catalog.hidden_rows(relation),
            *left_out_note(relation, source.names),
            *self._stamp_notes(source),
        ]

    def _stamp_notes(self, source: SourceDescription) -> list[str]:
        if not (source.stamp and self.rewrites(source)):
            return []
        if not source.key:
            return [
                f"{self.declared} has no key as a source, so a replay would write its rows as they were when they were "
                "rejected, over any later change. Give the source the target's key=, and stamp=False."
            ]
        return [
            f"Planning stamps all rows of {self.declared} in one transaction, which no throttle slows, and for which "
            "an application's updates wait. A stamped row is written even if it has left the scope since. If the table "
            "is in use, give the source stamp=False."
        ]

    def column_notes(self, source: SourceDescription, names: Collection[str]) -> Sequence[str]:
        table, mode = self._table(), self.declared.mode
        is_source = source.table and source.table.is_same_table(table)
        if mode == "update" or (is_source and mode == "upsert"):  # no row is new
            return ()
        relation, notes = table.relation, []
        given = {relation.column(name) for name in names} | {source.stamp if is_source else None}
        always = self.database.catalog.always_numbered(relation)
        if overridden := [column.name for column in relation.columns if column in given and column.name in always]:
            notes.append(
                f"{relation} declares {', '.join(overridden)} as GENERATED ALWAYS AS IDENTITY, but gets the rows' own "
                "values there. To have new ones made, let a processor leave that out."
            )
        if unfilled := [column.name for column in relation.columns if column not in given and not column.generated]:
            notes.append(
                f"Nothing fills {', '.join(unfilled)} of {relation}, so new rows get the default there, or NULL."
            )
        return notes

    def rewrites(self, source: SourceDescription) -> bool:
        theirs, ours = source.table, self._table()
        if self.declared.mode == "insert" or theirs is None or theirs.database is not self.database:
            return False
        # One of the two may be a partition of the other.
        return theirs.is_same_table(ours) or (not theirs.relation.is_view and share_rows(theirs, ours))

    def is_volatile(self) -> bool:
        return self.database.catalog.is_volatile(self._table().relation)

    def contents(self, totals: Sequence[str]) -> Contents | None:
        if self.declared.mode != "insert":
            return None
        table, total = self._table(), self.database.queries.sum
        columns = {name: table.column(found) for name in totals if (found := meant(name, table.relation.names))}
        sums = {name: str(total(table.table, column, sa.true())) for name, column in columns.items()}
        return Contents(table.counts(sa.true())[0], sums)

    @contextmanager
    def open(self, batch: BatchContext, source: SourceDescription) -> Iterator[ChunkWriter]:
        table, mode = self._table(), self.declared.mode
        # Where the plan knew no columns, the first batch says which are left out.
        note = self.context.note if batch.id == 1 and not source.names else None
        stamp, fixed = None, list[str]()
        if source.table and source.table.is_same_table(table):
            # A row that we write must not come up again in a later chunk.
            stamp = source.stamp.name if source.stamp else None
            free = table.key_names if mode == "update" else source.key if stamp and mode == "insert" else ()
            fixed = [name for name in source.key if name not in free]
            if mode == "upsert" and set(source.key) == set(table.key_names) and source.names != table.relation.names:
                mode = "update"  # each row is there, and an INSERT would lack the columns that select= leaves out
        with self.database.catalog.relying_on(table.relation):
            yield TableWriter(
                self.database.loader(table.relation, mode, table.key_names),
                ColumnMatcher(table, source.names, note, stamp, bool(self.context.pipeline.redaction)),
                Fitter(self.database.values, source.spelling, source.columns),
                fixed,
            )

    def is_empty(self) -> bool:
        return not self.database.queries.fetch(
            sa.select(sa.literal_column("1")).select_from(self._table().table).limit(1)
        )

    @contextmanager
    def comparer(self, request: CompareRequest) -> Iterator[Comparer]:
        table, source = self._table(), request.source
        is_source = source.table and source.table.is_same_table(table)
        stamp = source.stamp.name if is_source and source.stamp else None
        matcher = ColumnMatcher(table, source.names, stamp=stamp, redacts=bool(self.context.pipeline.redaction))
        with self.database.catalog.relying_on(table.relation):
            yield comparer_of(table, self.declared, matcher, request)

    def complete(self) -> None:
        if self.declared.mode != "update":
            with self.database.giving_way():
                warnings = self.database.catalog.advance_identities(self._table().relation)
            for warning in warnings:
                self.context.note(warning)
