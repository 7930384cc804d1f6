"""Orders with items, and a target that keeps what it is given."""

import json
from contextlib import contextmanager

import batch_assets as ba
from batch_assets.engine.session import Session
from batch_assets.model.context import BatchContext
from batch_assets.ports.plan import PlanRequest
from batch_assets.values.codec import pack, unpack
from batch_assets_tests.support.tables import archived


def shop(db):
    """Order 2 has no items. Items 90 and 91 have no order, and so the schedules 7 and 8 are in no document."""
    db.execute(
        "create table orders (id integer primary key, name varchar(20))",
        "create table items (id integer primary key, order_id integer, amount numeric(9,2), note text)",
        "create index items_order on items (order_id)",
        "create table schedules (id integer primary key, item_id integer, quantity integer)",
    )
    db.insert("orders", [(1, "a"), (2, "b"), (3, "c")])
    db.insert("items", [(12, 1, 2.5, "x"), (5, 3, 4.25, None), (11, 1, 1.5, "y"), (90, 9, 1, ""), (91, None, 1, "")])
    db.insert("schedules", [(2, 12, 20), (1, 12, 10), (3, 5, 30), (7, 90, 1), (8, 77, 1)])


def orders(**options):
    schedules = ba.Table("schedules", on={"item_id": "id"})
    items = {"on": {"order_id": "id"}, "children": {"schedules": schedules}} | options
    return ba.Table("orders", children={"items": ba.Table("items", **items)})


def receiving(source, **options):
    """A pipeline, and the list to which its target adds each row."""
    received = []

    class Receiver(ba.Writer):
        transactional = True

        def write(self, rows, connection):
            received.extend(rows)

    return ba.Pipeline("p", source=source, target=Receiver, **{"max_rejects": 99} | options), received


def loaded(db, source, **options):
    pipeline, received = receiving(source, **options)
    ba.run(pipeline, db.url)
    return received


def ids(documents, name="items"):
    return {each["id"]: [child["id"] for child in each[name]] for each in documents}


def rejected(db):
    return {key: (field, text, json.loads(row)) for key, field, text, row in archived(db, COLUMNS)}


COLUMNS = "SOURCE_KEY, FIELD, MESSAGE, ROW_DATA"


@contextmanager
def planned(db, source, **request):
    """The bound source, its plan and its layout as the ledger gives it back."""
    with Session(receiving(source)[0], db.url) as session:
        plan = session.source.plan(PlanRequest("default", **request))
        yield session.source, plan, unpack(pack(plan.layout))


def chunks(source, plan, layout, limit=10_000):
    for id, batch in enumerate(plan.batches, 1):
        with source.open(layout, batch.spec, BatchContext("p", "default", id)) as reader:
            checkpoint = None
            while (chunk := reader.read(checkpoint, limit)) is not None:
                yield chunk
                checkpoint = chunk.checkpoint(len(chunk))
