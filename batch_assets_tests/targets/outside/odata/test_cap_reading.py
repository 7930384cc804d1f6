"""Look-ups, deltas and verification, which all read entities back from SAP's CAP server."""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from decimal import Decimal

import pytest

import batch_assets as ba
from batch_assets.targets.outside.odata.caller import GONE
from batch_assets_tests.support.forks import wait_for
from batch_assets_tests.targets.outside.loads import doubts, fates, run
from batch_assets_tests.targets.outside.odata.loads import findings, giving, key_map, said
from batch_assets_tests.targets.outside.odata.test_cap_creating import ITEMS, SAMPLES

pytestmark = pytest.mark.services

CREATES = "^POST [A-Z]"
TEXTS = [
    "O'Neil",
    "a&b=c",
    "#1",
    "50%",
    "%27",
    "a+b c",
    "Ünï 😀",
    "x' or legacyID ne '",
    "a/b?c",
    "line\r\nbreak",
    "(1)",
]


def orders(count):
    return [
        {"legacy_id": n, "freight": "1.50", "items": [{"quantity": 1}, {"quantity": 2}]} for n in range(1, count + 1)
    ]


def delta(declared, db, load="delta", since="default"):
    rows = ba.run(declared, db.url, load=load, since=since).rows
    return rows.updated, rows.unchanged, rows.rejected


@pytest.mark.parametrize("drop", ["before", "after"])
def test_a_lost_answer_is_settled_by_any_text(sqlite, cap, entities, drop):
    cap.fault(match=CREATES, drop=drop)
    declared = giving(
        sqlite, [{"legacy_id": each} for each in TEXTS], entities("Samples", find="legacy_id", find_wait=0)
    )

    assert fates(run(declared, sqlite)) == ("COMPLETED", len(TEXTS), 0, 0)

    held = cap.rows("select legacyID, ID from Northwind_Samples")
    assert sorted(held) == sorted((TEXTS[int(n) - 1], key) for n, key in key_map(sqlite).items())


@pytest.mark.parametrize("name", sorted({name for name, *_ in SAMPLES} - {"aBinary", "aDouble", "aSingle"}))
def test_each_type_can_be_looked_up(sqlite, cap, entities, name):
    cap.fault(match=CREATES, drop="after")
    rows = [{"legacyID": "x", name: value} for each, value, _ in SAMPLES if each == name]

    summary = run(giving(sqlite, rows, entities("Samples", find=["legacyID", name], find_wait=0)), sqlite)

    assert fates(summary) == ("COMPLETED", len(rows), 0, 0)
    assert cap.value("select count(*) from Northwind_Samples") == len(rows)


def test_a_match_that_is_not_the_row_leaves_it_in_doubt(sqlite, cap, entities):
    rows = orders(5)
    rows[4]["legacy_id"] = None
    declared = giving(sqlite, rows, entities("Orders", find="legacyID", find_wait=0))
    cap.fault(match=CREATES, hold="after", drop="after")

    with ThreadPoolExecutor() as pool:
        running = pool.submit(run, declared, sqlite)
        wait_for(cap.held)
        cap.rows("insert into Northwind_Orders (ID, legacyID) values ('00000000-0000-0000-0000-000000000000', 2)")
        cap.rows("update Northwind_Orders set freight = 2 where legacyID = 3")
        cap.rows("delete from Northwind_OrderItems where quantity = 2 and order_ID = " + order(4))
        cap.release()

    assert fates(running.result()) == ("STOPPED", 1, 0, 4)
    reasons = {"2": "several entities", "3": "differs in freight", "4": "differs in items[1]", "5": "has no value"}
    assert {key: reasons[key] in doubt.why for key, doubt in doubts(declared, sqlite).items()} == dict.fromkeys(
        reasons, True
    )


def order(number):
    return f"(select ID from Northwind_Orders where legacyID = {number})"


def test_verify_finds_what_differs(sqlite, cap, entities):
    declared = giving(sqlite, orders(120), entities("Orders"))
    ba.run(declared, sqlite.url)
    cap.rows("update Northwind_Orders set freight = 1.51 where legacyID = 2")
    cap.rows("delete from Northwind_Orders where legacyID = 3")
    cap.rows("delete from Northwind_OrderItems where quantity = 2 and order_ID = " + order(4))
    cap.rows("update Northwind_OrderItems set quantity = 9 where quantity = 1 and order_ID = " + order(5))
    cap.rows(f"insert into Northwind_OrderItems (ID, order_ID, quantity) values ('{'0' * 32}', {order(120)}, 7)")
    cap.fault(status=503)

    assert findings(declared, sqlite) == [
        ("changed", "2", "freight"),
        ("changed", "5", "items[0].quantity"),
        ("extra", "120", "items"),
        ("missing", "3", None),
        ("missing", "4", "items[1]"),
    ]


def test_a_delta_updates_by_key(sqlite, cap, entities):
    rows = [row | {"ship_name": "Ada", "ship_city": "Gent"} for row in orders(6)]
    declared = giving(sqlite, rows, entities("Orders"))
    ba.run(declared, sqlite.url)
    keys, kept = key_map(sqlite), f"select ID from Northwind_OrderItems where order_ID = {order(1)}"
    items = cap.rows(kept)
    rows[0] |= {"freight": Decimal("2.25"), "ship_name": None}
    del rows[0]["ship_city"]
    rows[1]["items"] = [{"quantity": 5, "unit_price": 3}]
    rows[2]["items"] = []
    rows[3] |= {"freight": 9, "items": [{"quantity": 3}, {"quantity": 0}]}
    rows[4]["freight"] = 9
    cap.rows("delete from Northwind_Orders where legacyID = 5")
    cap.rows("delete from Northwind_OrderItems where order_ID = ?", keys["5"])

    assert delta(declared, sqlite) == (3, 1, 2)

    assert cap.rows("select legacyID, freight, shipName, shipCity, ID from Northwind_Orders order by 1") == [
        (1, 2.25, None, None, keys["1"]),
        *((n, 1.5, "Ada", "Gent", keys[str(n)]) for n in (2, 3, 4, 6)),
    ]
    assert cap.rows(ITEMS) == [(1, 1, None), (1, 2, None), (2, 5, 3), *((n, q, None) for n in (4, 6) for q in (1, 2))]
    assert cap.rows(kept) == items
    assert said(sqlite) == [
        ("4", "items[1].quantity", "Enter a value between 1 and 1000."),
        ("5", None, GONE),
    ]
    assert key_map(sqlite) == keys
    assert findings(declared, sqlite, load="delta") == []


def test_an_ignored_column_of_a_child_is_still_written(sqlite, cap, entities):
    rows = [{"legacy_id": 1, "items": [{"quantity": 1, "unit_price": 1}]}]
    declared = giving(sqlite, rows, entities("Orders"), verify_ignore="items.unit_price")
    ba.run(declared, sqlite.url)
    rows[0] = {"legacy_id": 2, "items": [{"quantity": 1, "unit_price": 2}]}

    assert delta(declared, sqlite) == (1, 0, 0)

    assert cap.rows(ITEMS) == [(2, 1, 2)]
    cap.rows("update Northwind_OrderItems set unitPrice = 3")
    assert findings(declared, sqlite, load="delta") == []


def test_an_update_whose_etag_went_stale_or_whose_answer_was_lost_is_made_again(sqlite, cap, entities):
    rows = orders(2)
    declared = giving(sqlite, rows, entities("Orders", find_wait=0))
    ba.run(declared, sqlite.url)
    for row in rows:
        row |= {"freight": 2, "items": [{"quantity": 7}]}
    cap.fault(match="^(PATCH|MERGE) ", hold="before")
    cap.fault(match="^(PATCH|MERGE) ", drop="after")

    with ThreadPoolExecutor() as pool:
        running = pool.submit(delta, declared, sqlite)
        wait_for(cap.held)
        cap.rows("update Northwind_Orders set modifiedAt = '2020-01-01T00:00:00.000Z' where legacyID = 1")
        cap.release()

    assert running.result() == (2, 0, 0)
    assert cap.rows(ITEMS) == [(1, 7, None), (2, 7, None)]
    assert sum("If-Match" in call.get("body", "") for call in cap.calls()) == 3


def test_an_update_that_may_still_be_running_is_given_time_to_end(sqlite, cap, entities):
    rows = [{"legacy_id": 1, "items": []}]
    declared = giving(sqlite, rows, entities("Orders", find_wait=1))
    ba.run(declared, sqlite.url)
    rows[0]["items"] = [{"quantity": 7}]
    cap.fault(match="^(PATCH|MERGE) ", drop="after")
    began = time.monotonic()

    assert delta(declared, sqlite) == (1, 0, 0)
    assert time.monotonic() - began > 1
    assert cap.rows(ITEMS) == [(1, 7, None)]


def test_a_failure_after_the_commit_is_no_rejection(sqlite, cap, entities):
    rows = [{"legacy_id": 1, "freight": 666}]
    declared = giving(sqlite, rows, entities("Orders", find="legacyID"))
    assert fates(run(declared, sqlite)) == ("COMPLETED", 1, 0, 0)
    assert cap.rows("select ID from Northwind_Orders") == [(key_map(sqlite)["1"],)]
    assert "yet `find` has found the row" in str(said(sqlite))


def test_any_text_can_be_a_key_but_cannot_change(sqlite, cap, entities):
    texts = ["O'Neil", "a&b", "#1", "50%", "%27", "a+b c", "Ünï", "a/b?c", "(1),2"]
    rows = [{"plant": text, "material": 1, "quantity": 1} for text in texts]
    declared = giving(sqlite, rows, entities("Stocks"))
    ba.run(declared, sqlite.url)
    for row in rows:
        row["quantity"] = 2
    rows[0]["material"] = 2

    assert delta(declared, sqlite) == (len(texts) - 1, 0, 1)

    assert sorted(cap.rows("select plant, material, quantity from Northwind_Stocks")) == sorted(
        (text, 1, 1 if text == texts[0] else 2) for text in texts
    )
    assert said(sqlite, "SOURCE_KEY, FIELD") == [("1", "material")]


def contract(n):
    schedules = [{"day": date(2024, 1, day), "amount": day} for day in (1, 2)]
    lines = [{"line": 1, "text": "a", "schedules": schedules}, {"line": 2, "text": "b", "schedules": []}]
    return {"legacy_id": n, "signed_by": "Ada", "terms": {"days": 30}, "lines": lines, "notes": []}


def test_children_with_keys_and_children_of_their_own(sqlite, cap, entities):
    rows = [contract(n) for n in range(1, 6)]
    rows[4]["lines"][0]["schedules"][1]["amount"] = -1
    declared = giving(sqlite, rows, entities("Contracts"))
    assert fates(run(declared, sqlite)) == ("COMPLETED", 4, 1, 0), said(sqlite)
    assert said(sqlite, "SOURCE_KEY, FIELD") == [("5", "lines[0].schedules[1].amount")]
    assert findings(declared, sqlite) == []
    rows[0]["lines"][0]["schedules"][1]["amount"] = 7
    rows[0]["terms"], rows[1]["terms"] = None, {"days": 60}
    rows[2]["signed_by"] = "Bo"
    rows[3]["notes"] = [{"text": "new"}]

    assert delta(declared, sqlite) == (2, 0, 3), said(sqlite)

    assert {("3", "signed_by"), ("4", "notes")} < set(said(sqlite, "SOURCE_KEY, FIELD"))
    assert cap.rows("select amount from Northwind_Contracts_Lines_Schedules order by 1") == [
        (n,) for n in (1, 1, 1, 1, 2, 2, 2, 7)
    ]
    assert cap.rows("select days from Northwind_ContractTerms order by 1") == [(30,), (30,), (60,)]
    assert findings(declared, sqlite, load="delta") == []
    cap.rows("update Northwind_Contracts_Lines_Schedules set amount = 8 where amount = 7")
    assert findings(declared, sqlite, load="delta", again=True) == [("changed", "1", "lines[0].schedules[1].amount")]


@pytest.mark.parametrize("version", [4])
def test_collections_and_complex_types(sqlite, cap, entities):
    rows = [{"tags": ["a", 1], "contacts": [{"Name": "Ada", "born": date(1815, 12, 10)}]}, {"tags": ["a", "too long"]}]
    declared = giving(sqlite, rows, entities("Contracts"))

    assert fates(run(declared, sqlite)) == ("COMPLETED", 1, 1, 0)

    assert said(sqlite, "SOURCE_KEY, FIELD") == [("2", "tags[1]")]
    assert cap.rows("select tags, contacts from Northwind_Contracts") == [
        ('["a","1"]', '[{"name":"Ada","born":"1815-12-10"}]')
    ]
    assert findings(declared, sqlite) == []
    cap.rows("""update Northwind_Contracts set tags = '["a"]', contacts = replace(contacts, '15', '16')""")
    assert findings(declared, sqlite, again=True) == [("changed", "1", "contacts[0].born"), ("changed", "1", "tags")]


def test_children_of_a_mere_association_are_not_lost_in_silence(sqlite, cap, entities):
    declared = giving(sqlite, [{"legacy_id": 1, "notes": [{"text": "a"}]}], entities("Contracts"))

    with pytest.raises(ba.LoadFailed, match="does not show its Notes"):
        ba.run(declared, sqlite.url)

    assert fates(run(declared, sqlite)) == ("STOPPED", 0, 0, 1)
    assert cap.rows("select * from Northwind_ContractNotes") == []


def test_an_empty_200_is_no_success(sqlite, cap, entities):
    """CAP gives that where the key cannot stand in its Location header, and stores nothing."""
    rows = [{"plant": plant, "material": 1} for plant in ("a", "😀", "b")]

    summary = run(giving(sqlite, rows, entities("Stocks", find="plant", find_wait=0)), sqlite)

    assert fates(summary) == ("COMPLETED", 2, 1, 0)
    assert cap.rows("select plant from Northwind_Stocks order by 1") == [("a",), ("b",)]


@pytest.mark.parametrize("version", [2])
def test_an_entity_that_cannot_be_read_costs_no_other_its_update(sqlite, cap, entities):
    """CAP's V2 adapter misreads a key with an equals sign."""
    rows = [{"plant": plant, "material": 1, "quantity": 1} for plant in ("a=b", "c")]
    declared = giving(sqlite, rows, entities("Stocks"))
    ba.run(declared, sqlite.url)
    reason = ba.verify(declared, sqlite.url).reason
    assert "1 of 2 entities cannot be checked, and the other 1 are right" in reason
    assert "the row with key 1 cannot be read back: 400" in reason
    cap.rows("update Northwind_Stocks set quantity = 5")
    assert findings(declared, sqlite) == [("changed", "2", "quantity")]
    rows[0]["quantity"] = rows[1]["quantity"] = 2

    assert delta(declared, sqlite) == (1, 0, 1)
