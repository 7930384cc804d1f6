"""New keys on SQLite."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from batch_assets.databases.new_keys import NewKeys
from batch_assets.databases.statement_loader import StatementLoader
from batch_assets.values.columns import Column
from batch_assets.values.tuples import RowTuple

LARGEST = 2**63 - 1


class SQLiteNewKeys(NewKeys):
    loader: StatementLoader

    def is_filled(self) -> bool:
        query = "SELECT 1 FROM pragma_table_xinfo(?) WHERE name = ? AND (dflt_value IS NOT NULL OR hidden)"
        return self._is_rowid or bool(self._ask(query, self.relation.name, self.column.name))

    def reserve(self, count: int) -> Sequence[Any] | None:
        """As SQLite counts. The transaction has the only write lock, so only a trigger could come in between."""
        name = self.relation.name
        triggers = "SELECT 1 FROM sqlite_master WHERE type = 'trigger' AND tbl_name = ? COLLATE NOCASE"
        if not self._is_rowid or self._ask(triggers, name):
            return None
        used = self._ask(f"SELECT coalesce(max({self.name}), 0) FROM {self.loader.table}")
        if self._ask("SELECT 1 FROM sqlite_master WHERE name = 'sqlite_sequence'"):
            used += self._ask("SELECT seq FROM sqlite_sequence WHERE name = ?", name)
        (last,) = max(used)
        return range(last + 1, last + 1 + count) if last + count <= LARGEST else None

    def insert(self, columns: Sequence[Column], tuples: Sequence[RowTuple]) -> list[Any]:
        sql, execute = f"{self.loader.insert(columns)} RETURNING {self.name}", self.db.driver.execute
        return [key for row in tuples for (key,) in execute(sql, row).fetchall()]

    @cached_property
    def _is_rowid(self) -> bool:
        """Any other primary key has an index."""
        indexed = self._ask("SELECT 1 FROM pragma_index_list(?) WHERE origin = 'pk'", self.relation.name)
        return self.relation.primary == (self.column.name,) and not indexed

    def _ask(self, sql: str, *parameters: str) -> list[RowTuple]:
        return list(self.db.driver.execute(sql, parameters).fetchall())
