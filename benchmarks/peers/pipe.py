"""Binary COPY into binary COPY, with no rule and no decoding."""

import sys

import psycopg

from benchmarks.peers.workers import copy_out, postgres_queries, share


def work(url, queries):
    with psycopg.connect(url, autocommit=True) as connection:
        for query in queries:
            data = copy_out(connection, f"copy ({query}) to stdout (format binary)")
            with connection.cursor().copy("copy customers from stdin (format binary)") as copy:
                copy.write(data)


if __name__ == "__main__":
    share(work, sys.argv[1], postgres_queries(sys.argv[1], 50_000))
