"""Locks on PostgreSQL."""

from collections.abc import Sequence

import sqlalchemy as sa

from batch_assets.databases.locks import Locks, session_name
from batch_assets.databases.postgresql import traits
from batch_assets.databases.sql import Expression
from batch_assets.values.columns import Relation

BLOCKERS = """
SELECT DISTINCT held.pid, usename, nullif(application_name, ''), extract(epoch FROM clock_timestamp() - xact_start)
FROM (
    SELECT unnest(pg_blocking_pids(pid)) AS pid FROM pg_stat_activity
    WHERE strpos(application_name, %s) > 0 AND wait_event_type = 'Lock') held
LEFT JOIN pg_stat_activity USING (pid) ORDER BY 1
"""


class PostgreSQLLocks(Locks):
    def row_version(self, relation: Relation, table: sa.TableClause) -> Expression | None:
        # A user with rights on some columns only may not read the hidden ones.
        allowed = "SELECT has_table_privilege(%s, 'SELECT')", [self.db.quote(relation.schema, relation.name)]
        if relation.is_view or traits.foreign_tables(self.db, relation):
            return None
        if not self.db.driver.execute(*allowed).fetchone()[0]:
            return None
        return sa.literal_column("hashtextextended(CAST(xmin AS text) || CAST(ctid AS text), 0)", sa.BigInteger)

    def blockers(self, tag: str) -> Sequence[str]:
        found = self.db.driver.execute(BLOCKERS, [tag]).fetchall()
        return [session_name("backend", *row) if row[0] else "a prepared transaction" for row in found]
