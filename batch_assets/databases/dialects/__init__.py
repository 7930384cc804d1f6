"""What differs between dialects of SQL, where users write it or name a schema. Databases may share a dialect."""

from importlib import import_module

from batch_assets.databases.connection import Connection
from batch_assets.databases.dialects.base import Dialect

# By `Connection.tokenizer`: our module and class. Each is imported with its driver, which may not be installed.
KNOWN = {
    "sqlite": ("sqlite", "SQLiteDialect"),
    "postgres": ("postgresql", "PostgreSQLDialect"),
    "mysql": ("mariadb", "MariaDBDialect"),
}


def dialect_of(db: Connection) -> Dialect:
    if db.tokenizer not in KNOWN:
        return Dialect(db)
    module, name = KNOWN[db.tokenizer]
    found: type[Dialect] = getattr(import_module(f"{__name__}.{module}"), name)
    return found(db)
