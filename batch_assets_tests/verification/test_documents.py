"""`verify` follows documents into their children's tables, and new keys through the key map."""

from dataclasses import replace
from decimal import Decimal
from functools import partial
from itertools import permutations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import batch_assets as ba
from batch_assets.targets.items import Item, differences
from batch_assets_tests.support.tables import numbers, pipeline
from batch_assets_tests.verification import shop
from batch_assets_tests.verification.checks import findings, reason, report

COPY_ITEM = "insert into items (id, order_id, line, quantity, price, note) select 999, {}, price, note from items"


def without_2_and_3(row):
    if row["name"] == "order 2":
        raise ba.Reject("no")
    return None if row["name"] == "order 3" else row


@pytest.mark.parametrize("new_key", ["id", pytest.param(None, marks=pytest.mark.services)])
def test_each_damage_to_a_document(db, new_key):
    shop.create(db)
    declared = shop.orders(new_key, process=without_2_and_3)
    assert ba.run(declared, db.url).rows.written == 4
    assert findings(declared, db) == []
    assert "VERIFIED" in report(declared, db).output
    after, one, five = partial(shop.damaged, declared, db), shop.id_of(db, 1), shop.id_of(db, 5)

    assert after(
        "update items set quantity = 99 where quantity = 12",
        "delete from items where quantity = 41",
        COPY_ITEM.format("order_id, line, quantity") + " where quantity = 63",
        "update parts set code = '62A' where code = '62a'",
    ) == [
        ("changed", "10", "items[1].quantity"),
        ("changed", "60", "items[1].parts[0].code"),
        ("doubled", "60", "items[2]") if new_key else ("extra", "60", "items"),  # else its id is a value
        ("missing", "40", "items[0]"),
    ]
    assert after(
        f"update items set order_id = {five} where quantity = 13",
        "insert into items (id, order_id, quantity) values (998, 20, 21), (999, null, 1)",
    ) == [
        ("extra", "50", "items"),
        ("extra", None, "items"),
        ("extra", None, "items"),
        ("missing", "10", "items[2]"),
    ]
    assert after("insert into parts values (997, 'stray')") == [("extra", None, "items.parts")]
    assert after(
        f"delete from orders where id = {five}",
        "insert into orders values (30, 'order 3', 8)",
        f"update orders set customer = 7 where id = {one}",
    ) == [("changed", "10", "customer"), ("extra", "30", None), ("missing", "50", None)]


def test_findings_show_the_item(sqlite):
    shop.create(sqlite)
    declared = shop.orders(verify_ignore=["items.note", "Items.Parts.code"])
    ba.run(declared, sqlite.url)
    sqlite.execute("update items set note = 'x'", "update parts set code = 'y'")
    assert findings(declared, sqlite) == []
    sqlite.execute("delete from items where quantity = 11", "update items set price = 2 where quantity = 13")
    missing, changed = ba.verify(declared, sqlite.url).examples
    assert (missing.column, missing.expected) == ("items[0]", '{"line": "1", "quantity": "11", "price": "1.5"}')
    assert (changed.column, changed.expected, changed.found) == ("items[2].price", "1.5", "2")
    assert findings(replace(declared, verify_ignore="items"), sqlite) == []
    assert "items.note, " in reason(replace(declared, verify_ignore="items.notes"), sqlite)
    hidden = ba.verify(replace(declared, redact="items.price"), sqlite.url).examples
    assert len(hidden) == 2
    assert "1.5" not in str(hidden)


def test_children_that_the_processor_no_longer_gives_are_not_passed_over(sqlite):
    shop.create(sqlite, 1)
    ba.run(shop.orders(), sqlite.url)

    def without_price(row):
        return row | {"items": [{k: v for k, v in item.items() if k != "price"} for item in row["items"]]}

    assert "filled price of items" in reason(shop.orders(process=without_price), sqlite)


def test_a_wrong_key_map(sqlite):
    shop.create(sqlite)
    sqlite.execute("update old_orders set name = 'order 5', customer = 8 where id = 60")
    declared = pipeline(source=ba.Table("old_orders"), target=ba.Table("orders", new_key="id"))
    ba.run(declared, sqlite.url)
    assert findings(declared, sqlite) == []
    keys = dict(sqlite.rows("select SOURCE_KEY, TARGET_KEY from DMS_KEYMAP"))
    after = partial(shop.damaged, declared, sqlite, tables=["DMS_KEYMAP", "orders"])

    def entry(key, other):
        return f"update DMS_KEYMAP set TARGET_KEY = '{keys[other]}' where SOURCE_KEY = '{key}'"

    assert after(entry("10", "30"), entry("30", "10")) == [("changed", "10", "name"), ("changed", "30", "name")]
    assert after(entry("60", "50")) == [("doubled", "60", None), ("extra", keys["60"], None)]
    assert after("delete from DMS_KEYMAP where SOURCE_KEY = '20'") == [
        ("extra", keys["20"], None),
        ("missing", "20", None),
    ]
    sqlite.execute("delete from old_orders where id = 40")
    assert findings(declared, sqlite) == [("extra", "40", None)]


def test_among_the_rows_of_others(sqlite):
    shop.create(sqlite)
    sqlite.execute("insert into orders values (1, 'order 2', 7)", "insert into items (id, quantity) values (1, 1)")
    declared = shop.orders(None, process=without_2_and_3)
    ba.run(declared, sqlite.url)
    assert findings(declared, sqlite) == []
    stray = "insert into items (order_id, quantity) values (20, 1), (40, 1)"
    assert shop.damaged(declared, sqlite, stray) == [("extra", "20", "items"), ("extra", "40", "items")]

    renumbered = shop.orders(process=without_2_and_3)
    ba.run(renumbered, sqlite.url, load="second")
    assert findings(renumbered, sqlite, load="second") == []
    sqlite.execute("delete from orders where id = 1", "insert into orders values (2, 'order 2', 7), (3, 'other', 7)")
    assert findings(renumbered, sqlite, load="second") == [("extra", "20", None)]


def test_another_pipeline_fills_the_table_of_the_children_too(sqlite):
    shop.create(sqlite, 2)
    loose = pipeline(source=ba.Table("old_parts"), target=ba.Table("parts"))
    sqlite.execute("insert into old_parts values (1, 999, 'loose')")
    ba.run(declared := shop.orders(), sqlite.url)
    ba.run(loose, sqlite.url)
    assert findings(declared, sqlite) == []


@pytest.mark.parametrize("new_key", ["id", None])
def test_of_documents_that_update_one_row_any_may_be_the_last(sqlite, new_key):
    shop.create(sqlite, 3)
    sqlite.execute("create unique index named on orders (name)", "update old_orders set name = 'order 1' where id = 20")

    def process(row):
        return row | {"id": int(row["name"][-1])}

    declared = shop.orders(new_key, {"mode": "upsert", "key": "name"}, process=process, chunk_size=1)
    assert ba.run(declared, sqlite.url).rows.written == 3
    assert findings(declared, sqlite) == []
    [(kind, _, path)] = shop.damaged(declared, sqlite, "update items set note = 'x' where quantity = 31")
    assert (kind, path) == ("changed", "items[0].note")
    assert shop.damaged(declared, sqlite, "update items set note = 'x' where quantity = 21")


def test_documents_made_of_flat_rows_of_a_file(db, tmp_path):
    db.execute(
        "create table people (code varchar(9) primary key, born date)",
        "create table phones (person varchar(9), kind varchar(9), since date, primary key (person, kind))",
    )
    (tmp_path / "p.csv").write_text("code;born\nb;31.01.2001\nA;01.02.2002\n")

    def process(row):
        return row | {"Phones": [{"kind": "work", "since": row["born"]}, {"KIND": "home", "person": "dropped"}]}

    declared = pipeline(
        source=ba.Files(tmp_path / "p.csv", date_format="%d.%m.%Y"),
        process=process,
        target=ba.Table("people", children={"phones": ba.Table("phones", on={"person": "code"})}),
    )
    assert ba.run(declared, db.url).rows.written == 2
    assert findings(declared, db) == []
    db.execute("update phones set since = '2002-01-02' where person = 'A'")
    assert [(kind, path) for kind, _, path in findings(declared, db)] == [("changed", "phones[0].since")]


def test_kinds_of_children_that_share_a_table(sqlite):
    numbers(sqlite, 2)
    sqlite.execute(
        "create table people (id integer primary key, name text, boss integer)",
        "create table phones (person integer, home text, work text)",
    )
    phones = ba.Table("phones", on={"person": "id"})
    children = {"home": phones, "work": phones, "staff": ba.Table("people", on={"boss": "id"}, new_key="id")}
    lists = {"home": [{"home": "1"}], "work": [{"work": "2"}], "staff": [{"name": "clerk"}]}
    declared = pipeline(process=lambda row: row | lists, target=ba.Table("people", new_key="id", children=children))
    assert ba.run(declared, sqlite.url).rows.written == 2
    assert findings(declared, sqlite) == []
    sqlite.execute(
        "update phones set work = '3' where work = '2' and person = (select id from people where name = 'name 1')",
        "delete from people where boss = (select id from people where name = 'name 2')",
    )
    assert findings(declared, sqlite) == [("changed", "1", "work[0].work"), ("missing", "2", "staff[0]")]


def test_documents_in_another_system(sqlite):
    numbers(sqlite, 2)
    system = {}

    def process(row):
        first = {"price": Decimal("1.50"), "note": "sent", "parts": [{"code": "01"}]}
        return row | {"items": [first, {"price": Decimal(2), "parts": []}]}

    def create(row):
        items = [each | {"id": n, "price": f"{each['price']:.3f}", "note": ""} for n, each in enumerate(row["items"])]
        system[f"C{row['id']}"] = row | {"items": items[::-1]}
        return f"C{row['id']}"

    target = ba.Call(create, read_back=lambda keys: {key: system[key] for key in keys})
    declared = pipeline(process=process, target=target, verify_ignore="items.note")
    ba.run(declared, sqlite.url)
    assert findings(declared, sqlite) == []
    system["C1"]["items"][1]["parts"] = [{"code": "1"}]
    system["C2"]["items"][1] = system["C2"]["items"][0]
    assert findings(declared, sqlite) == [
        ("changed", "1", "items[0].parts[0].code"),
        ("doubled", "2", "items[1]"),
        ("missing", "2", "items[0]"),
    ]


VALUES = st.sampled_from(["1", "2"])


@settings(max_examples=100)
@given(
    st.lists(st.dictionaries(st.sampled_from("ab"), VALUES), max_size=4),
    st.lists(st.fixed_dictionaries({"a": VALUES, "b": VALUES}), max_size=4),
)
def test_items_agree_just_if_some_order_makes_them_equal(wanted, held):
    agree = len(wanted) == len(held) and any(
        all(ours.items() <= theirs.items() for ours, theirs in zip(wanted, order, strict=True))
        for order in permutations(held)
    )
    found = list(differences("k", *({"items": [Item(each, {}) for each in side]} for side in (wanted, held))))
    assert (not found) == agree


def test_the_only_documents_with_children_are_missing(sqlite):
    shop.create(sqlite)
    declared = shop.orders()
    ba.run(declared, sqlite.url)
    lost = sqlite.value("select count(distinct order_id) from items")
    sqlite.execute(
        "delete from orders where id in (select order_id from items)", "delete from items", "delete from parts"
    )
    assert [kind for kind, _, _ in findings(declared, sqlite)] == ["missing"] * lost
