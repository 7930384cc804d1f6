"""Stamps on MariaDB."""

import sqlalchemy as sa

from batch_assets.databases.sql import Condition
from batch_assets.databases.stamper import Stamper
from batch_assets.values.columns import Column, Relation


class MariaDBStamper(Stamper):
    def update(self, relation: Relation, table: sa.TableClause) -> sa.Update:
        # ON UPDATE CURRENT_TIMESTAMP spares only a column that the statement sets.
        shown = self.db.run(f"SHOW COLUMNS FROM {self.db.quote(relation.schema, relation.name)}").fetchall()
        return table.update().values({each[0]: table.c[each[0]] for each in shown if "on update" in each[5].lower()})

    def stamp_unkeyed(
        self, relation: Relation, table: sa.TableClause, stamp: Column, scope: Condition, first: int, size: int
    ) -> int:
        self.db.run("SET @ba_count = -1")
        batch = sa.literal_column(f"(@ba_count := @ba_count + 1) DIV {size} + {first}", sa.Integer)
        return self.db.execute(self.update(relation, table).where(scope).values({stamp.name: batch})).rowcount
