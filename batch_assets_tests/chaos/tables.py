"""The source and the target, their changes of type, and what they must hold in the end."""

import json
from collections import Counter, defaultdict
from decimal import Decimal

from batch_assets_tests.support.tables import archived

# Each value fits both types of its column exactly.
TYPES = {
    "amount": ("bigint", "double precision"),
    "quantity": ("integer", "bigint"),
    "price": ("numeric(12, 2)", "numeric(14, 4)"),
}
COLUMNS = ("id", "name", *TYPES)
BATCHES = 9


def source_row(id):
    return id, f"name {id}", id * 20_000, id % 1_000, Decimal(id) / 4


def fate(id, processor):
    if processor != "copy" and id % 13 == 0:
        return "rejected"
    if processor != "copy" and id % 17 == 0:
        return "filtered"
    return "written" if id % 19 else "rejected"


class Tables:
    def __init__(self, db, rows, *, stamped):
        self.db = db
        self.ids = range(1, rows + 1)
        self._rest = {"src": "batchid integer, " * stamped + "primary key (id)", "dst": "check (id % 19 <> 0)"}
        self._types = {table: {name: types[0] for name, types in TYPES.items()} for table in self._rest}
        db.execute(self._create("src", "src"), self._create("dst", "dst"), "create table marks (mark integer)")
        db.insert(f"src ({', '.join(COLUMNS)})", [(*row[:-1], float(row[-1])) for row in map(source_row, self.ids)])

    def _create(self, table, name):
        columns = ", ".join(map(" ".join, self._types[table].items()))
        return f"create table {name} (id integer, name varchar(50), {columns}, {self._rest[table]})"

    def alter(self, random):
        table, column = random.choice(list(self._types)), random.choice(list(TYPES))
        (kind,) = set(TYPES[column]) - {self._types[table][column]}
        self._types[table][column] = kind
        if self.db.kind == "sqlite":  # which can only rebuild a table
            copy = [self._create(table, "rebuilt"), f"insert into rebuilt select * from {table}", f"drop table {table}"]
            self.db.execute("begin immediate", *copy, f"alter table rebuilt rename to {table}", "commit")
        else:
            change = f"modify {column}" if self.db.kind == "mariadb" else f"alter {column} type"
            self.db.execute(f"alter table {table} {change} {kind}")

    def compare(self, processor, rows, analysis):
        """Counts what is wrong in the target, in the archive, and in the figures that the load gave."""
        fates = {id: fate(id, processor) for id in self.ids}
        expected = {(each, id) for id, each in fates.items() if each != "filtered"}
        expected |= {("warned", id) for id in self.ids if processor == "rows" and id % 11 == 0}
        found = defaultdict(list)
        for row in self.db.rows(f"select {', '.join(COLUMNS)} from dst"):
            found["written", row[0]].append(tuple(row))
        for key, kind, data in archived(self.db, "SOURCE_KEY, MSG_TYPE, ROW_DATA"):
            id, name, *numbers = map(json.loads(data).get, COLUMNS)
            found["rejected" if kind == "E" else "warned", int(key)].append((id, name, *map(Decimal, numbers)))
        written = [id for id, each in fates.items() if each == "written"]
        counts = {name: rows[name] for name in ("written", "filtered", "rejected", "pending", "drift")}
        return Counter(
            lost=len(expected - set(found)),
            repeated=sum(len(copies) - (key in expected) for key, copies in found.items()),
            changed=sum(row != source_row(id) for (_, id), copies in found.items() for row in copies),
            miscounted=Counter(counts) != Counter(fates.values())
            or analysis != {"written": len(written), "sum": sum(written), "completed": BATCHES}
            or self.db.value("select count(*) from DMS_ERRORMESSAGES") > 0,
        )
