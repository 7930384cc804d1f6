"""Whether a table, a view or a query shows another table's rows."""

import re

from batch_assets.databases.catalog import Catalog
from batch_assets.databases.database import Database
from batch_assets.databases.dialects import dialect_of
from batch_assets.databases.keyed import KeyedTable
from batch_assets.values.columns import Relation

NAME = r"""(?:"[^"]+"|`[^`]+`|\[[^]]+]|\w+)"""
REFERENCE = re.compile(rf"(?:\bfrom\b|\bjoin\b|,)[\s(]*(?:only\s+)?(?:({NAME})\.)?({NAME})", re.IGNORECASE)


def share_rows(one: KeyedTable, other: KeyedTable) -> bool:
    ours, theirs = one.database.catalog, other.database.catalog
    is_one_database = ours is theirs or ours.instance() == theirs.instance()
    return is_one_database and not _behind(ours, [one.relation]).isdisjoint(_behind(theirs, [other.relation]))


def is_read_by(table: KeyedTable, query: str) -> bool:
    """As far as the query's text shows: what a function reads is not seen."""
    catalog = table.database.catalog
    return not _behind(catalog, _named_in(catalog, query)).isdisjoint(_behind(catalog, [table.relation]))


def reads(database: Database, sql: str, table: KeyedTable) -> bool:
    """Like `is_read_by`, for SQL that runs on another connection, which may be to another database."""
    ours, theirs = database.catalog, table.database.catalog
    if not (named := _named_in(ours, sql)) or (ours is not theirs and ours.instance() != theirs.instance()):
        return False
    return not _behind(ours, named).isdisjoint(_behind(theirs, [table.relation]))


def reads_namesake(database: Database, sql: str, table: KeyedTable) -> bool:
    """Whether SQL that runs on another connection has the table's name, but reads another table by it."""
    if database is table.database:
        return False
    names = [each.name.casefold() for each in _named_in(database.catalog, sql)]
    return table.relation.name.casefold() in names and not reads(database, sql, table)


def tables_of(catalog: Catalog, relation: Relation) -> list[Relation]:
    """Itself, or for a query those that its text names."""
    return _named_in(catalog, relation.query) if relation.query else [relation]


def _behind(catalog: Catalog, relations: list[Relation]) -> set[str]:
    """The ids of these, and of all that they take rows from."""
    found: set[str] = set()
    relations = [table for each in relations for table in tables_of(catalog, each)]
    while relations:
        if (id := catalog.table_id(relation := relations.pop())) not in found:
            found |= {id, *catalog.descendants(relation)}
            relations += _named_in(catalog, catalog.view_query(relation)) if relation.is_view else []
    return found


def _named_in(catalog: Catalog, query: str) -> list[Relation]:
    start = re.search(r"\bfrom\b", query, re.IGNORECASE)
    references = set(REFERENCE.findall(query, start.start())) if start else ()
    found = (_find(catalog, name.strip('"`[]'), schema.strip('"`[]') or None) for schema, name in references)
    return [relation for relation in found if relation is not None]


def _find(catalog: Catalog, name: str, schema: str | None) -> Relation | None:
    try:
        return catalog.find(name, schema)
    except Exception as error:  # MariaDB also denies a name that is no table, such as a column's after a comma
        if not dialect_of(catalog.db).is_denied(error):
            raise
        return None
