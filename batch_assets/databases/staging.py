"""Temporary tables, in which rows wait without leaving the database."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from decimal import Decimal
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias
import sqlalchemy as sa
from sqlalchemy.engine.interfaces import DBAPICursor
from batch_assets.errors import ConfigurationError
from batch_assets.model.table import Mode
from batch_assets.values import fitting
from batch_assets.values.columns import Column, Kind, Relation, match
from batch_assets.values.spelling import Spelling
from batch_assets.values.totals import exact_sum
from batch_assets.databases.connection import Connection, Miscounted, driver_error
from batch_assets.databases.sql import Condition, Expression, Prefixed, Query, bound, table_of
from batch_assets.values.tuples import RowTuple
from batch_assets.databases.catalog import Catalog


class Staging:
    def __init__(self, db: Connection, catalog: Catalog) -> None:
        self.db = db
        self.catalog = catalog

    def create(self, name: str, query: "Query | sa.TextClause") -> tuple[int, Relation]:
        """Keep a query's result in a temporary table. Returns its row count and its columns."""
        self.drop(name)
        count = self.db.execute(Prefixed(f"CREATE TEMPORARY TABLE {name} AS", query)).rowcount
        relation = self.catalog.describe(name, None)
        assert relation is not None
        return count, relation

    def index(self, name: str, *columns: str) -> None:
        """Make it quick to find a temporary table's rows by some columns. Not inside a transaction."""
        self.db.run(f"CREATE INDEX {name}_index ON {name} ({', '.join(map(self.db.quote, columns))})")

    def drop(self, name: str) -> None:
        raise NotImplementedError
