"""A binary fetch into dicts, the row function, and a binary COPY."""

import sys

import psycopg
from psycopg.rows import dict_row

from benchmarks.peers.workers import Rejected, postgres_queries, share
from benchmarks.rule import row_rule


def work(url, queries):
    clean = row_rule(Rejected)
    with psycopg.connect(url) as connection, connection.cursor(binary=True, row_factory=dict_row) as cursor:
        for query in queries:
            rows, rejects = cursor.execute(query).fetchall(), []
            types = [column.type_code for column in cursor.description]
            with cursor.copy("copy customers from stdin (format binary)") as copy:
                copy.set_types(types)
                write = copy.write_row
                for row in rows:
                    try:
                        write(tuple(clean(row).values()))
                    except Rejected as error:
                        rejects.append((row["id"], str(error)))
            with cursor.copy("copy rejects from stdin") as copy:
                for reject in rejects:
                    copy.write_row(reject)
            connection.commit()


if __name__ == "__main__":
    share(work, sys.argv[1], postgres_queries(sys.argv[1], 10_000))
