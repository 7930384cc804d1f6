"""Files with a key, and files as children."""

import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path

import openpyxl
import polars as pl
import pytest

import batch_assets as ba
from batch_assets.databases.scratch_files import Scratches
from batch_assets_tests.sources.documents import chunks, ids, loaded, planned, receiving, rejected, shop
from batch_assets_tests.support.paths import replay
from batch_assets_tests.support.tables import archived, failing_once_at

ORDERS = "id,name\n1,a\n2,b\n3,c\n"
ITEMS = "order_id,id,amount\n3,5,4.25\n1,12,2.5\n9,90,1\n,91,1\n1,9,1.5\n"


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """The temporary folder."""
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


def files(name, text, **options):
    Path(name).write_text(text)
    return ba.Files(name, **options)


def orders(items=ITEMS):
    return files("orders.csv", ORDERS, key="id", children={"items": files("items.csv", items, on={"order_id": "id"})})


def reject(row):
    raise ba.Reject("no")


def test_a_key_names_the_rows_in_any_format(sqlite):
    book = openpyxl.Workbook()
    for row in [("Order ID", "line", "name"), (1.0, "01", "a"), (2, 1, "#N/A")]:
        book.active.append(row)
    book.save("in1.xlsx")
    files("in2.csv", "order_id,line,name\n 3 ,1,c\n4,1,d,e\n")
    loaded(sqlite, ba.Files("in*", key=["order_id", "line"]), process=reject)
    assert list(rejected(sqlite)) == ['["1", "01"]', '["2", "1"]', '["3", "1"]', '["4", "1"]']


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("id,name\n1,a\n2,b\n 1,c\n", r"a.csv:2 and a.csv:4 have the same key \(id\): 1"),
        ("id,name\n1,a\n ,b\n", r"a.csv:3: the key \(id\) is empty"),
        ("name,id\na,1\nb,c,2\n", "a.csv:3: the record has too many fields.*id cannot be told"),
        ("code,name\n1,a\n", "key= names id, but a.csv has only code, name"),
    ],
)
def test_a_bad_key_is_refused(sqlite, text, words):
    with pytest.raises(ba.ConfigurationError, match=words):
        loaded(sqlite, files("a.csv", text, key="id"))


def test_a_load_that_was_planned_without_a_key_keeps_its_positions(sqlite):
    with pytest.raises(ba.LoadFailed):
        loaded(sqlite, files("a.csv", ORDERS), process=failing_once_at("3"), chunk_size=1)
    loaded(sqlite, ba.Files("a.csv", key="id"), process=reject)
    assert list(rejected(sqlite)) == ["a.csv:4"]


def test_unsorted_children_with_children(sqlite, scratch, caplog):
    schedules = files("schedules.csv", "item,id\n12,1\n90,2\n5,3\n12,0\n", on={"item": "id"})
    items = files("items.csv", ITEMS, on={"order_id": "id"}, key="id", children={"schedules": schedules})
    source = files("orders.csv", ORDERS, children={"items": items})
    received = loaded(sqlite, source, chunk_size=2)
    assert ids(received) == {"1": ["9", "12"], "2": [], "3": ["5"]}
    assert ids(received[0]["items"], "schedules") == {"9": [], "12": ["1", "0"]}
    assert received[0]["items"][0]["Amount"] == "1.5"
    assert "items: 2 rows had no parent" in caplog.text
    with planned(sqlite, source, totals=["items.amount"]) as (bound, plan, layout):
        assert plan.totals == {"items.amount": "8.25", "items[]": "3", "items.schedules[]": "3"}
        assert [row["id"] for row in bound.orphans(layout, "items")] == ["90", "91"]
        assert list(bound.orphans(layout, "items.schedules")) == [{"item": "90", "id": "2"}]
        assert [each.stat().st_mode & 0o777 for each in scratch.iterdir()] == [0o700]
    assert list(scratch.iterdir()) == []


def test_numbers_pair_across_formats_and_leading_zeros_do_not(sqlite):
    pl.DataFrame({"id": [1.0, 2.0, 3.0, 1000.0]}).write_parquet("orders.parquet")
    book = openpyxl.Workbook()
    for row in [("id", "order_id"), ("x", 2), ("y", "3 ")]:
        book.active.append(row)
    book.save("items.xlsx")
    files("items.csv", "order_id,id\n 1,a\n1.0,b\n01,c\n1.000,d\n")
    source = ba.Files("orders.parquet", children={"items": ba.Files("items.*", on={"order_id": "id"})})
    assert ids(loaded(sqlite, source)) == {1: ["a", "b"], 2: ["x"], 3: ["y"], 1000: []}


def test_files_beneath_a_table(db):
    shop(db)
    items = files("items.csv", ITEMS + "003,6,1\n", on={"order_id": "id"})
    source = ba.Table("orders", children={"items": items})
    with planned(db, source, where="id > 1", totals=["items.amount"]) as (bound, plan, layout):
        assert (plan.totals, plan.orphans) == ({"items.amount": "5.25", "items[]": "2"}, {"items": 2})
        assert bound.recount(layout, "default", ["items.amount"]).totals == plan.totals
    ba.run(receiving(source, process=reject)[0], db.url)
    pipeline, received = receiving(source)
    replay(db, pipeline)
    assert ids(received) == {1: ["12", "9"], 2: [], 3: ["5", "6"]}


def test_a_malformed_item_rejects_its_document_also_in_a_replay(sqlite):
    pipeline, received = receiving(orders(ITEMS + "1,13,1,5\n"))
    ba.run(pipeline, sqlite.url)
    field, text, row = rejected(sqlite)["1"]
    assert (field, text[:44], len(row["items"])) == ("items[2]", "items.csv:7: the record has too many fields:", 3)
    replay(sqlite, pipeline)
    assert list(ids(received)) == ["2", "3"]


@pytest.mark.parametrize(
    "items",
    [
        ITEMS + '1,"13"x,1\n',
        ITEMS + "rest of a text,1\n",
        ITEMS + "1,13,12,14,1\n",
        "id,order_id,amount\n1,1,1\n2,2,3,1\n3,1,1\n",
    ],
)
def test_a_malformed_item_whose_parent_is_uncertain_refuses_the_load(sqlite, scratch, items):
    with pytest.raises(ba.ConfigurationError, match=r"items.csv:\d: the record .* order_id cannot be told"):
        loaded(sqlite, orders(items))
    assert list(scratch.iterdir()) == []


def test_what_cannot_work_is_refused(sqlite):
    shop(sqlite)
    items, table = files("items.csv", ITEMS, on={"order_id": "id"}), {"on": {"order_id": "id"}}
    for source, words in [
        (files("a.csv", "id,x\n1,a\n1.0,b\n", children={"items": items}), r"1 repeats in its \(id\)"),
        (files("b.csv", "x,id\na,1\nb,c,2\nd,3\n", children={"items": items}), "id cannot be told"),
        (files("c.csv", ORDERS, children={"items": ba.Table("items", **table)}), "must be a table or query"),
        (ba.Table("orders", children={"i": ba.Table("items", **table, children={"j": items})}), "cannot be beneath"),
        (items, "on=, which is for children"),
    ]:
        with pytest.raises(ba.ConfigurationError, match=words):
            loaded(sqlite, source)


def test_a_child_file_that_changes_is_refused_and_one_that_moves_is_followed(sqlite, tmp_path):
    def process(row):
        files("items.csv", ITEMS + "3,6,1\n")
        return row

    with pytest.raises(ba.LoadFailed, match=r"items\.csv has changed"):
        loaded(sqlite, source := orders(), process=process, chunk_size=1)
    with pytest.raises(ba.ConfigurationError, match=r"items\.csv has changed"):
        loaded(sqlite, source)
    (tmp_path / "new").mkdir()
    items = files("new/items.csv", ITEMS, on={"order_id": "id"})
    pipeline, received = receiving(ba.Files("orders.csv", children={"items": items}))
    ba.run(pipeline, sqlite.url, moved=True)
    assert ids(received) == {"2": [], "3": ["5"]}


def test_a_frame_has_the_same_types_with_no_items_and_in_a_replay(sqlite):
    amounts = pl.Series([Decimal("1.50"), None], dtype=pl.Decimal(9, 2))
    pl.DataFrame({"id": [1, 3], "amount": amounts}).write_parquet("items.parquet")
    seen = []

    def process(frame):
        seen.append(frame["items"])
        return frame.with_columns(_reject=pl.lit("no"))

    source = files("orders.csv", ORDERS, children={"items": ba.Files("items.parquet", on="id")})
    ba.run(receiving(source, process=ba.Frame(process), chunk_size=1)[0], sqlite.url)
    replay(sqlite, receiving(source, process=ba.Frame(process))[0])
    assert [each.dtype for each in seen] == [pl.List(pl.Struct({"id": pl.Int64, "amount": pl.Decimal(9, 2)}))] * 4
    assert seen[3].to_list() == [[{"id": 1, "amount": Decimal("1.50")}], [], [{"id": 3, "amount": None}]]


def test_a_document_past_the_limit_is_never_loaded(sqlite):
    source = orders(ITEMS + f"2,{'x' * 2**20},2\n" * 9)
    with planned(sqlite, source, totals=["items.amount"]) as bound:
        [chunk] = chunks(*bound)
        assert (chunk.values("items[]", 3), chunk.values("items.amount", 3)[1]) == ([2, 9, 1], 18)
    pipeline, received = receiving(source)
    ba.run(pipeline, sqlite.url)
    replay(sqlite, pipeline)
    assert list(ids(received)) == ["1", "3"]
    assert "too large" in rejected(sqlite)["2"][1]


def test_redacted_children_are_in_no_file_that_has_a_name(sqlite, scratch):
    seen = []
    loaded(sqlite, orders(), redact="name", process=lambda row: seen.append(list(scratch.iterdir())))
    assert seen == [[], [], []]


def test_workers_fill_one_file_between_them_and_sweep_what_a_kill_has_left(scratch):
    (left := scratch / f"batch-assets-scratch-{os.getuid()}-old").mkdir()
    os.utime(left, (0, 0))
    fills = []

    def fill(index):
        fills.append(index.execute("create table t as select 7"))
        time.sleep(0.1)

    def work(_):
        scratches = Scratches()
        scratches.owner, scratches.outlast = "p", True
        found = scratches.open("a", fill).execute("select * from t").fetchall()
        scratches.close()
        return found

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(work, range(3))) == [[(7,)]] * 3
    assert (len(fills), left.exists(), len(list(scratch.glob("*/*")))) == (1, False, 1)


def test_children_take_their_table_s_names_and_keep_their_own_spelling(sqlite):
    sqlite.execute("create table heads (id integer primary key)", "create table lines (head integer, net_price real)")
    lines = files("lines.csv", "Head;Net Price\n1;1.000\n2;x\n3;y\n", decimal=",", on={"head": "id"})
    source = files("heads.csv", ORDERS, key="id", children={"lines": lines})
    target = ba.Table("heads", children={"lines": ba.Table("lines", on={"head": "id"})})
    ba.run(ba.Pipeline("p", source=source, target=target, max_rejects=2), sqlite.url)
    assert sqlite.rows("select * from lines") == [(1, 1000)]
    [(first, reason), second] = archived(sqlite, "FIELD, REASON")
    assert (first, reason) == second
    assert (first, reason[:9]) == ("lines[0].net_price", "net_price")
