"""Writing on MariaDB."""

from collections.abc import Sequence

from batch_assets.databases.mariadb.errors import NO_PARENT, error_code
from batch_assets.databases.statement_loader import StatementLoader
from batch_assets.values.columns import Column


class MariaDBLoader(StatementLoader):
    mark = "%s"

    def escaped(self, sql: str) -> str:
        return sql.replace("%", "%%")

    def lacks_parent(self, error: Exception) -> bool:
        return error_code(error) in NO_PARENT

    def update_from(self, columns: Sequence[Column], rows: str) -> str:
        quote = self.db.quote
        sets = ", ".join(f"t.{quote(each.name)} = s.{quote(each.name)}" for each in self.assigned(columns))
        keys = " AND ".join(f"t.{quote(name)} = s.{quote(name)}" for name in self.key)
        return f"UPDATE {self.table} AS t JOIN ({rows}) AS s ON {keys} SET {sets}"
