"""The workbook of a load of documents: written, edited, taken back, and carried over."""

from dataclasses import replace
from decimal import Decimal

import openpyxl
import pytest

import batch_assets as ba
from batch_assets.errors import ConfigurationError
from batch_assets_tests.migration import orders as migration
from batch_assets_tests.reports.helpers import (
    checks,
    command,
    corrections,
    editing,
    load,
    replay,
    report,
    type_in,
    values,
)
from batch_assets_tests.sources.documents import orders, receiving, shop
from batch_assets_tests.support.tables import archived, pipeline

RED, YELLOW = "FFFFC7CE", "FFFFEB9C"


def check(order):
    faults = []
    for at, item in enumerate(order["items"]):
        if item["amount"] < 0:
            faults.append(ba.Message(f"the amount is negative, says {item['note']}", field=f"items[{at}].amount"))
        for place, schedule in enumerate(item["schedules"]):
            if schedule["quantity"] < 0:
                faults.append(ba.Message("no quantity", field=f"items[{at}].schedules[{place}].quantity"))
    if faults:
        raise ba.Reject(*faults)
    return order


def rejected(db, tmp_path, **options):
    """Order 1 has the items 11 and 12, and order 3 the item 5. Item 12 and item 5's schedule 3 are at fault."""
    shop(db)
    db.execute("update items set amount = -2.5 where id = 12", "update schedules set quantity = -30 where id = 3")
    p, received = receiving(orders(), process=check, **options)
    assert load(p, db).rows.rejected == 2
    received.clear()
    return p, received, report(p, db, tmp_path / "r.xlsx")


def cell(sheet, id, header):
    headers = [each.value for each in sheet[1]]
    [row] = [row for row in sheet.rows if row[headers.index("id")].value == id]
    return row[headers.index(header)]


def edit(path, name, id, /, **changes):
    with editing(path, name) as sheet:
        for each, value in [(cell(sheet, id, header), value) for header, value in changes.items()]:
            each.value = value
    return path


def coloured(path, colour):
    sheets = [sheet for sheet in openpyxl.load_workbook(path) if sheet["A1"].value == "SOURCE_KEY"]
    return [(s.title, each.value) for s in sheets for row in s.rows for each in row if each.fill.fgColor.rgb == colour]


def amounts(received):
    return {order["id"]: [(item["id"], item["amount"]) for item in order["items"]] for order in received}


@pytest.mark.services
def test_an_item_is_corrected_on_its_own_sheet(db, tmp_path):
    p, received, out = rejected(db, tmp_path)
    assert values(out, "Rejects")[0] == ("SOURCE_KEY", "MESSAGE", "FIELD", "id", "name")
    assert values(out, "items")[:3] == [
        ("SOURCE_KEY", "CHILD (items)", "MESSAGE", "REMOVE", "id", "order_id", "amount", "note"),
        ("1", "items[0]", None, None, 11, 1, 1.5, "y"),
        ("1", "items[1]", "the amount is negative, says x", None, 12, 1, -2.5, "x"),
    ]
    assert coloured(out, RED) == [("items", -2.5), ("items.schedules", -30)]
    assert [row[0] for row in values(out, "Orphans items")] == ["id", 90, 91]
    assert corrections(p, db, out) == {}

    edit(edit(out, "items", 12, amount=2.75, id=13), "items.schedules", 3, quantity=31)
    with editing(type_in(out, {"3": {"name": "new"}}), "items") as sheet:
        rows = list(sheet.values)[1:]
        sheet.delete_rows(2, len(rows))
        for row in reversed(rows):
            sheet.append(row)
        sheet.title = "Positionen"
    assert replay(p, db, out).rows.rejected == 0
    assert amounts(received) == {1: [(11, Decimal("1.5")), (13, Decimal("2.75"))], 3: [(5, Decimal("4.25"))]}
    assert (received[1]["name"], received[1]["items"][0]["schedules"][0]["quantity"]) == ("new", 31)


def test_an_item_is_removed_and_put_back(sqlite, tmp_path):
    p, received, out = rejected(sqlite, tmp_path)
    replay(p, sqlite, edit(out, "items", 11, REMOVE="X "))
    report(p, sqlite, out)
    assert values(out, "Rejects")[1][2] == "items[0].amount"
    assert (coloured(out, RED)[0], coloured(out, YELLOW)) == (("items", -2.5), [("items", "x")])
    replay(p, sqlite, edit(edit(out, "items", 11, REMOVE=None), "items", 12, REMOVE="x"))
    assert amounts(received) == {1: [(11, 1.5)]}


def test_corrections_follow_an_item_by_its_key(sqlite, tmp_path):
    p, received, out = rejected(sqlite, tmp_path)
    edit(edit(out, "items", 12, amount=7), "items", 11, REMOVE="x")
    replay(p, sqlite, edit(out, "items.schedules", 3, quantity=31))
    sqlite.execute("insert into items values (1, 1, -2.5, 'x')", "update schedules set quantity = 33 where id = 3")
    received.clear()
    assert vars(load(p, sqlite, load="m2", corrections_from="default").corrections) == {
        "applied": 2,
        "outdated": 1,
        "unused": 0,
    }
    assert [each["items"][0]["schedules"][0]["quantity"] for each in received[1:]] == [33]

    report(p, sqlite, out, "m2")
    assert (coloured(out, RED), coloured(out, YELLOW)) == ([("items", -2.5)], [("items", "x"), ("items", 7)])
    replay(p, sqlite, edit(out, "items", 1, amount=1), "m2")
    sqlite.execute("update items set note = 'changed' where id = 11")
    load(p, sqlite, load="m3", corrections_from="m2")
    assert amounts(received[-4:-3]) == {1: [(1, 1), (12, 7)]}
    assert amounts(received[-3:])[1] == [(1, 1), (11, 1.5), (12, 7)]


def test_of_two_equal_items_with_no_key_one_is_removed(sqlite, tmp_path):
    shop(sqlite)
    sqlite.execute("create table lines (order_id integer, id integer)", "insert into lines values (1, 4), (1, 4)")

    def single(order):
        if len(order["lines"]) > 1:
            raise ba.Reject("twice", field="lines[1]")
        return order

    p, received = receiving(
        ba.Table("orders", children={"lines": ba.Table("lines", on={"order_id": "id"})}), process=single
    )
    load(p, sqlite)
    out = report(p, sqlite, tmp_path / "r.xlsx")
    assert coloured(out, RED) == [("lines", "lines[1]")]
    with editing(out, "lines") as sheet:
        sheet["D2"] = "x"
    replay(p, sqlite, out)
    sqlite.execute("delete from lines where rowid = 1")
    load(p, sqlite, load="m2", corrections_from="default")
    assert [len(each["lines"]) for each in received if each["id"] == 1] == [1, 1]


def test_files_are_corrected_and_a_new_extract_gets_the_corrections(sqlite, tmp_path):
    def extract(heads, lines):
        (tmp_path / "orders.csv").write_text(f"id,city,name\n{heads}")
        (tmp_path / "items.csv").write_text(f"order_id,id,amount\n{lines}")

    def numeric(order):
        for at, item in enumerate(order["items"]):
            if not item["amount"].isdigit():
                raise ba.Reject("no number", field=f"items[{at}].amount")
        return order

    items = ba.Files(str(tmp_path / "items.csv"), on={"order_id": "id"})
    p, received = receiving(
        ba.Files(str(tmp_path / "orders.csv"), key="id", children={"items": items}), process=numeric
    )
    extract("1,x,a\n2,x,b\n3,x,c,d\n", "1,a,1\n1,b,two\n2,c,3,0\n")
    assert load(p, sqlite).rows.rejected == 3
    out = type_in(report(p, sqlite, tmp_path / "r.xlsx"), {"3": {"name": "c,d", "_unread": None}})
    replay(p, sqlite, edit(edit(out, "items", "b", amount=2), "items", "c", amount=30, _unread=None))
    expected = {"1": [("a", "1"), ("b", "2")], "2": [("c", "30")], "3": []}
    assert amounts(received) == expected

    received.clear()
    extract("0,x,new\n3,x,c,d\n2,x,b\n1,x,a\n", "2,c,3,0\n1,0,0\n1,a,1\n1,b,two\n")
    assert load(p, sqlite, load="m2", corrections_from="default").corrections.applied == 5
    assert amounts(received) == expected | {"0": [], "1": [("0", "0"), *expected["1"]]}
    assert [each for each in received if each["id"] == "3"] == [{"id": "3", "city": "x", "name": "c,d", "items": []}]


@pytest.mark.services
def test_a_delta_keeps_the_corrections_of_refused_items(db, tmp_path):
    shop(db)
    db.execute(
        "create table heads (id integer primary key, name varchar(20))",
        "create table positions (id integer primary key, head integer, amount numeric(9,2) check (amount > 2))",
    )
    source = ba.Table("orders", children={"items": ba.Table("items", on={"order_id": "id"})})
    target = ba.Table("heads", children={"items": ba.Table("positions", on={"head": "id"})})

    def narrow(order):
        return order | {"items": [{"id": each["id"], "amount": each["amount"]} for each in order["items"]]}

    p = ba.Pipeline("p", source=source, process=narrow, target=target, keep_keys=True, totals="items.amount")
    load(p, db)
    out = report(p, db, tmp_path / "r.xlsx")
    assert coloured(out, RED) == [("items", "items[0]" if db.is_mysql else 1.5)]  # its words name no column
    replay(p, db, edit(edit(out, "items", 11, amount=3), "items", 12, REMOVE="x"))
    db.execute("delete from orders where id = 2")
    summary = load(p, db, load="delta", since="default")
    assert (summary.rows.unchanged, summary.corrections.applied) == (2, 2)
    db.execute("insert into items values (13, 1, 9, '')")
    load(p, db, load="last", since="delta")
    assert db.rows("select id, amount from positions where head = 1 order by id") == [(11, 3), (13, 9)]

    reported = command(db, "report", "p", "--load=last", "--out", out, pipelines=[p]).data
    assert reported["reconciles"], reported["checks"]
    assert {name: Decimal(each["corrected"]) for name, each in reported["totals"].items()} == {
        "items.amount": -1,
        "items[]": -1,
    }
    assert values(out, "Gone") == [("Source key", "Target key"), ("2", "2")]


def sort_values_alone(sheet):
    for column in "EFGH":
        sheet[f"{column}2"], sheet[f"{column}3"] = sheet[f"{column}3"].value, sheet[f"{column}2"].value


def rename_and_strip(sheet):
    sheet.delete_cols(2, 3)
    sheet.title = "mine"


def test_what_is_unclear_is_refused(sqlite, tmp_path):
    p, _, out = rejected(sqlite, tmp_path)
    written = out.read_bytes()
    for change, words in [
        (lambda sheet: sheet.delete_rows(3), r"has lost the row items\[1\] of 1.*type x under REMOVE"),
        (lambda sheet: sheet.append(["1", None, None, None, 14, 1, 1]), "row 5, column CHILD.*add it in the source"),
        (lambda sheet: sheet.append(["1", "items[1]", None, None, 14, 1, 1]), "of row 3 of sheet items, and other"),
        (lambda sheet: sheet.cell(2, 4, "maybe"), "cell D2.*'maybe' is unclear"),
        (lambda sheet: sheet.cell(2, 6, 3), "cell F2.* ties the row to its parent"),
        (lambda sheet: sheet.cell(2, 7, "1,000"), "cell G2"),
        (lambda sheet: sheet.delete_cols(1), "lost its column SOURCE_KEY"),
        (rename_and_strip, r"Sheet mine has lost its column CHILD \(items\)"),
        (sort_values_alone, "sorted without their keys"),
    ]:
        out.write_bytes(written)
        with editing(out, "items") as sheet:
            change(sheet)
        with pytest.raises(ConfigurationError, match=words):
            corrections(p, sqlite, out)


def test_an_edit_does_not_reach_an_item_that_has_changed_or_moved_in(sqlite, tmp_path):
    p, _, out = rejected(sqlite, tmp_path)
    edit(out, "items", 12, amount=7)
    sqlite.execute("update items set amount = -9 where id = 12")
    with pytest.raises(ConfigurationError, match="would overwrite '-9'"):
        corrections(p, sqlite, out)
    sqlite.execute("update items set id = 13, amount = -2.5 where id = 12")
    replay(p, sqlite)
    with pytest.raises(ConfigurationError, match="in a row that the source has changed or lost"):
        corrections(p, sqlite, out)


@pytest.mark.parametrize("name", ["items.note", "NOTE"])
def test_redact_covers_the_columns_of_children(sqlite, tmp_path, name):
    shop(sqlite)
    sqlite.execute("update items set note = 'Secretive', amount = -amount")
    p, received = receiving(orders(), process=check, redact=name)
    load(p, sqlite)
    out = report(p, sqlite, tmp_path / "r.xlsx")
    with pytest.raises(ConfigurationError, match="is redacted"):
        corrections(p, sqlite, edit(report(p, sqlite, tmp_path / "other.xlsx"), "items", 5, note="mine"))
    replay(p, sqlite, edit(edit(edit(out, "items", 12, amount=7), "items", 11, REMOVE="x"), "items", 5, amount=-1))
    load(p, sqlite, load="m2", corrections_from="default")
    assert [[item["note"] for item in each["items"]] for each in received if each["id"] == 1] == [["Secretive"]] * 2

    planned = command(sqlite, "plan", "p", "--load=m3", "--sample=3", pipelines=[p])
    sqlite.execute("drop table items")
    with sqlite.connect() as connection:
        seen = [*connection.iterdump(), planned.output, *(str(list(s.values)) for s in openpyxl.load_workbook(out))]
    assert "[redacted]" in planned.output
    assert "Secretive" not in "".join(seen)


@pytest.mark.services
def test_redact_covers_a_refused_child_and_what_verify_finds(db, tmp_path):
    shop(db)
    db.execute(
        "update items set note = 'Secretive'",
        "insert into items values (6, 2, 1, 'Secret too')",
        "create table heads (id integer primary key, name varchar(20))",
        "create table parts (id integer, order_id integer, amount numeric(9,2), note varchar(20) unique)",
    )
    source, target = (
        ba.Table(top, children={"items": ba.Table(child, on={"order_id": "id"})})
        for top, child in [("orders", "items"), ("heads", "parts")]
    )
    p = ba.Pipeline("p", source=source, target=target, redact="note")
    assert load(p, db).rows.rejected == 1
    for damage in [
        "update parts set note = 'Secretly' where id = 5",
        "delete from parts where id = 6",
        "delete from heads where id = 3",
    ]:
        db.execute(damage)
        found = ba.verify(p, db.url)
        assert found.verified is False, (damage, found.reason)
        book = openpyxl.load_workbook(report(p, db, tmp_path / "r.xlsx"))
        stored = [db.rows(f"select * from {table}") for table in ("ba_findings", "DMS_ERRORMESSAGES_P_ARCH")]
        assert "Secret" not in str([stored, *(list(sheet.values) for sheet in book)])


def test_redact_refuses_a_column_that_no_child_has(sqlite):
    shop(sqlite)
    with pytest.raises(ConfigurationError, match=r"names items.quantity, but the source has only.*items.note"):
        load(replace(receiving(orders())[0], redact="items.quantity"), sqlite)


def test_a_check_names_its_column_only_if_it_has_one(sqlite):
    sqlite.execute(
        "create table src (id integer primary key, a integer, b text)",
        "create table dst (id integer check (id < a + 5), a integer check (a between 1 and 9), "
        "b text check (length(b) < 3 or b in ('a or id')))",
    )
    sqlite.insert("src", [(1, 0, ""), (2, 1, "long"), (9, 1, "")])
    load(pipeline(), sqlite)
    assert sorted(archived(sqlite, "SOURCE_KEY, FIELD")) == [("1", "a"), ("2", "b"), ("9", None)]


def test_the_cell_is_red_though_the_processor_renames_the_list(sqlite, tmp_path):
    migration.create(sqlite)
    sqlite.execute("update old_items set quantity = -31 where quantity = 31")
    target = {"children": {"lines": ba.Table("items", on={"order_id": "id"})}}
    declared = migration.pipeline(target, process=lambda row: {"lines": row.pop("items"), **row})
    load(declared, sqlite)
    assert coloured(report(declared, sqlite, tmp_path / "r.xlsx"), RED) == [("items", -31)]
    assert set(checks(declared, sqlite).values()) == {True}


@pytest.mark.parametrize(
    ("field", "more", "red"),
    [
        ("to_Item[1].Amount", {}, [("items", "items[1]")]),
        ("to_Item[1].Quantity", {}, [("items", 21)]),
        ("PostalCode", {}, [("Rejects", "PostalCode")]),
        ("to_Text[0].Line", {"to_Text": [{"Line": "x"}]}, [("Rejects", "to_Text[0].Line")]),
    ],
)
def test_renamed_for_an_outside_target(sqlite, tmp_path, field, more, red):
    def create(row):
        if len(row["to_Item"]) == 2:
            raise ba.Reject("refused", field=field)

    migration.create(sqlite, orders=2)
    source = migration.pipeline().source
    declared = pipeline(source=source, process=lambda row: {"to_Item": row["items"], **more}, target=ba.Call(create))
    load(declared, sqlite)
    assert coloured(path := report(declared, sqlite, tmp_path / "r.xlsx"), RED) == red
    assert [row[2] for row in values(path, "items")[1:]] == [None, "refused" if red[0][0] == "items" else None]


@pytest.mark.services
def test_a_renamed_list_whose_only_document_does_not_fit_odata(sqlite, cap, tmp_path):
    migration.create(sqlite, orders=1)
    source = ba.Table("old_orders", children={"vbap": ba.Table("old_items", on={"order_id": "id"})})
    target = ba.OData(cap.url(), "Orders", auth=cap.user)
    declared = pipeline(source=source, process=lambda row: {"Items": [{"UnitPrice": "dear"}]}, target=target)
    load(declared, sqlite)
    assert coloured(report(declared, sqlite, tmp_path / "r.xlsx"), RED) == [("vbap", "vbap[0]")]
