"""A query as a source. It is read like a view, as a subquery of each statement."""

import hashlib
from dataclasses import replace

from batch_assets.databases import Databases, operator_sql
from batch_assets.databases.dialects import dialect_of
from batch_assets.databases.dialects.base import Constant
from batch_assets.databases.fixing import Fixer, has_query, is_about_sql
from batch_assets.databases.keyed import KeyedTable
from batch_assets.databases.sql import verbatim
from batch_assets.databases.tokens import normalized
from batch_assets.errors import ConfigurationError
from batch_assets.model.table import Query, Table
from batch_assets.ports.plan import Layout, Plan, PlanRequest
from batch_assets.ports.source import Source
from batch_assets.sources.registry import bind_source
from batch_assets.sources.table.ranges import fixed_values, plan_table
from batch_assets.sources.table.scope import fixed_queries
from batch_assets.sources.table.source import BACK, TableSource
from batch_assets.values.columns import Relation

WHAT = "ba.Query"


@bind_source.register
def _bind(declared: Query, databases: Databases) -> Source:
    return QuerySource(declared, databases)


class QuerySource(TableSource):
    kind = "query"

    def __init__(self, declared: Query, databases: Databases) -> None:
        super().__init__(Table("query", key=declared.key, url=declared.url), databases)
        self.sql = declared.sql
        self.checked = operator_sql.checked_sql(self.database, self.sql, WHAT, {})
        words = normalized(self.sql, self.database.tokenizer)
        digest = hashlib.sha256(repr([each for each in words if each != ";"]).encode()).hexdigest()
        self.name = digest[:12]
        """The same however the query is laid out or commented, and in whichever case its keywords are."""

    def plan(self, request: PlanRequest) -> Plan:
        if request.table:
            raise ConfigurationError(
                f"TABLE_NAME is {request.table}, but the source is a ba.Query, which names its own tables. "
                "Empty that column of the control row."
            )
        self._reach()
        fixer = Fixer(self.database, request.load)
        relation = self._fixed(fixer)
        plan = plan_table(fixer, relation, self.declared, request, self.in_ledger_database)
        self.database.catalog.check_unchanged(relation)
        own = {"declared": self.name, "query": relation.query, "load": request.load}
        return replace(plan, layout={**plan.layout, **own})

    def _fixed(self, fixer: Fixer) -> Relation:
        names = self._described(self.checked, fixer.load).names
        relation = self._described(fixer.query(self.sql, WHAT), fixer.load)
        if relation.names == names:
            return relation
        # A column with no alias is named after its expression, which may have been replaced.
        listed = verbatim(", ".join(map(self.database.quote, names)))
        return self._described(f"WITH ba_named ({listed}) AS ({relation.query}) SELECT * FROM ba_named", fixer.load)

    def _described(self, checked: str, load: str) -> Relation:
        if not self.database.exists():
            raise ConfigurationError(f"The source's query cannot be run: there is no database {self.database}.")
        try:
            columns = dialect_of(self.database).result_columns(checked, load)
        except Exception as error:
            if not is_about_sql(self.database, error):
                raise
            raise ConfigurationError(
                f"The source's query cannot be read in {self.database}: {self.database.message(error).rstrip('.')}. "
                "ba.Query takes one SELECT, in which each column has a name of its own."
            ) from None
        relation = Relation("query", None, columns, is_view=True, version=columns, query=checked, load=load)
        if twice := next((name for name in relation.names if relation.names.count(name) > 1), None):
            raise ConfigurationError(f"The source's query has two columns named {twice}. Rename one with AS.")
        return relation

    def _table(self, layout: Layout) -> KeyedTable:
        if "query" not in layout:
            raise ConfigurationError(
                f"The load was planned for another source: the table {layout.get('table')}. {BACK}"
            )
        return KeyedTable(self.database, self._described(layout["query"], layout["load"]), layout["key"])

    def _name(self, layout: Layout, table: KeyedTable) -> str:
        return f"with the checksum {self.name}"

    def why_gone(self) -> str:
        return "the query no longer gives the row; its clocks and subqueries keep their values of the planning"

    def locate(self, layout: Layout, load: str, *, moved: bool) -> Layout:
        """A changed query keeps the values that were fixed for the planned one, where it has the same pieces."""
        self._reach()
        if "query" not in layout or layout["declared"] == self.name:
            return layout
        if not moved:
            raise ConfigurationError(
                "The source's query has changed since the load was planned, so its rows would come from two queries. "
                f"If it gives the same keys, add --moved. Otherwise: {BACK}"
            )
        fixer = Fixer(self.database, load, {text: Constant(sql, shown) for text, sql, shown in layout["fixed"]})
        query, planned = self._fixed(fixer).query, fixed_queries(layout)
        if new := next((text for text in fixer.constants if has_query(text) and text not in planned), None):
            spell = (
                f"Spell it exactly as it was planned: {' or '.join(planned)}" if planned else "Write its value instead"
            )
            raise ConfigurationError(
                f"The changed query has the subquery {new}, which was not fixed when the load was planned. Its value "
                f"of now could leave out rows, above all if it reads the target. {spell}. Otherwise: {BACK}"
            )
        return {**layout, "declared": self.name, "query": query, "fixed": fixed_values(fixer)}
