"""Queries on PostgreSQL."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import psycopg

from batch_assets.databases.postgresql.copy_data import FORMAT, CopyData, TextWhereBeyondPython
from batch_assets.databases.queries import Queries
from batch_assets.databases.sql import Query
from batch_assets.values.columns import Column
from batch_assets.values.tuples import RowTuple

if TYPE_CHECKING:
    import polars as pl


class PostgreSQLQueries(Queries):
    copy_format = FORMAT

    def inlined(self, query: Query) -> str:
        """A query with its values written in, as COPY needs it."""
        compiled = query.compile(self.db.engine)
        return psycopg.ClientCursor(self.db.driver).mogrify(str(compiled), compiled.params)

    def fetch_raw(self, query: Query) -> list[RowTuple]:
        result = self.db.driver.cursor(binary=True).execute(self.inlined(query))
        try:
            return list(result.fetchall())
        except psycopg.DataError:  # and the rows are read anew, as text
            cursor = self.db.driver.cursor()
            for name in ("date", "time", "timetz", "timestamp", "timestamptz"):
                cursor.adapters.register_loader(name, TextWhereBeyondPython)
            return list(cursor.execute(self.inlined(query)).fetchall())

    def fetch_copy(self, query: Query, columns: Sequence[Column]) -> CopyData:
        return CopyData(self.db.driver, self.values, self.inlined(query), columns)

    def fetch_frame(self, query: Query, columns: Sequence[Column]) -> "pl.DataFrame | None":
        from batch_assets.databases.postgresql.columnar import read_frame

        return read_frame(self.db.driver, self.inlined(query), columns)

    def stream(self, query: Query) -> Iterator[Any]:
        with self.db.snapshot(), self.db.driver.cursor("ba_stream") as cursor:
            cursor.itersize = 10_000
            yield from (value for (value,) in cursor.execute(self.inlined(query)))
