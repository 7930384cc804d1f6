"""Tables as PostgreSQL's catalog describes them."""

from contextlib import suppress
from functools import cached_property

import psycopg
import sqlalchemy as sa

from batch_assets.databases.catalog import Catalog
from batch_assets.databases.postgresql.column_types import columns_of
from batch_assets.databases.sql import table_of
from batch_assets.values.columns import Kind, Relation

SAMPLED_PAGES = 1_000

# A parent's index does not cover the rows of tables that inherit from it.
UNIQUE = """
SELECT ARRAY(
    SELECT attname::text FROM unnest(indkey[0:indnkeyatts - 1]) WITH ORDINALITY AS k (attnum, place)
    JOIN pg_attribute a ON attrelid = indrelid AND a.attnum = k.attnum ORDER BY place), indisprimary
FROM pg_index WHERE indrelid = %(oid)s AND indisunique AND indisvalid AND indpred IS NULL AND indexprs IS NULL
AND NOT EXISTS (SELECT FROM pg_class WHERE oid = indrelid AND relkind = 'r' AND relhassubclass)
ORDER BY indisprimary DESC, indnkeyatts, indexrelid
"""

# Each ALTER gives these rows new versions. So does a rewrite, to which an older snapshot would see no rows at all.
VERSION = """
SELECT xmin::text || ARRAY(SELECT xmin FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 ORDER BY attnum)::text
FROM pg_class c WHERE oid = to_regclass(%s)
"""


class PostgreSQLCatalog(Catalog):
    def describe(self, name: str, schema: str | None) -> Relation | None:
        connection = self.db.driver
        found = connection.execute(
            "SELECT c.oid, relname, nspname, relkind IN ('v', 'm', 'f') FROM pg_class c "
            "JOIN pg_namespace n ON n.oid = relnamespace "
            "WHERE c.oid = to_regclass(%s) AND relkind IN ('r','p','v','m','f')",
            [self.db.quote(schema, name)],
        ).fetchone()
        if found is None:
            return None
        oid, name, schema, is_view = found
        columns = columns_of(connection, oid)
        indexes = [(tuple(names), is_primary) for names, is_primary in connection.execute(UNIQUE, {"oid": oid})]
        primary = next((names for names, is_primary in indexes if is_primary), ())
        return Relation(name, schema, columns, tuple(names for names, _ in indexes), is_view, primary)

    def version(self, relation: Relation) -> object:
        return self.db.driver.execute(VERSION, [self.db.quote(relation.schema, relation.name)]).fetchone()

    def server_id(self) -> str | None:
        return self._server_id

    @cached_property
    def _server_id(self) -> str | None:
        """A replica has that of its primary."""
        allowed = "has_function_privilege(to_regprocedure('pg_control_system()'), 'EXECUTE')"
        if not self.db.run(f"SELECT {allowed}").fetchall()[0][0]:
            return None
        found = self.db.run("SELECT system_identifier, current_database() FROM pg_control_system()").fetchall()[0]
        return "/".join(map(str, found))

    def width_sample(self, relation: Relation) -> sa.FromClause | None:
        # With nothing stored out of line, wide rows in any number fill many pages, which a sample of pages meets.
        found = self.db.driver.execute(
            "SELECT pg_relation_size(oid) / current_setting('block_size')::int FROM pg_class WHERE oid = %s::regclass "
            "AND relkind = 'r' AND NOT relhassubclass AND coalesce(pg_relation_size(reltoastrelid), 0) = 0",
            [self.db.quote(relation.schema, relation.name)],
        ).fetchone()
        if found is None:
            return None
        return sa.tablesample(
            table_of(relation), sa.func.system(min(100.0, max(1.0, 100 * SAMPLED_PAGES / (found[0] or 1))))
        )

    def advance_identities(self, relation: Relation) -> None:
        table = self.db.quote(relation.schema, relation.name)
        for column in relation.columns:
            (sequence,) = self.db.driver.execute(
                "SELECT pg_get_serial_sequence(%s, %s)", [table, column.name]
            ).fetchone()
            if sequence is not None and column.kind is Kind.INTEGER:
                (highest,) = self.db.run(f"SELECT max({self.db.quote(column.name)}) FROM {table}").fetchall()[0]
                with suppress(psycopg.errors.InsufficientPrivilege):
                    self.db.driver.execute(
                        "SELECT setval(seqrelid, %(highest)s) FROM pg_sequence WHERE seqrelid = %(name)s::regclass "
                        "AND seqincrement > 0 AND %(highest)s BETWEEN "
                        "coalesce(pg_sequence_last_value(seqrelid), seqstart) AND seqmax",
                        {"highest": highest, "name": sequence},
                    )
