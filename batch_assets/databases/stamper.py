"""The statements that write batch numbers into a source table."""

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
