"""Writing on MariaDB."""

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
from batch_assets.databases.statement_loader import StatementLoader
from batch_assets.databases.mariadb.errors import NO_PARENT, error_code


class MariaDBLoader(StatementLoader):
    mark = "%s"

    def escaped(self, sql: str) -> str:
        return sql.replace("%", "%%")

    def lacks_parent(self, error: Exception) -> bool:
        return error_code(error) in NO_PARENT

    def update_from(self, columns: Sequence[Column], rows: str) -> str:
        quote = self.db.quote
        sets = ", ".join(f"t.{quote(each.name)} = s.{quote(each.name)}" for each in self.assigned(columns))
        keys = " AND ".join(f"t.{quote(name)} = s.{quote(name)}" for name in self.key)
        return f"UPDATE {self.table} AS t JOIN ({rows}) AS s ON {keys} SET {sets}"
