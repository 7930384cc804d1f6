"""Stamps on PostgreSQL."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, TypeVar
import psycopg
import sqlalchemy as sa
from psycopg.abc import AdaptContext, Buffer
from psycopg.adapt import Loader, Transformer
from psycopg.pq import Format
from batch_assets.model.table import Mode
from batch_assets.values.columns import Column, Kind, Relation
from batch_assets.values.spelling import Spelling
from dataclasses import replace
from typing import Any
import psycopg
from batch_assets.values.columns import Column, Kind, Relation
from functools import cached_property
from batch_assets.databases.connection import Connection, Miscounted, driver_error
from batch_assets.databases.sql import Condition, Expression, Prefixed, Query, bound, table_of
from batch_assets.values.tuples import RowTuple
from batch_assets.databases.stamper import Stamper
from batch_assets.databases.sql import hidden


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
