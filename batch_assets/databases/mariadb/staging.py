"""Temporary tables on MariaDB."""

from dataclasses import replace

import sqlalchemy as sa

from batch_assets.databases.mariadb.catalog import column_of
from batch_assets.databases.sql import Prefixed, Query
from batch_assets.databases.staging import Staging
from batch_assets.values.columns import Relation


class MariaDBStaging(Staging):
    def create(self, name: str, query: "Query | sa.TextClause") -> tuple[int, Relation]:
        self.drop(name)
        count = self.db.execute(Prefixed(f"CREATE TEMPORARY TABLE {name} AS", query)).rowcount
        columns = (column_of(*each) for each in self.db.run(f"SHOW COLUMNS FROM {name}").fetchall())
        return count, Relation(name, None, tuple(replace(column, generated=False) for column in columns))

    def drop(self, name: str) -> None:
        self.db.run(f"DROP TEMPORARY TABLE IF EXISTS {name}")
