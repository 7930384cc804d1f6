"""PostgreSQL's dialect."""

from collections.abc import Iterator
from contextlib import contextmanager

from batch_assets.databases.connection import driver_error
from batch_assets.databases.dialects.base import Dialect

DENIED = ("42501", "3F000")  # the second where the user may use no schema on the search path
HOLDERS = """
SELECT nspname FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace WHERE relname = %s AND relkind = 'r' ORDER BY 1
"""


class PostgreSQLDialect(Dialect):
    has_schemas = True

    def create_schema(self, schema: str) -> None:
        if not self.db.driver.execute("SELECT FROM pg_namespace WHERE nspname = %s", [schema]).fetchall():
            self.db.run(f"CREATE SCHEMA {self.db.quote(schema)}")

    @contextmanager
    def inside(self, schema: str) -> Iterator[None]:
        # It ends with the lock's transaction, so nothing stays on a pooled connection.
        self.db.run(f"SET LOCAL search_path = {self.db.quote(schema)}")
        yield

    def schemas_with(self, table: str) -> list[str]:
        return [name for (name,) in self.db.driver.execute(HOLDERS, [table])]

    def is_denied(self, error: BaseException) -> bool:
        return getattr(driver_error(error), "sqlstate", None) in DENIED
