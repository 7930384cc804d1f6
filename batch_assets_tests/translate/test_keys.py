"""`ba.KeyOf`: references become the keys that the parents got."""

import json

import dagster as dg
import polars as pl
import pytest

import batch_assets as ba
from batch_assets.orchestration import BatchControlResource, build_definitions
from batch_assets_tests.reports.helpers import checks, command, load, replay

SERIAL = {"sqlite": "integer", "postgresql": "int generated always as identity", "mariadb": "int auto_increment"}
JOINED = "select o.id, c.name from orders o left join customers c on c.id = o.customer order by o.id"


def tables(db, keys, references, key="varchar(9)", reference="varchar(9)"):
    db.execute(
        f"create table old_customers (code {key} primary key, name varchar(20))",
        f"create table customers (id {SERIAL[db.kind]} primary key, name varchar(20))",
        f"create table old_orders (id int primary key, customer {reference})",
        "create table orders (id int primary key, customer int)",
        "insert into customers (name) values ('was there')",
    )
    db.insert("old_customers", [(each, f"of {each}") for each in keys])
    db.insert("old_orders", enumerate(references, 1))


def customers(**keywords):
    parts = {"source": ba.Table("old_customers"), "target": ba.Table("customers", new_key="id")}
    return ba.Pipeline("customers", **parts | keywords)


def orders(**keywords):
    parts = {"source": ba.Table("old_orders"), "translate": {"customer": ba.KeyOf("customers")}}
    return ba.Pipeline("p", target=ba.Table("orders"), **parts | keywords)


def rejects(db):
    return dict(db.rows("select SOURCE_KEY, MESSAGE from DMS_ERRORMESSAGES_P_ARCH where REPLAYED_IN is null"))


def test_a_reject_says_what_became_of_the_parent_and_follows_its_replay(db):
    tables(db, ["ok", "bad", "dropped"], ["ok", "bad", "dropped", "none", None, "ok"])

    def choose(row):
        if row["code"] == "bad":
            raise ba.Reject("no")
        return None if row["code"] == "dropped" else row

    load(customers(process=choose), db)
    load(orders(), db)
    assert db.rows(JOINED) == [(1, "of ok"), (5, None), (6, "of ok")]
    assert rejects(db) == {
        "2": 'customer "bad" refers to a row of customers that was rejected. Replay that, and then this',
        "3": 'customer "dropped" refers to a row of customers that was filtered',
        "4": 'customer "none" refers to a row of customers that was never in its source',
    }
    replay(customers(), db)
    replay(orders(), db)
    assert db.rows(JOINED) == [(1, "of ok"), (2, "of bad"), (5, None), (6, "of ok")]
    assert ba.verify(orders(), db.url).verified


def test_documents_get_the_keys_of_their_items_products(db):
    db.execute(
        "create table old_products (code varchar(9) primary key, name varchar(9))",
        f"create table products (id {SERIAL[db.kind]} primary key, name varchar(9))",
        "create table old_orders (no int primary key, remark varchar(9))",
        "create table old_items (no int, line int, product varchar(9), primary key (no, line))",
        f"create table orders (id {SERIAL[db.kind]} primary key, remark varchar(9))",
        "create table items (order_id int, line int, product_id int, primary key (order_id, line))",
        "insert into old_products values ('t', 'tea'), ('c', 'coffee')",
        "insert into old_orders values (7, 'good'), (8, 'bad'), (9, 'empty')",
        "insert into old_items values (7, 1, 't'), (7, 2, 'c'), (8, 1, 't'), (8, 2, 'x')",
    )
    products = ba.Pipeline("products", source=ba.Table("old_products"), target=ba.Table("products", new_key="id"))
    p = ba.Pipeline(
        "p",
        source=ba.Table("old_orders", children={"items": ba.Table("old_items", on="no")}),
        process=ba.Frame(lambda rows: rows) if db.kind == "postgresql" else None,
        target=ba.Table("orders", new_key="id", children={"items": ba.Table("items", on={"order_id": "id"})}),
        translate={"items.product": ba.KeyOf(products, into="product_id")},
    )
    load(products, db)
    load(p, db)
    joined = "orders o left join items i on i.order_id = o.id left join products p on p.id = i.product_id"
    expected = [("empty", None), ("good", "tea"), ("good", "coffee")]
    assert db.rows(f"select o.remark, p.name from {joined} order by o.remark, i.line") == expected
    [(field, data)] = db.rows("select FIELD, ROW_DATA from DMS_ERRORMESSAGES_P_ARCH")
    assert (field, [each["product"] for each in json.loads(data)["items"]]) == ("items[1].product", ["t", "x"])
    assert ba.verify(p, db.url).verified


@pytest.mark.services
@pytest.mark.parametrize(
    ("key", "keys", "reference", "references", "found"),
    [
        ("int", [7], "text", ["7", "7.0", "7 ", "007", "7.000", "7.5"], ["7", "7", "7"]),
        ("int", [7], "numeric(5,2)", [7, 7.5], ["7"]),
        ("numeric(5,2)", [7, 7.5], "float8", [7, 7.5, 7.501], ["7", "7.5"]),
        ("text", ["7", "007", "08"], "int", [7, 8], ["7"]),
        ("text", ["7", "a", "a "], "text", ["a ", "a", "7.0", "A"], ["a ", "a"]),
        ("char(5)", ["ab"], "text", ["ab", "ab ", " ab"], ["ab", "ab"]),
        ("text", ["ab"], "char(5)", ["ab"], ["ab"]),
        ("uuid", ["a" * 32], "text", ["A" * 32, "no"], ["a" * 17]),
    ],
)
def test_a_key_is_found_in_any_spelling_that_means_it(postgres, key, keys, reference, references, found):
    tables(postgres, [], references, key, reference)
    postgres.insert("old_customers", [(each, f"of {each}"[:20]) for each in keys])
    load(customers(), postgres)
    load(orders(), postgres)
    assert postgres.rows(JOINED) == [(id, f"of {each}") for id, each in enumerate(found, 1)]


@pytest.mark.parametrize(
    "process", [None, ba.Frame(lambda rows: rows.with_columns(pl.col("no").cast(float, strict=False)))]
)
def test_a_composite_key_from_a_file_becomes_one_column(sqlite, tmp_path, process):
    tables(sqlite, [], [])
    sqlite.execute("create table parties (no int, company text, name text, primary key (company, no))")
    sqlite.insert("parties", [(7, "A", "A7"), (7, "B", "B7")])
    (tmp_path / "o.csv").write_text("id,company,no\n1,B,7\n2,A,7\n3,,\n4,A,\n")
    load(customers(source=ba.Table("parties")), sqlite)
    by = ba.KeyOf("customers", into="customer")
    load(orders(source=ba.Files(tmp_path / "o.csv"), process=process, translate={("company", "no"): by}), sqlite)
    assert sqlite.rows(JOINED) == [(1, "B7"), (2, "A7"), (3, None)]
    assert rejects(sqlite)["o.csv:5"].startswith('company, no "A", "" is NULL in part')


def test_a_composite_key_becomes_the_target_s(sqlite):
    sqlite.execute(
        *(f"create table {name} (a text, b int, primary key (a, b))" for name in ("old_customers", "customers")),
        *(f"create table {name} (id int primary key, x text, y int)" for name in ("old_orders", "orders")),
        "insert into old_customers values ('k', 1), ('k', 2)",
        "insert into old_orders values (1, 'k', 2)",
    )
    shifted = customers(target=ba.Table("customers"), keep_keys=True, process=lambda r: {"a": "K", "b": r["b"] * 10})
    load(shifted, sqlite)
    for translate, said in [
        ({"x": ba.KeyOf(shifted)}, "whose source has the key a, b. Name one column for each"),
        ({("x", "y"): ba.KeyOf(shifted, into="y")}, "gives 2 values for x, y, to be put into y"),
    ]:
        with pytest.raises(ba.ConfigurationError, match=said):
            load(orders(translate=translate), sqlite)
    load(orders(translate={("x", "y"): ba.KeyOf(shifted)}), sqlite)
    assert sqlite.rows("select * from orders") == [(1, "K", 20)]


def test_a_table_that_refers_to_itself_is_loaded_by_replays(sqlite):
    sqlite.execute(
        "create table old (no int primary key, name text, boss int)",
        "create table staff (id integer primary key, name text, boss int references staff)",
    )
    sqlite.insert("old", [(10, "clerk", 20), (20, "head", 30), (30, "chief", None), (40, "own", 40), (50, "lost", 9)])
    target = ba.Table("staff", new_key="id")
    p = ba.Pipeline("p", source=ba.Table("old"), target=target, translate={"boss": ba.KeyOf("p")})
    assert [load(p, sqlite).rows.written, replay(p, sqlite).rows.written, replay(p, sqlite).rows.written] == [1, 2, 3]
    pairs = sqlite.rows("select s.name, b.name from staff s left join staff b on b.id = s.boss order by 1")
    assert pairs == [("chief", None), ("clerk", "head"), ("head", "chief")]
    assert "refers to its own row" in rejects(sqlite)["40"]
    assert "never in its source" in rejects(sqlite)["50"]


def test_a_parent_that_cannot_give_keys_is_refused(sqlite, tmp_path):
    tables(sqlite, ["a"], ["a"])
    (tmp_path / "c.csv").write_text("code,name\na,A\n")
    with pytest.raises(ba.LoadHeld, match="p comes after customers, whose load default has not been started"):
        load(orders(), sqlite)
    for key, parent, said in [
        ("1", customers(target=ba.Table("customers")), "keeps none. Give that pipeline keep_keys=True, or .* new_key="),
        ("2", customers(source=ba.Files(tmp_path / "c.csv")), "go by their positions. Name .* with key="),
    ]:
        load(parent, sqlite, load=key)
        with pytest.raises(ba.ConfigurationError, match=said):
            load(orders(), sqlite, load=key)


def test_two_sets_of_keys_are_never_mixed(sqlite):
    tables(sqlite, ["a"], ["a", "a", "a"])
    load(customers(), sqlite)

    def replan(row):
        if row["id"] == 2:
            sqlite.execute("delete from customers", "insert into customers values (50, 'other')")
            ba.run(customers(), sqlite.url, again=True, force=True)
        return row

    said = "Load default of customers was planned again after p began to take its keys"
    assert said in load(orders(process=replan, chunk_size=1), sqlite).error
    with pytest.raises(ba.ConfigurationError, match=said):
        load(orders(), sqlite)
    assert sqlite.column("select id from orders") == [1]
    sqlite.execute("delete from orders")
    load(orders(), sqlite, again=True)
    assert sqlite.column("select customer from orders") == [51] * 3
    assert ba.verify(orders(), sqlite.url).verified

    ba.run(customers(), sqlite.url, again=True, force=True)
    assert checks(orders(), sqlite)["parent keys"] is False
    assert said in ba.verify(orders(), sqlite.url).reason


def test_a_delta_needs_one_of_its_parent_and_finds_the_keys_of_the_whole_chain(sqlite):
    tables(sqlite, ["a"], ["a"])
    child = orders(keep_keys=True)
    load(customers(), sqlite, load="mock-3")
    load(child, sqlite, load="mock-3")
    sqlite.execute("insert into old_customers values ('b', 'of b')", "insert into old_orders values (2, 'a'), (3, 'b')")
    delta = {"load": "delta-1", "since": "mock-3"}
    with pytest.raises(ba.LoadHeld, match="batch-assets run customers --load delta-1 --since mock-3"):
        load(child, sqlite, **delta)
    load(customers(), sqlite, **delta)
    assert load(child, sqlite, **delta).rows.written == 2
    assert sqlite.rows(JOINED) == [(1, "of a"), (2, "of a"), (3, "of b")]


def test_plan_is_of_use_before_the_parent_is_loaded(sqlite):
    tables(sqlite, ["a"], ["a", "b"])

    def planned():
        return command(sqlite, "plan", "p", "--sample", 2, pipelines=[customers(), orders()]).data

    before = planned()
    assert before["refusals"] == [
        "p comes after customers, whose load default has not been started. Complete that first."
    ]
    assert [(each["fate"], each["result"]["customer"]) for each in before["sample"]] == [("written", None)] * 2
    assert "since customers has given no keys yet" in before["sample"][0]["messages"][0]["text"]
    load(customers(), sqlite)
    assert [each["result"] for each in planned()["sample"]] == [{"id": 1, "customer": 2}, None]


def test_it_is_a_dependency_in_dagster():
    parent = customers()
    child = orders(translate={"customer": ba.KeyOf(parent), "follows": ba.KeyOf("p")})
    resources = dg.Definitions(resources={"batch_control": BatchControlResource(url="sqlite:///unused.db")})
    specs = dg.Definitions.merge(build_definitions([child, parent]), resources).resolve_all_asset_specs()
    [spec] = [spec for spec in specs if spec.key.path == ["p"]]
    assert {each.asset_key for each in spec.deps} == {dg.AssetKey("customers"), dg.AssetKey("old_orders")}
