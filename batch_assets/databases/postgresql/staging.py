"""Temporary tables on PostgreSQL."""

from batch_assets.databases.staging import Staging


class PostgreSQLStaging(Staging):
    def head(self, name: str) -> str:
        return f"CREATE TEMPORARY TABLE {name} {'ON COMMIT DROP ' * self.db.is_pooled}AS"

    def index(self, name: str, *columns: str) -> None:
        """Needs none: joins are hashed, and the loader walks through the table once."""

    def drop(self, name: str) -> None:
        self.db.run(f"DROP TABLE IF EXISTS pg_temp.{name}")
