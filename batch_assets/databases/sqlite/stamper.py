"""Stamps on SQLite."""

import math
import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import date, datetime, time
from decimal import Decimal
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any
from uuid import UUID
import sqlalchemy as sa
from batch_assets.errors import ConfigurationError
from batch_assets.model.table import Mode
from batch_assets.values import fitting
from batch_assets.values.columns import Column, Kind, Relation
from batch_assets.values.spelling import Spelling
from batch_assets.databases.connection import Connection, Miscounted, driver_error
from batch_assets.databases.sql import Condition, Expression, Prefixed, Query, bound, table_of
from batch_assets.values.tuples import RowTuple
from batch_assets.databases.stamper import Stamper
from batch_assets.databases.sql import hidden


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
