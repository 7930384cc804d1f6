"""COPY csv, Polars, COPY csv. Columns that the rule does not touch stay text, and are never parsed."""

import io
import sys

import polars as pl
import psycopg

from benchmarks.peers.frames import judged
from benchmarks.peers.workers import copy_out, postgres_queries, share


def work(url, queries):
    with psycopg.connect(url, autocommit=True) as connection:
        for query in queries:
            data = copy_out(connection, f"copy ({query}) to stdout (format csv, header)")
            with connection.transaction():
                for table, rows in judged(pl.read_csv(data, infer_schema=False)).items():
                    buffer = io.BytesIO()
                    rows.write_csv(buffer, include_header=False)
                    with connection.cursor().copy(f"copy {table} from stdin (format csv)") as copy:
                        copy.write(buffer.getbuffer())


if __name__ == "__main__":
    share(work, sys.argv[1], postgres_queries(sys.argv[1], 50_000))
