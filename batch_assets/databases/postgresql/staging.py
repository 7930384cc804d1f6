"""Temporary tables on PostgreSQL."""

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
from batch_assets.databases.staging import Staging


class PostgreSQLStaging(Staging):
    def index(self, name: str, *columns: str) -> None:
        """Needs none: joins are hashed, and the loader walks through the table once."""

    def drop(self, name: str) -> None:
        self.db.run(f"DROP TABLE IF EXISTS pg_temp.{name}")
