"""The old system of the cut-over, which goes on working between a rehearsal and its delta."""

import random
from collections.abc import Iterable

import sqlalchemy as sa

from batch_assets.databases import Database
from batch_assets.examples import tables

CLIENTS = range(70_001, 70_501)
SALES = range(100_001, 105_001)


def before_new_load(database: Database, name: str, key: str, *, is_delta: bool) -> None:
    with database.transaction("example data"):
        if database.execute(sa.select(tables.raw_clients.c.id).limit(1)).first() is None:
            _add_clients(database)
            _add_sales(database, SALES, random.Random(352))
        if not is_delta:
            for table in [tables.sale_items, tables.sales, *[tables.clients] * (name == "clients")]:
                database.execute(table.delete())
        elif name == "sales":
            _change(database, random.Random(key))


def _add_clients(database: Database) -> None:
    """The value map has no entry for the country of each hundredth."""
    countries = ["B", "D", "F", "NL"]
    rows = [{"id": id, "company": f"Client {id}", "country": countries[id % 4] if id % 100 else "L"} for id in CLIENTS]
    database.execute(tables.raw_clients.insert(), rows)


def _add_sales(database: Database, ids: Iterable[int], dice: random.Random) -> None:
    """The new system refuses an item with no product."""
    sales = [{"id": id, "reference": f"S-{id}", "client_id": dice.choice(CLIENTS)} for id in ids]
    items = [
        {
            "sale_id": sale["id"],
            "line": line,
            "product": f"Product {dice.randint(1, 200)}" if dice.random() > 0.002 else None,
            "quantity": dice.randint(1, 20),
        }
        for sale in sales
        for line in range(1, dice.randint(2, 6))
    ]
    database.execute(tables.raw_sales.insert(), sales)
    database.execute(tables.raw_sale_items.insert(), items)


def _change(database: Database, dice: random.Random) -> None:
    """An item changes in 40 sales, 5 sales are deleted, and 25 are new."""
    sales, items = tables.raw_sales, tables.raw_sale_items
    ids = database.execute(sa.select(sales.c.id).order_by(sales.c.id)).scalars().all()
    chosen = dice.sample(ids, 45)
    changed = items.c.sale_id.in_(chosen[:40]) & (items.c.line == 1)
    database.execute(items.update().where(changed).values(quantity=items.c.quantity + 1))
    database.execute(items.delete().where(items.c.sale_id.in_(chosen[40:])))
    database.execute(sales.delete().where(sales.c.id.in_(chosen[40:])))
    _add_sales(database, range(ids[-1] + 1, ids[-1] + 26), dice)
