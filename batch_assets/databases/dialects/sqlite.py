"""SQLite's dialect."""

from batch_assets.databases.dialects.base import Dialect


class SQLiteDialect(Dialect):
    pass
