"""Stamps on SQLite."""

import sqlalchemy as sa

from batch_assets.databases.sql import Condition, hidden
from batch_assets.databases.stamper import Stamper
from batch_assets.values.columns import Column, Relation


class SQLiteStamper(Stamper):
    def stamp_unkeyed(
        self, relation: Relation, table: sa.TableClause, stamp: Column, scope: Condition, first: int, size: int
    ) -> int:
        rowid = hidden(table, "_rowid_")
        batch = (sa.func.row_number(type_=sa.Integer).over(order_by=rowid) - 1) // size + first
        rows = sa.select(rowid.label("ba_at"), batch.label("ba_batch")).select_from(table).where(scope).subquery()
        return self.db.execute(
            table.update().where(rowid == rows.c.ba_at).values({stamp.name: rows.c.ba_batch})
        ).rowcount
