"""SQLAlchemy Core with executemany. It times itself, since scaling must not multiply its start-up."""

import json
import sys
import time

import sqlalchemy as sa

from benchmarks.peers.workers import Rejected, postgres_queries, share
from benchmarks.rule import row_rule


def work(url, queries):
    clean = row_rule(Rejected)
    with sa.create_engine(url.replace("postgresql:", "postgresql+psycopg:")).connect() as connection:
        tables = [sa.Table(name, sa.MetaData(), autoload_with=connection) for name in ("customers", "rejects")]
        for query in queries:
            written, rejects = [], []
            for row in connection.exec_driver_sql(query).mappings():
                try:
                    written.append(clean(dict(row)))
                except Rejected as error:
                    rejects.append({"id": row["id"], "message": str(error)})
            for table, rows in zip(tables, (written, rejects), strict=True):
                if rows:
                    connection.execute(table.insert(), rows)
            connection.commit()


if __name__ == "__main__":
    queries = postgres_queries(sys.argv[1], 10_000)
    started = time.perf_counter()
    try:
        share(work, sys.argv[1], queries)
    finally:
        print(json.dumps({"seconds": {"timed": time.perf_counter() - started}}))
