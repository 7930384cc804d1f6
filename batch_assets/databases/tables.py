"""Finds the table that a user named."""

import difflib

import sqlalchemy as sa

from batch_assets.databases.base import Database
from batch_assets.errors import ConfigurationError
from batch_assets.values.columns import Relation


def find_table(database: Database, name: str, schema: str | None, role: str) -> Relation:
    """`name` may also be `schema.table`, unless a table has that very name."""
    if not database.exists():
        raise ConfigurationError(f"The {role} table {name} cannot be found: there is no database {database}.")
    relation = database.find(name, schema)
    if relation is None and schema is None and "." in name:
        relation = database.find(*reversed(name.split(".", 1)))
    if relation is not None:
        return relation
    inspector = sa.inspect(database.connection)
    known = inspector.get_table_names(schema) if schema is None or inspector.has_schema(schema) else []
    close = difflib.get_close_matches(name, known, 1, 0.8)
    raise ConfigurationError(
        f"The {role} table {f'{schema}.' if schema else ''}{name} does not exist in {database}. "
        + (f"Create it, or did you mean {close[0]}?" if close else "Create it, or correct its name.")
    )
