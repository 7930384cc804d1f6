"""Reads orders with five items each as documents, and the same rows as two flat loads. No row is written.

python -m benchmarks.reading_documents [ORDERS [KIND ...]]
"""

import csv
import random
import sys
import tempfile
import time
from contextlib import ExitStack
from itertools import count
from pathlib import Path

import batch_assets as ba
from batch_assets_tests.support.db import Db
from batch_assets_tests.support.servers import MariaDbServer, PostgresServer

SERVERS = {"postgresql": PostgresServer, "mariadb": MariaDbServer}
KINDS = ["sqlite", *SERVERS, "csv", "shuffled-csv"]
TABLES = {
    "orders": "id integer primary key, customer varchar(40), day date, note text",
    "items": "id integer primary key, order_id integer, product varchar(40), quantity integer, amount numeric(9,2)",
}
NUMBERS = count()


class Discard(ba.Writer):
    transactional = True

    def write(self, rows, connection):
        pass


def seconds(db, *sources):
    began = time.perf_counter()
    for number, source in enumerate(sources, len(sources)):
        pipeline = ba.Pipeline(f"p{number}", source=source, process=lambda row: row, target=Discard)
        ba.run(pipeline, db.url, load=str(next(NUMBERS)))
    return time.perf_counter() - began


def rows_of(orders):
    return {
        "orders": [(id, f"customer {id % 999}", "2025-01-31", f"note {id}") for id in range(orders)],
        "items": [(id, id // 5, f"product {id % 77}", id % 9, f"{id % 500}.25") for id in range(5 * orders)],
    }


def measure(kind, orders, stack):
    folder, rows = Path(stack.enter_context(tempfile.TemporaryDirectory())), rows_of(orders)
    db = Db(f"sqlite:///{folder}/a.db")
    if kind in SERVERS:
        db = Db(stack.enter_context(SERVERS[kind]()).new_database())
    if kind == "shuffled-csv":
        random.Random(1).shuffle(rows["items"])
    for name, columns in TABLES.items():
        if kind.endswith("csv"):
            with (folder / f"{name}.csv").open("w", newline="") as file:
                csv.writer(file).writerows([[each.split()[0] for each in columns.split(", ")], *rows[name]])
        else:
            db.execute(f"create table {name} ({columns})")
            db.insert(name, rows[name])
    if not kind.endswith("csv"):
        analyze = "analyze table orders, items" if kind == "mariadb" else "analyze"
        db.execute("create index items_order on items (order_id)", analyze)
    del rows

    def source(name, **options):
        return ba.Files(folder / f"{name}.csv", **options) if kind.endswith("csv") else ba.Table(name, **options)

    documents = source("orders", children={"items": source("items", on={"order_id": "id"})})
    pairs = [(seconds(db, source("orders"), source("items")), seconds(db, documents)) for _ in range(3)]
    flat, whole = map(min, zip(*pairs, strict=True))
    print(f"{kind}: flat {flat:.2f} s, documents {whole:.2f} s, {whole / flat:.2f}x")


if __name__ == "__main__":
    for kind in sys.argv[2:] or KINDS:
        with ExitStack() as stack:
            measure(kind, int(sys.argv[1]) if sys.argv[1:] else 100_000, stack)
