"""Rows that are still in a database, and leave it only in the form that is asked for."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from itertools import takewhile
from typing import TYPE_CHECKING

import sqlalchemy as sa

from batch_assets.databases.keyed import Key, KeyedTable
from batch_assets.databases.row_locks import lock_leading, locking
from batch_assets.databases.sql import Condition, Query
from batch_assets.databases.stores import CopyStore, FrameStore, SplitStore, Store, TupleStore
from batch_assets.values.columns import Column
from batch_assets.values.tuples import RowTuple

if TYPE_CHECKING:
    import polars as pl

ROW, REJECT = "_row", "_reject"


class TableRows:
    """The rows of a table that meet a condition. They are read once, by the first call that needs them."""

    def __init__(self, table: KeyedTable, condition: Condition, store: Store | None = None) -> None:
        self.table = table
        self.database = table.database
        self.columns = table.relation.columns
        self.condition = condition
        self._store = store

    @property
    def store(self) -> Store:
        """The rows as they were read. If nothing has read them yet, as tuples."""
        if self._store is not None:
            return self._store
        query = self.table.select(self.columns).where(self.condition).order_by(*self.table.order)
        return self._keep(TupleStore(self.columns, self.database.queries.fetch(query, self.columns)))

    def peek_keys(self) -> list[RowTuple]:
        """By a query of their own, which leaves the rows unread."""
        query = self.table.select(self.table.key).where(self.condition).order_by(*self.table.order)
        return self.database.queries.fetch(query, self.table.key)

    def misencoded(self) -> dict[int, list[str]]:
        """See `Store.misencoded`. Reads the rows only where there can be any."""
        return self.store.misencoded() if self.database.queries.may_misencode else {}

    def as_frame(self) -> "pl.DataFrame | None":
        """None if they are read already, or the database has no faster way than through Python's rows."""
        if self._store is not None:
            return None
        if (frame := self.database.queries.fetch_frame(self._query(self.columns), self.columns)) is not None:
            self._keep(FrameStore(self.columns, frame, self.database.values))
        return frame

    def as_copy(self, columns: Sequence[Column]) -> CopyStore | None:
        """Some columns in the database's `copy_format`. None if they are read already."""
        others = [column for column in self.columns if column not in columns]
        if self._store is not None or (others and not self.table.key):  # only a key gives one order twice
            return None
        fetch = self.database.queries.fetch_copy
        with self.database.snapshot() if others else nullcontext():
            wanted = fetch(self._query(columns), columns)
            whole = SplitStore(wanted, fetch(self._query(others), others)) if others else wanted
        self._keep(whole)
        return wanted

    def as_temporary(self, name: str) -> bool:
        """Keep them in a temporary table, numbered by `_row`. False if they are read already."""
        if self._store is not None:
            return False
        number = sa.func.row_number(type_=sa.Integer).over(order_by=self.table.order) - sa.literal_column("1")
        count, relation = self.database.staging.create(name, self._query(self.columns).add_columns(number.label(ROW)))
        self._keep(StagedRows(KeyedTable(self.database, relation, [ROW]), count))
        return True

    def watch(self) -> Callable[[], bool]:
        """Call it before they are read. In a transaction, the result locks them, and says whether they are as read.

        It waits for no lock: a row that another transaction holds counts as changed.
        """
        table, fetch = self.table, self.database.queries.fetch
        if (version := self.database.locks.row_version(table.relation, table.table)) is None:
            return self._have_their_values
        versions = sa.select(version.label("ba_version")).select_from(table.table).where(self.condition)

        def summed(query: Query) -> RowTuple:
            return fetch(sa.select(sa.func.count(), sa.func.sum(query.subquery().c.ba_version)))[0]

        before = summed(versions)
        # The count shows a row that came and went between the two.
        return lambda: len(self.store) == before[0] and summed(locking(versions)) == before

    def _have_their_values(self) -> bool:
        query = self.table.select(self.columns).where(self.condition).order_by(*self.table.order)
        read = self.store.tuples(self.columns, range(len(self.store)))
        # As texts, since NaN is not equal to itself, and 1.0 is equal to 1.00.
        return set(map(repr, read)) <= set(map(repr, self.database.queries.fetch(locking(query), self.columns)))

    def locked(self) -> "tuple[TableRows, Key | None]":
        """In a transaction: the first of these rows, locked and unread; and their last key, if more may follow."""
        table, fetch = self.table, self.database.queries.fetch
        if not table.key:
            everything = sa.select(sa.literal_column("1", sa.Integer)).select_from(table.table).where(self.condition)
            fetch(locking(everything, wait=True))
            return LockedRows(table, self.condition, None), None
        in_order = table.select(table.key).order_by(*table.order)
        keys = fetch(in_order.where(self.condition), table.key)
        if not any(lock_leading(table, keys[:1])):
            return LockedRows(table, sa.false(), None), keys[0] if keys else None
        free = fetch(locking(in_order.where(self.condition & table.between(None, keys[-1]))), table.key)
        places = {repr(key): place for place, key in enumerate(free)}
        leading = list(takewhile(lambda key: repr(key) in places, keys))
        if not leading:  # it has left the scope, or row security will refuse its update
            return LockedRows(table, self.condition & table.one_of(keys[:1]), None), keys[0]
        rows = LockedRows(table, self.condition & table.between(None, leading[-1]), places[repr(leading[-1])] + 1)
        return rows, leading[-1] if len(leading) < len(keys) else None

    def _query(self, columns: Sequence[Column]) -> Query:
        """The plain columns, in key order."""
        chosen = (self.table.table.c[column.name] for column in columns)
        return sa.select(*chosen).where(self.condition).order_by(*self.table.order)

    def _keep(self, store: Store) -> Store:
        self.database.catalog.check_unchanged(self.table.relation)
        self._store = store
        return store


class LockedRows(TableRows):
    """They stay as they are, but a row that is not locked may come in between. Their count shows that."""

    def __init__(self, table: KeyedTable, condition: Condition, count: int | None) -> None:
        super().__init__(table, condition)
        self._count = count

    def watch(self) -> Callable[[], bool]:
        return lambda: self._count in (None, len(self.store))


class StagedRows(Store):
    """The rows of a temporary table whose `_reject`, if it has one, is NULL. Its `_row` holds their positions."""

    def __init__(self, table: KeyedTable, count: int) -> None:
        self.table = table
        self.columns = [column for column in table.relation.columns if column.name not in (ROW, REJECT)]
        self.condition = f"{REJECT} IS NULL" if REJECT in table.relation.names else "1 = 1"
        self._count = count

    def __len__(self) -> int:
        return self._count

    def tuples(self, columns: Sequence[Column], positions: Sequence[int]) -> list[RowTuple]:
        wanted = sorted(set(positions))
        query = self._query(columns).where(self.numbered(wanted) if len(wanted) < len(self) else sa.true())
        found = dict(zip(wanted, self.table.database.queries.fetch(query, columns) if wanted else (), strict=True))
        return [found[position] for position in positions]

    def fetch(self, columns: Sequence[Column], *conditions: Condition) -> list[RowTuple]:
        query = self._query(columns).where(sa.text(self.condition), *conditions)
        return self.table.database.queries.fetch(query, columns)

    def as_copy(self, columns: Sequence[Column]) -> CopyStore:
        query = sa.select(*(self.table.table.c[column.name] for column in columns)).where(sa.text(self.condition))
        return self.table.database.queries.fetch_copy(query.order_by(*self.table.order), columns)

    def remove(self, positions: Sequence[int]) -> None:
        self._count -= self.table.database.execute(self.table.table.delete().where(self.numbered(positions))).rowcount

    def _query(self, columns: Sequence[Column]) -> Query:
        return self.table.select(columns).order_by(*self.table.order)

    def numbered(self, positions: Sequence[int]) -> Condition:
        """Written out, since there may be more of them than a statement can have parameters."""
        return self.table.order[0].bool_op("IN")(sa.literal_column(f"({', '.join(map(str, positions))})"))
