"""Stamps on PostgreSQL."""

import sqlalchemy as sa

from batch_assets.databases.sql import Condition, hidden
from batch_assets.databases.stamper import Stamper
from batch_assets.values.columns import Column, Relation


class PostgreSQLStamper(Stamper):
    def stamp_unkeyed(
        self, relation: Relation, table: sa.TableClause, stamp: Column, scope: Condition, first: int, size: int
    ) -> int:
        partition, place = hidden(table, "tableoid"), hidden(table, "ctid")
        batch = (sa.func.row_number(type_=sa.Integer).over() - 1) // size + first
        numbered = sa.select(partition.label("ba_in"), place.label("ba_at"), batch.label("ba_batch"))
        rows = numbered.select_from(table).where(scope).subquery()
        update = table.update().where(partition == rows.c.ba_in, place == rows.c.ba_at)
        return self.db.execute(update.values({stamp.name: rows.c.ba_batch})).rowcount
