"""The whole job in SQL: one statement and one pass for each chunk."""

import sys

import psycopg

from benchmarks.peers.workers import postgres_queries, share
from benchmarks.rule import COLUMNS, sql_rule


def work(url, queries):
    with psycopg.connect(url, autocommit=True, options="-c work_mem=64MB -c jit=off") as connection:
        for query in queries:
            connection.execute(f"""
                with judged as materialized ({sql_rule(f"({query}) as chunk")}),
                     refused as (insert into rejects select id, _reject from judged where _reject is not null)
                insert into customers select {COLUMNS} from judged where _reject is null""")


if __name__ == "__main__":
    share(work, sys.argv[1], postgres_queries(sys.argv[1], 50_000))
