"""Temporary tables on SQLite."""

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
from batch_assets.databases.staging import Staging


class SQLiteStaging(Staging):
    def create(self, name: str, query: "Query | sa.TextClause") -> tuple[int, Relation]:
        _, relation = super().create(name, query)
        return self.db.run(f"SELECT count(*) FROM {name}").fetchall()[0][0], relation

    def drop(self, name: str) -> None:
        self.db.run(f"DROP TABLE IF EXISTS temp.{name}")
