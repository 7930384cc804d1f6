"""SQLite in WAL mode: read and transform first, and hold the write lock only for executemany."""

import sqlite3
import sys
from contextlib import closing

from benchmarks.peers.workers import KEY_BOUNDS, Rejected, chunk_queries, share
from benchmarks.rule import COLUMNS, row_rule


def work(path, queries):
    clean, names = row_rule(Rejected), COLUMNS.split(", ")
    with closing(sqlite3.connect(path, isolation_level=None, timeout=600)) as connection:
        connection.execute("pragma synchronous = normal")
        for query in queries:
            written, rejects = [], []
            for values in connection.execute(query).fetchall():
                try:
                    written.append(tuple(clean(dict(zip(names, values))).values()))  # noqa: B905 (strict= is slower)
                except Rejected as error:
                    rejects.append((values[0], str(error)))
            connection.execute("begin immediate")
            connection.executemany(f"insert into customers values ({', '.join('?' * len(names))})", written)
            connection.executemany("insert into rejects values (?, ?)", rejects)
            connection.execute("commit")


if __name__ == "__main__":
    path = sys.argv[1].removeprefix("sqlite:///")
    with closing(sqlite3.connect(path)) as connection:
        bounds = connection.execute(KEY_BOUNDS).fetchone()
    share(work, path, chunk_queries(bounds, 10_000))
