"""A database: a connection, and one part for each job."""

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
from batch_assets.databases.values import Values
from batch_assets.databases.queries import Queries
from batch_assets.databases.staging import Staging
from batch_assets.databases.stamper import Stamper
from batch_assets.databases.loader import Loader


class Database(Connection):
    """A subclass sets the parts. One that can only be a source needs just the first three."""

    catalog: Catalog
    values: Values
    queries: Queries
    staging: Staging
    stamper: Stamper
    loader_class: ClassVar[type[Loader]]

    def loader(self, relation: Relation, mode: Mode, key: Sequence[str]) -> Loader:
        return self.loader_class(self, self.catalog, relation, mode, key)
