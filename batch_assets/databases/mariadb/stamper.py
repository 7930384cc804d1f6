"""Stamps on MariaDB."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from itertools import groupby
from typing import Any
from uuid import UUID
import pymysql
import sqlalchemy as sa
from batch_assets.errors import ConfigurationError, TransientError
from batch_assets.model.table import Mode
from batch_assets.values import fitting
from batch_assets.values.columns import Column, Kind, Relation
from batch_assets.values.spelling import Spelling
from batch_assets.databases.connection import Connection, Miscounted, driver_error
from batch_assets.databases.sql import Condition, Expression, Prefixed, Query, bound, table_of
from batch_assets.values.tuples import RowTuple
from batch_assets.databases.stamper import Stamper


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
