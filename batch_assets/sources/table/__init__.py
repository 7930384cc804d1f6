"""A table or view as a source."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from batch_assets.databases import Databases
from batch_assets.databases.keyed import KeyedTable
from batch_assets.databases.tables import find_table
from batch_assets.model.context import BatchContext
from batch_assets.model.messages import Row
from batch_assets.model.plans import Plan, PlanRequest
from batch_assets.model.table import Table
from batch_assets.ports.parts import ChunkReader, Source
from batch_assets.sources.registry import bind_source
from batch_assets.sources.table.ranges import plan_table
from batch_assets.sources.table.reader import TableReader
from batch_assets.values.codec import key_text
from batch_assets.values.columns import Column
from batch_assets.values.spelling import Spelling
from batch_assets.values.tuples import as_rows

KEYS_PER_QUERY = 200


@bind_source.register
def _bind(declared: Table, databases: Databases) -> Source:
    return TableSource(declared, databases)


class TableSource:
    def __init__(self, declared: Table, databases: Databases) -> None:
        self.declared = declared
        self.database = databases.at(declared.url)
        self.in_ledger_database = self.database is databases.main
        self._tables: dict[tuple[str, ...], KeyedTable] = {}

    def _table(self, layout: Mapping[str, Any]) -> KeyedTable:
        """A load keeps the table that it was planned with."""
        identity = (layout["schema"], layout["table"], *layout["key"])
        if identity not in self._tables:
            relation = find_table(self.database, layout["table"], layout["schema"], "source")
            self._tables[identity] = KeyedTable(self.database, relation, layout["key"])
        return self._tables[identity]

    def plan(self, request: PlanRequest) -> Plan:
        name, schema = self.declared.name, self.declared.schema
        if request.table not in (None, str(self.declared)):
            name, schema = request.table or name, None if "." in (request.table or "") else schema
        if self.database.exists():
            self.database.reach()
        relation = find_table(self.database, name, schema, "source")
        return plan_table(self.database, relation, self.declared, request, self.in_ledger_database)

    def verify(self, layout: Mapping[str, Any], specs: Sequence[Mapping[str, Any]]) -> None:
        if self.database.exists():
            self.database.reach()
        self._table(layout)

    @contextmanager
    def open(self, layout: Mapping[str, Any], spec: Mapping[str, Any], batch: BatchContext) -> Iterator[ChunkReader]:
        yield TableReader(self._table(layout), layout, spec, batch)

    def spelling(self, layout: Mapping[str, Any]) -> Spelling:
        return Spelling()

    def columns(self, layout: Mapping[str, Any]) -> Sequence[Column]:
        return self._table(layout).relation.columns

    def reread(self, layout: Mapping[str, Any], rows: Sequence[Row]) -> Sequence[Row | None]:
        if not layout["key"]:
            return rows
        table = self._table(layout)
        columns, names = table.relation.columns, table.relation.names
        keys = [[row[name] for name in layout["key"]] for row in rows]
        found = {}
        for start in range(0, len(keys), KEYS_PER_QUERY):
            query = table.select(columns).where(table.one_of(keys[start : start + KEYS_PER_QUERY]))
            for row in as_rows(names, self.database.fetch(query, columns)):
                found[key_text([row[name] for name in table.key_names])] = row
        return [found.get(key_text(key)) for key in keys]
