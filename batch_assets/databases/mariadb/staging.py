"""Temporary tables on MariaDB."""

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
from batch_assets.databases.staging import Staging
from batch_assets.databases.mariadb.catalog import column_of


class MariaDBStaging(Staging):
    def create(self, name: str, query: "Query | sa.TextClause") -> tuple[int, Relation]:
        self.drop(name)
        count = self.db.execute(Prefixed(f"CREATE TEMPORARY TABLE {name} AS", query)).rowcount
        columns = (column_of(*each) for each in self.db.run(f"SHOW COLUMNS FROM {name}").fetchall())
        return count, Relation(name, None, tuple(replace(column, generated=False) for column in columns))

    def drop(self, name: str) -> None:
        self.db.run(f"DROP TEMPORARY TABLE IF EXISTS {name}")
