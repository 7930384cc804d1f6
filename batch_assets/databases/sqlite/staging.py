"""Temporary tables on SQLite."""

import sqlalchemy as sa

from batch_assets.databases.sql import Query
from batch_assets.databases.staging import Staging
from batch_assets.values.columns import Relation


class SQLiteStaging(Staging):
    def create(self, name: str, query: "Query | sa.TextClause") -> tuple[int, Relation]:
        _, relation = super().create(name, query)
        return self.db.run(f"SELECT count(*) FROM {name}").fetchall()[0][0], relation

    def drop(self, name: str) -> None:
        self.db.run(f"DROP TABLE IF EXISTS temp.{name}")
