"""Queries on SQLite."""

from batch_assets.databases.queries import Queries
from batch_assets.databases.sql import Query
from batch_assets.values.tuples import RowTuple


class SQLiteQueries(Queries):
    def fetch_raw(self, query: Query) -> list[RowTuple]:
        with self.db.execute(query) as result:
            return list(result.cursor.fetchall())
