"""A table or view as a source."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import chain
from typing import Any

from batch_assets.databases import Databases, operator_sql
from batch_assets.databases.catalog import some_of
from batch_assets.databases.fixing import Fixer
from batch_assets.databases.keyed import KeyedTable
from batch_assets.databases.overlap import tables_of
from batch_assets.databases.row_locks import lock_leading
from batch_assets.databases.stores import misencoded
from batch_assets.errors import ConfigurationError
from batch_assets.model.context import BatchContext
from batch_assets.model.messages import Row
from batch_assets.model.table import Table
from batch_assets.ports.chunks import Chunk, ListChunk
from batch_assets.ports.identity import Identity
from batch_assets.ports.plan import Layout, Plan, PlannedBatch, PlanRequest
from batch_assets.ports.source import ChunkReader, Recount, Source, SourceDescription
from batch_assets.sources.registry import bind_source, table_path
from batch_assets.sources.table.parts import unplanned_parts
from batch_assets.sources.table.ranges import narrowed, plan_table
from batch_assets.sources.table.reader import FirstRowsReader, TableReader
from batch_assets.sources.table.scope import fixed_queries, keys_out_of_scope, live_conditions, recount, scope_notes
from batch_assets.sources.table.table_chunk import encoding_faults
from batch_assets.values.codec import key_text
from batch_assets.values.columns import Relation
from batch_assets.values.tuples import RowTuple, as_rows

KEYS_PER_QUERY = 200
BACK = "Go back to the planned one, or start a new load with another key or with --again."


@bind_source.register
def _bind(declared: Table, databases: Databases) -> Source:
    return TableSource(declared, databases)


@table_path.register
def _path(declared: Table) -> Sequence[str]:
    return list(filter(None, [declared.schema, declared.name]))


class TableSource(Source):
    """A load keeps the table that it was planned with, which TABLE_NAME may have put in place of the code's."""

    kind = "table"

    def __init__(self, declared: Table, databases: Databases) -> None:
        self.declared = declared
        self.database = databases.at(declared.url)
        self.in_ledger_database = self.database is databases.main

    def _relation(self, name: str, schema: str | None, only: bool = False) -> Relation:
        relation = self.database.catalog.require(name, schema, "source")
        return self.database.catalog.without_children(relation) if only else relation

    def _table(self, layout: Layout) -> KeyedTable:
        if "query" in layout:
            raise ConfigurationError(f"The load was planned for another source: a query. {BACK}")
        relation = self._relation(layout["table"], layout["schema"], layout.get("only", False))
        needed = [*layout["key"], *filter(None, [layout["stamp"]])]
        return KeyedTable(self.database, narrowed(relation, self.declared, needed), layout["key"])

    def _name(self, layout: Layout, table: KeyedTable) -> str:
        return self.database.catalog.portable_name(self._redeclared(layout) or table.relation)

    def _redeclared(self, layout: Layout) -> Relation | None:
        """The table that the code names, if that has changed since the last start."""
        same = layout.get("declared", str(self.declared)) == str(self.declared)
        return None if same else self._relation(self.declared.name, self.declared.schema)

    def _reach(self) -> None:
        if self.database.exists():
            self.database.reach()

    def plan(self, request: PlanRequest) -> Plan:
        name, schema = self.declared.name, self.declared.schema
        if request.table not in (None, str(self.declared)):
            name, schema = request.table or name, None if "." in (request.table or "") else schema
        self._reach()
        relation = self._relation(name, schema, self.declared.only)
        plan = plan_table(Fixer(self.database, request.load), relation, self.declared, request, self.in_ledger_database)
        self.database.catalog.check_unchanged(relation)
        return plan

    def describe(self, layout: Layout) -> SourceDescription:
        table, catalog = self._table(layout), self.database.catalog
        server = () if self.in_ledger_database else (str(self.database.without_user), catalog.server_id())
        return SourceDescription(
            Identity(self.kind, self._name(layout, table), *server),
            table.relation.names,
            table.relation.columns,
            table.key_names,
            live=True,
            table=table,
            stamp=table.column(layout["stamp"]) if layout["stamp"] else None,
            conditions=live_conditions(layout),
            fixed=fixed_queries(layout),
        )

    def scope_notes(self, layout: Layout, target: KeyedTable | None, redacts: bool) -> Sequence[str]:
        return scope_notes(self._table(layout), layout, target, redacts)

    def recount(self, layout: Layout, load: str, totals: Sequence[str]) -> Recount:
        return recount(self._table(layout), layout, load, totals)

    def notes(self, layout: Layout) -> Sequence[str]:
        return read_notes(self._table(layout))

    def check(self, layout: Layout, specs: Sequence[Mapping[str, Any]]) -> None:
        if specs:
            _check_order(self._table(layout), layout)
        planned = layout.get("only", False)
        if planned != self.declared.only and self._relation(layout["table"], layout["schema"]).children:
            raise ConfigurationError(
                f"The load was planned with only={planned} for {layout['table']}, and its batches hold those rows. "
                "Put that back, or empty the target and plan the load anew with --again."
            )

    def locate(self, layout: Layout, load: str, *, moved: bool) -> Layout:
        self._reach()
        relation = self._redeclared(layout)
        if relation is None and moved and not self.database.catalog.find(layout["table"], layout["schema"]):
            relation = self._relation(self.declared.name, self.declared.schema)
        place = {"table": relation.name, "schema": relation.schema} if relation else {}
        located = {**layout, **place, "declared": str(self.declared)}
        return {"order": [column.order for column in self._table(located).key]} | located  # format 1 has none

    @contextmanager
    def open(self, layout: Layout, spec: Mapping[str, Any], batch: BatchContext) -> Iterator[ChunkReader]:
        table = self._table(layout)
        _check_order(table, layout)
        with self.database.catalog.relying_on(table.relation):
            yield TableReader(table, layout, spec, batch)

    def open_draft(
        self, layout: Layout, spec: Mapping[str, Any], batch: BatchContext
    ) -> AbstractContextManager[ChunkReader]:
        if layout["key"]:  # no row has this plan's stamps yet, so the scope itself finds them
            return self.open({**layout, "stamp": None}, spec, batch)
        return nullcontext(FirstRowsReader(self._table(layout), layout, batch))

    def unplanned(self, layout: Layout, load: str, specs: Sequence[Mapping[str, Any]]) -> Sequence[PlannedBatch]:
        if layout["stamp"]:
            return ()
        table, scope = self._table(layout), operator_sql.condition(layout["where"], load)
        parts = unplanned_parts(table, scope, [spec["part"] for spec in specs])
        return [PlannedBatch({"part": part.spec, "after": None, "upto": None}, None, part.properties) for part in parts]

    def values(self, layout: Layout, load: str | None, names: Sequence[str]) -> Iterator[RowTuple]:
        table, scope = self._table(layout), operator_sql.condition(layout["where"] if load else None, load or "")
        columns = list(map(table.column, names))
        return chain.from_iterable(self.database.queries.stream(table.select(columns).where(scope), columns))

    def keys_out_of_scope(self, layout: Layout, load: str) -> Iterator[Sequence[str]]:
        return keys_out_of_scope(self._table(layout), layout, load)

    def reread(self, layout: Layout, rows: Sequence[Row]) -> Sequence[Row | None]:
        if not layout["key"]:
            return rows
        table = self._table(layout)
        columns, names = table.relation.columns, table.relation.names
        keys = [[row[name] for name in layout["key"]] for row in rows]
        found = {}
        with self.database.catalog.relying_on(table.relation):
            for start in range(0, len(keys), KEYS_PER_QUERY):
                query = table.select(columns).where(table.one_of(keys[start : start + KEYS_PER_QUERY]))
                for row in as_rows(names, self.database.queries.fetch(query, columns)):
                    found[key_text([row[name] for name in table.key_names])] = row
        self.database.catalog.check_unchanged(table.relation)
        return [found.get(key_text(key)) for key in keys]

    def left_scope(self, layout: Layout, load: str, rows: Sequence[Row]) -> Sequence[bool]:
        if layout["stamp"] or not layout["where"]:  # stamps fix which rows belong to the load
            return [False] * len(rows)
        table, scope = self._table(layout), operator_sql.condition(layout["where"], load)
        keys, inside = [[row[name] for name in layout["key"]] for row in rows], set[str]()
        for start in range(0, len(keys), KEYS_PER_QUERY):
            query = table.select(table.key).where(scope, table.one_of(keys[start : start + KEYS_PER_QUERY]))
            inside.update(map(key_text, self.database.queries.fetch(query, table.key)))
        return [key_text(key) not in inside for key in keys]

    def lock(self, layout: Layout, rows: Sequence[Row]) -> Sequence[bool]:
        if not layout["key"]:
            return [True] * len(rows)
        return lock_leading(self._table(layout), [[row[name] for name in layout["key"]] for row in rows])

    def chunk_of(self, layout: Layout, keys: Sequence[str], rows: Sequence[Row]) -> Chunk:
        chunk = ListChunk(keys, rows, self._table(layout).relation.columns, layout["key"])
        if self.database.queries.may_misencode:
            chunk.faults = encoding_faults(misencoded(rows))
        return chunk


def read_notes(table: KeyedTable) -> list[str]:
    relation, catalog = table.relation, table.database.catalog
    notes = [note for each in tables_of(catalog, relation) for note in catalog.hidden_rows(each)]
    if relation.children:
        notes.append(
            f"The source {relation} includes the rows of {some_of(relation.children)} by inheritance. If those are "
            "loaded by themselves too, their rows arrive twice. ba.Table(..., only=True) reads the parent alone."
        )
    return notes


def _check_order(table: KeyedTable, layout: Layout) -> None:
    """Batches and checkpoints are ranges of the key, which in another order would hold other rows."""
    for column, planned in zip(table.key, layout.get("order", ()), strict=False):
        if column.order != planned:
            raise ConfigurationError(
                f"The key {column.name} of {table.relation} was sorted as {planned} when the load was planned, and is "
                f"now sorted as {column.order}, so rows would be lost or doubled. Put that back, or empty the target "
                "and plan the load anew with --again."
            )
