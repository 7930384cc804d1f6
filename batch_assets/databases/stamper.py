"""The statements that write batch numbers into a source table."""

import sqlalchemy as sa

from batch_assets.databases.connection import Connection
from batch_assets.databases.sql import Condition
from batch_assets.values.columns import Column, Relation


class Stamper:
    def __init__(self, db: Connection) -> None:
        self.db = db

    def update(self, relation: Relation, table: sa.TableClause) -> sa.Update:
        """An UPDATE that changes no more than it is told to."""
        return table.update()

    def stamp_unkeyed(
        self, relation: Relation, table: sa.TableClause, stamp: Column, scope: Condition, first: int, size: int
    ) -> int:
        """Number the rows in scope `first`, `first + 1`..., `size` of each, and return how many rows there were."""
        raise NotImplementedError
