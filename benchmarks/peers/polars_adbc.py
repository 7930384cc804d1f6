"""ADBC to Arrow, Polars, ADBC ingest: binary COPY both ways, decoded and encoded in C++."""

import sys

import polars as pl
from adbc_driver_postgresql import dbapi

from benchmarks.peers.frames import MONEY, judged, to_arrow
from benchmarks.peers.workers import KEY_BOUNDS, chunk_queries, share


def work(url, queries):
    with dbapi.connect(url) as connection, connection.cursor() as cursor:
        for query in queries:
            cursor.execute(query)
            frame = pl.from_arrow(cursor.fetch_arrow_table())
            frame = frame.with_columns(pl.col("balance").ext.storage().cast(MONEY))  # ADBC gives numeric as text
            for table, rows in judged(frame).items():
                cursor.adbc_ingest(table, to_arrow(rows), mode="append")
            connection.commit()


if __name__ == "__main__":
    with dbapi.connect(sys.argv[1]) as connection, connection.cursor() as cursor:
        cursor.execute(KEY_BOUNDS)
        bounds = cursor.fetchone()
    share(work, sys.argv[1], chunk_queries(bounds, 50_000))
