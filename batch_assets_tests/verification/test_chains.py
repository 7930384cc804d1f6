"""`verify` follows translations, and proves a delta together with the loads that it continues."""

from functools import partial

import pytest

import batch_assets as ba
from batch_assets_tests.support.tables import numbers, pipeline
from batch_assets_tests.verification import shop
from batch_assets_tests.verification.checks import findings, reason, report


def unless_closed(row):
    return None if row["customer"] == 0 else row


def test_a_chain_of_deltas(db):
    shop.create(db, 7)
    declared = shop.orders(process=unless_closed)
    ba.run(declared, db.url, load="mock")
    assert findings(declared, db, load="mock") == []
    db.execute(
        "update old_items set quantity = 99 where id = 12",
        "delete from old_orders where id = 20",
        "update old_items set quantity = -1 where id = 31",
        "update old_orders set customer = 0 where id = 40",
        "insert into old_orders values (80, 'order 8', 7)",
    )
    ba.run(declared, db.url, load="one", since="mock")
    assert db.value("select count(*) from orders") == 8
    assert findings(declared, db, load="one") == []
    assert ba.run(declared, db.url, load="two", since="one").rows.written == 0
    assert ba.verify(declared, db.url, load="two").compared == 5
    assert "VERIFIED" in report(declared, db, "--load", "two").output

    for earlier in ("mock", "one"):
        with pytest.raises(ba.ConfigurationError, match="continued by two"):
            ba.verify(declared, db.url, load=earlier)
        assert "VERIFIED" in report(declared, db, "--load", earlier).output

    after = partial(shop.damaged, declared, db, load="two")
    assert after(
        "update items set quantity = 12 where quantity = 99",
        "update orders set name = 'x' where name = 'order 6'",
        "delete from items where quantity = 71",
        "delete from orders where name = 'order 5'",
        "insert into orders values (999, 'stray', 1)",
    ) == [
        ("changed", "10", "items[1].quantity"),
        ("changed", "60", "name"),
        ("extra", "999", None),
        ("missing", "50", None),
        ("missing", "70", "items[0]"),
    ]
    gone = ["parts where code like '22_'", "items where quantity between 21 and 23", "orders where name = 'order 2'"]
    assert after(*(f"delete from {rows}" for rows in gone)) == []

    # As many rows as before, and each is in the target. But one that the delta found unchanged has left the source.
    db.execute("update old_orders set customer = 7 where id = 40", "delete from old_orders where id = 50")
    assert findings(declared, db, load="two") == [("extra", "50", None)]


@pytest.mark.parametrize("key", ["", "primary key"])
def test_a_delta_into_a_table_that_keeps_the_rows_own_keys(sqlite, key):
    numbers(sqlite, 4)
    sqlite.execute("drop table dst", f"create table dst (id integer {key}, name text)")
    declared = pipeline(keep_keys=True)
    ba.run(declared, sqlite.url, load="mock")
    sqlite.execute("delete from src where id = 1", "update src set name = 'new' where id = 2")
    ba.run(declared, sqlite.url, load="delta", since="mock")
    assert findings(declared, sqlite, load="delta") == []
    after = partial(shop.damaged, declared, sqlite, tables=["dst"], load="delta")
    assert after("update dst set name = 'x' where id = 3") == [("changed", "3", "name")]
    assert ("extra", "9", None) in after("insert into dst values (9, 'stray')")
    if not key:
        sqlite.execute("delete from dst where id = 1")
        assert "has no key" in reason(declared, sqlite, load="delta")


def test_a_delta_to_another_system(sqlite):
    numbers(sqlite, 3)
    system = {}

    def put(row):
        system[f"C{row['id']}"] = row
        return f"C{row['id']}"

    declared = pipeline(target=ba.Call(put, read_back=lambda keys: {key: system[key] for key in keys}))
    ba.run(declared, sqlite.url, load="mock")
    sqlite.execute("delete from src where id = 1", "insert into src values (4, 'new')")
    ba.run(declared, sqlite.url, load="delta", since="mock")
    assert findings(declared, sqlite, load="delta") == []
    system["C3"]["name"] = "x"
    assert findings(declared, sqlite, load="delta") == [("changed", "3", "name")]


def test_a_foreign_key_to_the_wrong_customer(sqlite):
    shop.create(sqlite)
    sqlite.execute("create table old_customers (id integer primary key, name varchar(20))")
    sqlite.execute(f"create table customers (id {shop.serial(sqlite)}, name varchar(20))")
    sqlite.insert("old_customers", [(7, "Ann"), (8, "Bob")])
    customers = pipeline("customers", source=ba.Table("old_customers"), target=ba.Table("customers", new_key="id"))
    declared = shop.orders(translate={"customer": ba.KeyOf(customers), "items.note": ba.ValueMap({"": "none"})})
    ba.run(customers, sqlite.url)
    assert ba.run(declared, sqlite.url).rows.written == 6
    assert findings(declared, sqlite) == []
    sqlite.execute(
        "update orders set customer = (select id from customers where name = 'Ann') where name = 'order 1'",
        "update items set note = '' where quantity = 21",
    )
    assert findings(declared, sqlite) == [("changed", "10", "customer"), ("changed", "20", "items[0].note")]
