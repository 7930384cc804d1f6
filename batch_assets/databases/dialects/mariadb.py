"""The dialect of MariaDB and MySQL, where a schema is another database of the server."""

from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from batch_assets.databases.dialects.base import Dialect
from batch_assets.databases.mariadb.errors import DENIED, error_code

HOLDERS = """
SELECT table_schema FROM information_schema.tables
WHERE table_name = :table AND (table_schema = DATABASE() OR table_comment = :mark) ORDER BY 1
"""


class MariaDBDialect(Dialect):
    has_schemas = True

    def create_schema(self, schema: str) -> None:
        query = sa.text("SELECT 1 FROM information_schema.schemata WHERE schema_name = :schema")
        if not self.db.execute(query, {"schema": schema}).all():
            self.db.run(f"CREATE DATABASE IF NOT EXISTS {self.db.quote(schema)}")

    @contextmanager
    def inside(self, schema: str) -> Iterator[None]:
        self._use(schema)
        try:
            yield
        finally:
            self._use(self.db.url.database or schema)

    def _use(self, schema: str) -> None:
        self.db.run(f"USE {self.db.quote(schema)}")
        self.db.engine.dialect.default_schema_name = schema  # reflection goes by this, and asks the server only once

    @property
    def _mark(self) -> str:
        """Without it, every other database's own ledger would pass for a second one of this database."""
        return f"batch_assets for {self.db.url.database}"

    def mark_ours(self, table: str, schema: str) -> None:
        self.db.execute(sa.text(f"ALTER TABLE {self.db.quote(schema, table)} COMMENT = :mark"), {"mark": self._mark})

    def schemas_with(self, table: str) -> list[str]:
        return list(self.db.execute(sa.text(HOLDERS), {"table": table, "mark": self._mark}).scalars())

    def is_denied(self, error: BaseException) -> bool:
        return error_code(error) in DENIED
