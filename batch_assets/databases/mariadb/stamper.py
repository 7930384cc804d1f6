"""Stamps on MariaDB and MySQL."""

import re
from typing import Any, Self

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql import operators, visitors
from sqlalchemy.sql.compiler import SQLCompiler

from batch_assets.databases.mariadb.client import is_mysql
from batch_assets.databases.sql import Condition
from batch_assets.databases.stamper import Stamper
from batch_assets.values.columns import Column, Relation


class _Derived(sa.ColumnElement[bool]):
    """A condition inside a derived table, the only place where MySQL lets an UPDATE's subquery read its table."""

    inherit_cache = False

    def __init__(self, condition: Condition) -> None:
        self.condition = condition


@compiles(_Derived)
def _compile_derived(element: _Derived, compiler: SQLCompiler, **options: Any) -> str:
    return f"(SELECT ba_holds FROM (SELECT ({compiler.process(element.condition, **options)}) AS ba_holds) ba_scope)"


def _shielded(condition: Any) -> Any:
    """The parts with no subquery stay outside, where they can use an index."""
    if isinstance(condition, sa.BooleanClauseList) and condition.operator is operators.and_:
        return sa.and_(*map(_shielded, condition.clauses))
    texts = (each.text for each in visitors.iterate(condition) if isinstance(each, sa.TextClause))
    return _Derived(condition) if any(re.search(r"\bselect\b", text, re.IGNORECASE) for text in texts) else condition


class _MySQLUpdate(sa.Update):
    inherit_cache = True

    def where(self, *conditions: Any) -> Self:
        return super().where(*map(_shielded, conditions))


class MariaDBStamper(Stamper):
    def update(self, relation: Relation, table: sa.TableClause) -> sa.Update:
        # ON UPDATE CURRENT_TIMESTAMP spares only a column that the statement sets.
        shown = self.db.run(f"SHOW COLUMNS FROM {self.db.quote(relation.schema, relation.name)}").fetchall()
        update = _MySQLUpdate(table) if is_mysql(self.db) else table.update()
        return update.values({each[0]: table.c[each[0]] for each in shown if "on update" in each[5].lower()})

    def stamp_unkeyed(
        self, relation: Relation, table: sa.TableClause, stamp: Column, scope: Condition, first: int, size: int
    ) -> int:
        self.db.run("SET @ba_count = -1")
        batch = sa.literal_column(f"(@ba_count := @ba_count + 1) DIV {size} + {first}", sa.Integer)
        return self.db.execute(self.update(relation, table).where(scope).values({stamp.name: batch})).rowcount
