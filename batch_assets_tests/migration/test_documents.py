"""Documents are written whole or not at all, and each bad one costs only itself."""

import polars as pl
import pytest

import batch_assets as ba
from batch_assets_tests.migration import orders
from batch_assets_tests.migration.orders import IDENTITY, assert_arrived, key_map, rejects, true_keys
from batch_assets_tests.reports.helpers import checks, load, replay

PROCESSORS = [None, dict, ba.Frame(lambda frame: frame.with_columns(pl.col("note")))]


@pytest.mark.parametrize("process", PROCESSORS, ids=["copy", "rows", "frame"])
def test_a_bad_item_rejects_its_document_and_no_other(db, process):
    orders.create(db, 8)
    db.execute(
        "update old_items set quantity = 0 where order_id = 30 and line = 1",
        "update old_orders set note = 'this is far too long' where id = 50",
        "update old_orders set number = 'N1' where id = 60",
    )
    declared = orders.pipeline(process=process, totals=["items.quantity"])

    rows = load(declared, db).rows

    assert (rows.written, rows.rejected) == (5, 3)
    assert_arrived(db, but=[30, 50, 60])
    assert rejects(db)[0][1].startswith("items[1]")
    assert key_map(db) == {old: new for old, new in true_keys(db).items() if old != "60"}
    passed = checks(declared, db)
    assert False not in passed.values()
    assert passed["rows of items"]
    assert passed["target rows of items"]
    assert passed["target total of items.quantity"]

    db.execute(
        "update old_items set quantity = 7 where quantity = 0",
        "update old_orders set note = 'short' where id = 50",
        "update old_orders set number = 'N6' where id = 60",
    )
    assert replay(declared, db).rows.rejected == 0
    assert_arrived(db)
    assert key_map(db) == true_keys(db)
    assert False not in checks(declared, db).values()

    db.execute("delete from items where quantity = 7")
    assert checks(declared, db)["target rows of items"] is False


def test_a_duplicate_of_a_rejected_document_is_not_rejected(db):
    orders.create(db, 7, ", unique (quantity)")
    db.execute(
        "update old_items set quantity = 0 where order_id = 20 and line = 1",
        "update old_items set quantity = 20 where order_id = 30 and line = 0",  # as in 20, which is rejected
        "update old_items set quantity = 10 where order_id = 60 and line = 0",  # as in 10, which is written
        "update old_items set quantity = 61 where order_id = 70 and line = 0",  # as in 60, which is rejected
    )
    load(orders.pipeline(), db)
    assert_arrived(db, but=[20, 60])


def test_a_processor_builds_documents_three_deep_from_flat_rows(db):
    db.execute(
        "create table flat (id int primary key, parts varchar(40))",
        f"create table kits (id {IDENTITY[db.kind]}, name varchar(20))",
        f"create table parts (id {IDENTITY[db.kind]}, kit bigint, name varchar(20))",
        "create table letters (part varchar(20), letter char(1) check (letter <> 'x'), size smallint)",
    )
    db.insert("flat", [(1, "ab cd"), (2, ""), (3, "ef gx"), (4, "hi"), (5, "jk l9")])

    def build(row):
        parts = [
            {"name": word, "letters": [{"letter": each, "size": 10**6 if each == "9" else 1} for each in word]}
            for word in row["parts"].split()
        ]
        return {"name": f"kit {row['id']}", "Parts": parts}

    letters = ba.Table("letters", on={"part": "id"})
    parts = ba.Table("parts", on={"kit": "id"}, new_key="id", children={"letters": letters})
    target = ba.Table("kits", new_key="id", children={"parts": parts})
    declared = ba.Pipeline("orders", source=ba.Table("flat"), target=target, process=build)
    load(declared, db)

    part = "cast(p.id as text)" if db.kind == "postgresql" else "p.id"
    found = db.rows(
        f"select k.name, p.name, letter from kits k left join parts p on kit = k.id left join letters on part = {part} "
        "where k.name <> 'kit 5' order by 1, 2, 3"
    )
    assert found == [
        *(("kit 1", word, each) for word in ("ab", "cd") for each in word),
        ("kit 2", None, None),
        *(("kit 4", "hi", each) for each in "hi"),
    ]
    fields = {key: field for key, field, _ in rejects(db)}
    assert fields["3"].startswith("parts[1].letters[1]")
    assert db.kind == "sqlite" or fields["5"] == "parts[1].letters[1].size"
    passed = checks(declared, db)
    assert passed["target rows of parts.letters"]
    assert False not in passed.values()


@pytest.mark.parametrize("mode", ["upsert", "update"])
def test_upsert_and_update_replace_the_children(db, mode):
    orders.create(db)
    load(orders.pipeline(), db)
    before = key_map(db)
    db.execute(
        "delete from old_items where order_id = 10",
        "update old_items set quantity = 99 where order_id = 20",
        "insert into old_items values (40, 0, 5)",
        "insert into old_orders values (70, 'N7', 'new')",
        "insert into old_items values (70, 0, 1)",
    )
    declared = orders.pipeline({"mode": mode})
    load(declared, db, load="second")
    assert_arrived(db, but=[70] if mode == "update" else [])
    assert key_map(db, "second") == true_keys(db)
    assert before.items() <= true_keys(db).items()

    kept = db.rows(orders.JOINED)
    db.execute(
        "update old_orders set note = 'changed' where id = 30", "update old_items set quantity = 0 where quantity = 31"
    )
    load(declared, db, load="third")
    assert db.rows(orders.JOINED) == kept


def test_children_that_another_row_needs_are_not_replaced(db):
    orders.create(db)
    load(orders.pipeline(), db)
    db.execute(
        "create table deliveries (o int, line int, foreign key (o, line) references items (order_id, line))",
        "insert into deliveries select order_id, line from items where quantity = 20",
        "update old_orders set note = 'changed'",
    )
    load(orders.pipeline({"mode": "upsert"}), db, load="second")
    assert db.column("select number from orders where note <> 'changed'") == ["N2"]
    assert db.value("select count(*) from items") == db.value("select count(*) from old_items")
    assert "its earlier children cannot be deleted" in rejects(db)[0][2]


def test_children_refer_to_a_key_that_the_rows_bring(db):
    orders.create(db)
    db.execute(
        "create table heads (number varchar(20) primary key, note varchar(40))",
        "create table rest (head varchar(2) check (length(head) < 3), line int, quantity int)",
        "update old_orders set number = 'N300' where id = 30",
    )
    target = ba.Table("heads", children={"items": ba.Table("rest", on={"head": "number"})})
    load(ba.Pipeline("orders", source=orders.pipeline().source, target=target), db)
    assert db.rows("select number, note, line, quantity from heads left join rest on head = number order by 1, 3") == (
        db.rows(orders.OLD_JOINED.format("where o.id <> 30"))
    )
    assert db.value("select count(*) from DMS_KEYMAP") == 0


def test_what_is_no_list_of_rows_rejects_its_document(sqlite):
    orders.create(sqlite, 4)
    given = {10: "none", 20: [1], 30: None}
    load(orders.pipeline(process=lambda row: row | {"items": given.get(row["id"], row["items"])}), sqlite)
    assert [(key, field) for key, field, _ in rejects(sqlite)] == [("10", "items"), ("20", "items")]
    assert sqlite.rows(orders.JOINED) == [("N3", "note 3", None, None), ("N4", "note 4", None, None)]


def test_a_processor_that_forgets_the_children_fails_the_load(sqlite):
    orders.create(sqlite)
    summary = load(orders.pipeline(process=lambda row: {"number": row["number"]}), sqlite)
    assert "has the children items, but a row has no such list" in summary.error
    assert sqlite.value("select count(*) from orders") == 0


@pytest.mark.parametrize(
    ("target", "words"),
    [
        ({"children": {"items": ba.Table("items", on={"order_id": "note"})}}, "not known to be unique"),
        ({"children": {"items": ba.Table("items", on={"order": "id"})}}, "has no column order"),
        ({"children": {"lines": ba.Table("items", on={"order_id": "id"})}}, "the source has not"),
        ({"children": {"note": ba.Table("items", on={"order_id": "id"})}}, "has a column note"),
        ({"children": {"items": ba.Table("items", on="order_id", mode="upsert")}}, "no mode="),
        ({"new_key": "number"}, "does not give each new row a value"),
        ({"mode": "upsert", "key": "note"}, "needs other columns"),
        ({"on": "id"}, "has on="),
    ],
)
def test_a_target_that_cannot_take_documents_is_refused(sqlite, target, words):
    orders.create(sqlite)
    with pytest.raises(ba.ConfigurationError, match=words):
        load(orders.pipeline(target), sqlite)
