"""Orders with items, new keys and translated customers; their changes; and what the target may hold."""

from collections import Counter
from contextlib import closing

import batch_assets as ba
from batch_assets_tests.migration.orders import IDENTITY

CUSTOMERS = 40
FIRST, DELTA = "mock", "delta"
SNAPSHOT = {
    "sqlite": "begin",
    "postgresql": "begin isolation level repeatable read",
    "mariadb": "start transaction with consistent snapshot",
}
KEYS = """(select LOAD_KEY as version, cast(SOURCE_KEY as {int}) as number, cast(TARGET_KEY as {int}) as id
from DMS_KEYMAP where MAPPING_NAME = 'p') k"""
SAME_ITEM = "e.number = o.number and e.version = o.version and e.line = i.line and e.quantity = i.quantity"
# Each counts what must never be, not even for a moment. `every_item` has the items of each version of each order.
NEVER = {
    "documents in part": f"""select count(*) from orders o
        where (select count(*) from every_item e where e.number = o.number and e.version = o.version)
           <> (select count(*) from items i where i.order_id = o.id)
        or exists (select 1 from items i where i.order_id = o.id
                   and (select count(*) from every_item e where {SAME_ITEM}) = 0)""",
    "items with no order": "select count(*) from items i left join orders o on o.id = i.order_id where o.id is null",
    "repeated documents": "select count(*) - count(distinct number) from orders",
    "keys that the target lacks": f"select count(*) from {KEYS} left join orders o on o.id = k.id where o.id is null",
    "keys of the wrong row": f"""select count(*) from {KEYS} join orders o on o.id = k.id
        where o.number <> k.number or (k.version = '{DELTA}' and o.version <> k.version)""",
    "documents with no key": f"""select count(*) from orders
        where (id, version) not in (select id, version from {KEYS})""",
    "wrong customers": f"""select count(*) from orders o left join customers c on c.id = o.customer_id
        where c.code is null or c.code <> 1000 + o.number % {CUSTOMERS}""",
}
CHECKS = [*NEVER, "wrongly gone", "lost or stale documents", "loads with wrong counts"]


def customers():
    return ba.Pipeline("customers", source=ba.Table("old_customers"), target=ba.Table("customers", new_key="id"))


def orders(loops=1, **options):
    return ba.Pipeline(
        "p",
        source=ba.Table("old_orders", children={"items": ba.Table("old_items", on={"order_id": "number"})}),
        target=ba.Table("orders", new_key="id", children={"items": ba.Table("items", on={"order_id": "id"})}),
        translate={"customer_id": ba.KeyOf("customers")},
        control=ba.Control(parallel=3, max_loops=loops, where="archived = 0"),
        **options,
    )


def quantities(number, version):
    """The database refuses an order's last item in each seventh at first, and in each eleventh after its change."""
    count, bad = (number % 4, 7) if version == FIRST else ((number + 1) % 5, 11)
    return [number + line + len(version) for line in range(count)] + [0] * (number % bad == 0)


class Orders:
    """The target has no foreign or unique key that would hide a fault."""

    def __init__(self, db, count):
        self.db, self.count = db, count
        self.source, self.target, self.gone, self.counts = {}, {}, set(), {}
        identity = IDENTITY[db.kind]
        db.execute(
            "create table old_customers (code int primary key)",
            f"create table customers (id {identity}, code int)",
            "create table old_orders (number int primary key, version varchar(9), customer_id int, archived int)",
            "create table old_items (order_id int, line int, quantity int, primary key (order_id, line))",
            f"create table orders (id {identity}, number int, version varchar(9), customer_id int, archived int)",
            "create table items (order_id int, line int, quantity int check (quantity > 0))",
            "create index of_order on items (order_id)",
            "create table every_item (number int, version varchar(9), line int, quantity int, "
            "primary key (number, version, line))",
            "create table marks (mark integer)",
        )
        db.insert("old_customers", [(1000 + each,) for each in range(CUSTOMERS)])

    def prepare(self, version):
        """Brings the source to that version, loads the customers, and works out what the load of orders must do."""
        db, last = self.db, self.count
        if version == FIRST:
            numbers, archived = range(1, last + 1), set()
        else:  # of ten orders, four change, one is deleted and one leaves the scope; and a quarter more are new
            numbers = [n for n in range(1, last + 1) if n % 10 in (1, 4, 7, 8)] + [*range(last + 1, last * 5 // 4 + 1)]
            archived = {n for n in self.source if n % 10 == 5}
            self.gone = {n for n in self.target if n % 10 == 2}
            self.source = {n: each for n, each in self.source.items() if n % 10 != 2}
            db.execute(
                "delete from old_orders where number % 10 in (1, 2, 4, 7, 8)",
                "delete from old_items where order_id % 10 in (1, 2, 4, 7, 8)",
                "update old_orders set archived = 1 where number % 10 = 5",
            )
        items = [(n, line, quantity) for n in numbers for line, quantity in enumerate(quantities(n, version))]
        db.insert("old_orders", [(n, version, 1000 + n % CUSTOMERS, 0) for n in numbers])
        db.insert("old_items", items)
        db.insert("every_item", [(n, version, *rest) for n, *rest in items])
        self.source |= dict.fromkeys(numbers, version)
        due = {n: each for n, each in self.source.items() if n not in archived and self.target.get(n) != each}
        written = {n: each for n, each in due.items() if 0 not in quantities(n, each)}
        self.counts = {"written": len(written), "rejected": len(due) - len(written), "pending": 0, "drift": 0}
        if version == DELTA:
            self.counts |= {"updated": len(written.keys() & self.target.keys()), "gone": len(self.gone)}
            self.counts["unchanged"] = len(self.source) - len(archived) - len(due)
        self.target |= written
        lineage = {"load": version, "since": FIRST if version == DELTA else None}
        ba.run(customers(), db.url, **lineage)
        return lineage

    def wrong_now(self):
        """Of one moment, while workers may be at work."""
        wrong = Counter()
        with closing(self.db.connect()) as connection, closing(connection.cursor()) as cursor:
            cursor.execute(SNAPSHOT[self.db.kind])
            for name, query in NEVER.items():
                cursor.execute(query.format(int="signed" if self.db.kind == "mariadb" else "integer"))
                wrong[name] = cursor.fetchone()[0]
        wrong["wrongly gone"] = len(self._noted_as_gone() - self.gone)
        return +wrong

    def wrong_in_the_end(self, summary):
        wrong, figures = self.wrong_now(), summary | summary["rows"]
        wrong["wrongly gone"] += len(self.gone - self._noted_as_gone())
        found = set(self.db.rows("select number, version from orders"))
        wrong["lost or stale documents"] = len(found ^ set(self.target.items()))
        wrong["loads with wrong counts"] = int({name: figures[name] for name in self.counts} != self.counts)
        return +wrong

    def _noted_as_gone(self):
        """An id is the load's, a colon, two digits, and the source key."""
        return {int(id.partition(":")[2][2:]) for id in self.db.column("select id from ba_fates where fate = 'gone'")}
