"""Queries on PostgreSQL."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import psycopg
import sqlalchemy as sa

from batch_assets.databases.postgresql.copy_data import FORMAT, CopyData, TextWhereBeyondPython
from batch_assets.databases.queries import Queries
from batch_assets.databases.sql import Query, bound
from batch_assets.values.columns import Column
from batch_assets.values.tuples import RowTuple

if TYPE_CHECKING:
    import polars as pl


class PostgreSQLQueries(Queries):
    copy_format = FORMAT

    def inlined(self, query: Query) -> str:
        """A query with its values written in, as COPY needs it."""
        compiled = query.compile(self.db.engine, compile_kwargs={"render_postcompile": True})
        return psycopg.ClientCursor(self.db.driver).mogrify(str(compiled), compiled.params)

    def fetch_raw(self, query: Query) -> list[RowTuple]:
        result = self.db.driver.cursor(binary=True).execute(self.inlined(query))
        try:
            return list(result.fetchall())
        except psycopg.DataError:  # and the rows are read anew, as text
            cursor = _with_far_dates(self.db.driver.cursor())
            return list(cursor.execute(self.inlined(query)).fetchall())

    def fetch_copy(self, query: Query, columns: Sequence[Column]) -> CopyData:
        return CopyData(self.db.driver, self.values, self.inlined(query), columns)

    def fetch_frame(self, query: Query, columns: Sequence[Column]) -> "pl.DataFrame | None":
        from batch_assets.databases.postgresql.columnar import read_frame

        return read_frame(self.db.driver, self.inlined(query), columns)

    def stream(self, query: Query, columns: Sequence[Column], rows: int = 10_000) -> Iterator[list[RowTuple]]:
        with self.db.snapshot(), self.db.driver.cursor("ba_stream") as cursor:
            cursor.execute(self.inlined(query))
            reader = _with_far_dates(self.db.driver.cursor())
            while page := reader.execute(f"FETCH {rows} FROM ba_stream".encode()).fetchall():
                yield self.values.decoded(page, columns)

    def as_printed(self, texts: Sequence[str], column: Column) -> Sequence[str]:
        value = self.values.selected(sa.literal_column(f"CAST(given AS {column.base})"), column)
        given = (
            sa.func.unnest(sa.cast(bound(list(texts)), sa.ARRAY(sa.Text)))
            .table_valued("given", with_ordinality="n")
            .render_derived()
        )
        try:
            return [text for (text,) in self.fetch_raw(sa.select(value).select_from(given).order_by(given.c.n))]
        except psycopg.Error as error:
            if not self.db.is_refusal(error):
                raise
        half = len(texts) // 2
        return [*self.as_printed(texts[:half], column), *self.as_printed(texts[half:], column)] if half else texts


def _with_far_dates(cursor: psycopg.Cursor[RowTuple]) -> psycopg.Cursor[RowTuple]:
    for name in ("date", "time", "timetz", "timestamp", "timestamptz"):
        cursor.adapters.register_loader(name, TextWhereBeyondPython)
    return cursor
