"""Pieces of SQLAlchemy Core that leave names and values exactly as they are."""

from typing import Any, TypeAlias

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler

from batch_assets.values.columns import Relation

Expression: TypeAlias = sa.ColumnElement[Any]
Condition: TypeAlias = sa.ColumnElement[bool]
Query: TypeAlias = "sa.Select[*tuple[Any, ...]]"


class AsItIs(sa.types.UserDefinedType[Any]):
    """A value that SQLAlchemy neither converts nor casts."""

    cache_ok = True


def bound(value: Any) -> Expression:
    return sa.bindparam(None, value, type_=AsItIs())


class _Only(sa.TableClause):
    """A table without those that inherit from it."""

    inherit_cache = True


@compiles(_Only)
def _compile_only(element: _Only, compiler: SQLCompiler, **options: Any) -> str:
    name: str = compiler.visit_table(element, **options)  # type: ignore[no-untyped-call]
    return f"ONLY {name}" if name else name


def table_of(relation: Relation) -> sa.TableClause:
    return (_Only if relation.only else sa.TableClause)(
        relation.name, *map(sa.column, relation.names), schema=relation.schema
    )


def hidden(table: sa.TableClause, name: str) -> Expression:
    """A column that the database keeps for itself, such as a row's address."""
    if name not in table.c:
        table.append_column(sa.column(name))
    return table.c[name]


def verbatim(sql: str) -> str:
    """SQL as `sa.text` must get it, so that it takes no colon for a parameter."""
    return sql.replace(":", "\\:")


class Prefixed(sa.Executable, sa.ClauseElement):
    """A query with some words before it, such as CREATE TABLE ... AS."""

    inherit_cache = False

    def __init__(self, prefix: str, query: sa.ClauseElement) -> None:
        self.prefix = prefix
        self.query = query


@compiles(Prefixed)
def _compile_prefixed(element: Prefixed, compiler: SQLCompiler, **options: Any) -> str:
    return f"{element.prefix} {compiler.process(element.query, **options)}"
