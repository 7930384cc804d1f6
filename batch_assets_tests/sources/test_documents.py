"""Tables with children as a source."""

from decimal import Decimal

import polars as pl
import pytest

import batch_assets as ba
from batch_assets_tests.sources.documents import chunks, ids, loaded, orders, planned, receiving, rejected, shop
from batch_assets_tests.support.paths import replay
from batch_assets_tests.support.tables import failing_once_at

EXPECTED = [
    {
        "id": 1,
        "name": "a",
        "items": [
            {"id": 11, "order_id": 1, "amount": 1.5, "note": "y", "schedules": []},
            {
                "id": 12,
                "order_id": 1,
                "amount": 2.5,
                "note": "x",
                "schedules": [{"id": 1, "item_id": 12, "quantity": 10}, {"id": 2, "item_id": 12, "quantity": 20}],
            },
        ],
    },
    {"id": 2, "name": "b", "items": []},
    {
        "id": 3,
        "name": "c",
        "items": [
            {
                "id": 5,
                "order_id": 3,
                "amount": 4.25,
                "note": None,
                "schedules": [{"id": 3, "item_id": 5, "quantity": 30}],
            }
        ],
    },
]


def test_documents_are_read_whole_and_their_orphans_are_told(db, caplog):
    shop(db)
    collected = []
    assert loaded(db, orders(), chunk_size=2, collector=lambda chunk: collected.extend(chunk.written)) == EXPECTED
    assert collected == EXPECTED
    assert "items: 2 rows had no parent" in caplog.text
    assert "items.schedules: 2 rows had no parent" in caplog.text
    assert "schedules unless an index covers (item_id)" in caplog.text
    assert "covers (order_id)" not in caplog.text


def test_counts_sums_and_orphans(db):
    shop(db)
    names = ["id", "items.amount", "items.schedules.quantity"]
    with planned(db, orders(), where="id < 3", totals=names) as (source, plan, layout):
        expected = {"id": 3, "items.amount": 4, "items.schedules.quantity": 30, "items[]": 2, "items.schedules[]": 2}
        assert {name: Decimal(total) for name, total in plan.totals.items()} == expected
        assert source.recount(layout, "default", list(plan.totals)).totals == plan.totals
        assert plan.orphans == {"items": 2, "items.schedules": 2}
        assert [row["id"] for row in source.orphans(layout, "items")] == [90, 91]
        assert [row["id"] for row in source.orphans(layout, "items.schedules")] == [7, 8]
        assert list(source.keys_out_of_scope(layout, "default")) == [["3"]]
        [chunk] = chunks(source, plan, layout)
        assert chunk.table_rows is None
        assert {name: chunk.values(name, 2) for name in expected} == {
            "id": [1, 2],
            "items.amount": [[1.5, 2.5], []],
            "items.schedules.quantity": [[10, 20], []],
            "items[]": [2, 0],
            "items.schedules[]": [2, 0],
        }


def test_a_changed_item_does_not_change_row_data_and_a_replay_reads_the_children_anew(db):
    shop(db)

    def process(row):
        for item in row["items"]:
            item["schedules"].clear()
            if item.pop("note") == "x":
                raise ba.Reject("no")
        return row

    pipeline, received = receiving(orders(), process=process)
    ba.run(pipeline, db.url)
    assert [(item["note"], len(item["schedules"])) for item in rejected(db)["1"][2]["items"]] == [("y", 0), ("x", 2)]
    db.execute("update items set note = 'z' where id = 12", "insert into items values (13, 1, 1, 'new')")
    replay(db, pipeline)
    assert ids(received) == {2: [], 3: [5], 1: [11, 12, 13]}


def test_a_retry_gets_the_items_as_they_were_read(sqlite):
    shop(sqlite)
    fail = failing_once_at(1)

    def process(row):
        row["items"].append({"id": 0})
        return fail(row)

    received = loaded(sqlite, orders(), process=process, retry=ba.Retry(RuntimeError, delay=0))
    assert ids(received)[1] == [11, 12, 0]


def test_a_frame_has_lists_of_structs_of_the_same_type_in_every_chunk_and_replay(db):
    shop(db)
    seen = []

    def process(frame):
        seen.append(frame.schema)
        return frame.with_columns(_reject=pl.when((pl.col("id") == 1) & (len(seen) == 1)).then(pl.lit("no")))

    pipeline, received = receiving(orders(), process=ba.Frame(process), chunk_size=1)
    ba.run(pipeline, db.url)
    replay(db, pipeline)
    assert sorted(received, key=lambda row: row["id"]) == EXPECTED
    assert seen == [seen[0]] * 4
    assert seen[1]["items"].inner.to_schema()["amount"] == pl.Decimal(9, 2)


def test_the_database_pairs_children_by_its_own_rules(db):
    text = {"sqlite": "text collate nocase", "postgresql": "char(5)", "mariadb": "varchar(5)"}[db.kind]
    code = "a  " if db.kind == "postgresql" else "A"
    db.execute(
        f"create table heads (id integer primary key, code {text}, year integer, other integer)",
        f"create table parts (code {text.replace('(5', '(9')}, year numeric(9,2), id integer, other integer)",
    )
    if db.kind == "mariadb":
        db.execute(
            *(f"alter table {each} modify code {text} collate utf8mb4_general_ci" for each in ("heads", "parts"))
        )
    db.insert("heads", [(1, "a", 2020, 0), (2, "a", 2021, 0), (3, None, 2020, 0), (4, None, 2020, 0)])
    db.insert("parts", [(code, 2020, 10, 0), (code, 2021, 3, 0), (code, 2020, 9, 0), (None, 2020, 4, 0)])
    parts = ba.Table("parts", on=["code", "YEAR"], select="id")
    received = loaded(db, ba.Table("heads", select="id", children={"parts": parts}))
    assert ids(received, "parts") == {1: [9, 10], 2: [3], 3: [], 4: []}
    assert "other" not in {*received[0], *received[0]["parts"][0]}


def test_a_query_as_parent_and_a_key_for_the_order(db):
    shop(db)
    items = ba.Table("items", on={"order_id": "id"}, key="note")
    source = ba.Query("select id from orders where id <> 2 and {load} = 'default'", key="id", children={"items": items})
    assert ids(loaded(db, source)) == {1: [12, 11], 3: [5]}


def test_stamps_and_a_table_that_is_its_own_child(db):
    db.execute("create table staff (id integer primary key, boss integer, batchid integer)")
    db.insert("staff (id, boss)", [(1, None), (2, 1), (3, 1), (4, None), (5, 4)])
    source = ba.Table("staff", children={"team": ba.Table("staff", on={"boss": "id"})})
    control = ba.Control(where="boss is null", max_batch_size=1)
    assert ids(loaded(db, source, control=control), "team") == {1: [2, 3], 4: [5]}


def test_chunks_shrink_and_a_document_past_the_limit_costs_no_other(db):
    shop(db)
    db.insert("orders", [(id, "") for id in (4, 5, 6)])
    sizes = {2: 9, 4: 5, 5: 5}
    big = [(id * 1000 + n, id, 1, "x" * 2**15) for id, mib in sizes.items() for n in range(32 * mib)]
    db.insert("items", big)
    with planned(db, orders(), totals=["items.amount"]) as (source, plan, layout):
        first, *others = chunks(source, plan, layout)
        assert [len(first), sum(map(len, others))] == [4, 2]
        assert first.values("items[]", 4) == [2, 288, 1, 160]
        assert first.values("items.amount", 2)[1] == 288
    pipeline, received = receiving(orders())
    ba.run(pipeline, db.url)
    assert {id: len(items) for id, items in ids(received).items()} == {1: 2, 3: 1, 4: 160, 5: 160, 6: 0}
    _, text, row = rejected(db)["2"]
    assert "more than 8 MiB" in text
    assert row == {"id": 2, "name": "b", "items[]": 288, "items.schedules[]": 0}
    replay(db, pipeline)
    assert 2 not in ids(received)
    db.execute("delete from items where id between 2002 and 2999")
    replay(db, pipeline)
    assert ids(received)[2] == [2000, 2001]


def test_text_that_is_not_utf8_rejects_its_document(sqlite):
    shop(sqlite)
    sqlite.execute("update items set note = cast(x'e4' as text) where id = 12")
    assert list(ids(loaded(sqlite, orders()))) == [2, 3]
    assert rejected(sqlite)["1"][0] == "items[1].note"


def with_items(**options):
    return ba.Table("orders", children={"items": ba.Table("items", **{"on": {"order_id": "id"}} | options)})


@pytest.mark.parametrize(
    ("source", "options", "words"),
    [
        (with_items(on={"order": "id"}), {}, "names order, but they have only id, order_id"),
        (with_items(on="order_id"), {}, "but their parent has only id, name"),
        (with_items(on={"note": "name"}), {}, "a repeats in its \\(name\\)"),
        (with_items(key="amount"), {}, "does not put them in one order"),
        (with_items(url="sqlite:///elsewhere.db"), {}, "in the same database"),
        (with_items(new_key="id"), {}, "new_key=, which is for a target"),
        (ba.Table("orders", new_key="id"), {}, "new_key=, which is for a target"),
        (ba.Table("orders", on="id"), {}, "on=, which is for children"),
        (ba.Table("orders", children={"Name": ba.Table("items", on="id")}), {}, "name of a column of their parent"),
        (with_items(), {"totals": "items.price"}, "items have only id, order_id"),
        (with_items(), {"process": ba.Sql("select * from {chunk}")}, "ba.Sql works on flat rows"),
    ],
)
def test_what_cannot_work_is_refused(sqlite, source, options, words):
    shop(sqlite)
    sqlite.execute("insert into orders values (4, 'a')", "update items set amount = 1")
    with pytest.raises(ba.ConfigurationError, match=words):
        loaded(sqlite, source, **options)


def test_a_child_of_two_parents_is_refused(sqlite):
    sqlite.execute("create table heads (code text primary key)", "create table parts (code text collate nocase)")
    sqlite.execute("insert into heads values ('a'), ('A')", "insert into parts values ('a')")
    with pytest.raises(ba.ConfigurationError, match="pair with several parents"):
        loaded(sqlite, ba.Table("heads", children={"parts": ba.Table("parts", on="code")}))


def test_columns_that_the_database_cannot_compare_are_refused(postgres):
    shop(postgres)
    with pytest.raises(ba.ConfigurationError, match=r"cannot be paired.*text = integer.*a view"):
        loaded(postgres, with_items(on={"note": "id"}))


def test_a_resume_refuses_other_children(sqlite):
    shop(sqlite)
    sqlite.execute("create table copy as select * from items")
    with pytest.raises(ba.LoadFailed):
        loaded(sqlite, with_items(), process=failing_once_at(3), chunk_size=1)
    elsewhere = ba.Table("orders", children={"items": ba.Table("copy", on={"order_id": "id"})})
    for other in (with_items(on="id"), orders(), ba.Table("orders"), elsewhere):
        with pytest.raises(ba.ConfigurationError, match="planned for another source"):
            loaded(sqlite, other)
    sqlite.execute("alter table items drop column note")
    with pytest.raises(ba.ConfigurationError, match="had note when the load was planned"):
        loaded(sqlite, with_items())
    pipeline, received = receiving(elsewhere)
    ba.run(pipeline, sqlite.url, moved=True)
    assert ids(received) == {3: [5]}


@pytest.mark.parametrize(
    "target",
    [
        ba.Table("orders", mode="update"),
        ba.Table("items"),
        ba.Table("other", children={"items": ba.Table("items", on={"order_id": "id"})}),
    ],
)
def test_documents_are_not_written_to_a_table_that_they_come_from(sqlite, target):
    shop(sqlite)
    sqlite.execute("create table other (id integer primary key, name text)")
    with pytest.raises(ba.ConfigurationError, match="both source and target, which no table of a load with children"):
        ba.run(ba.Pipeline("p", source=with_items(), target=target, process=lambda row: row), sqlite.url)


def test_a_frame_changes_no_value_of_a_child_and_names_the_one_that_it_cannot_hold(postgres):
    postgres.execute(
        "create table orders (id integer primary key)",
        "create table items (id serial primary key, order_id integer, day date, ratio real, at timestamptz, u uuid)",
        "create table heads (like orders including all)",
        "create table copies (like items)",
        "insert into orders values (1), (2)",
        "insert into items (order_id, day, ratio, at, u) values (1, '20000-01-01', 0.1, now(), gen_random_uuid()), "
        "(1, '0044-03-15 BC', null, null, null), (2, null, 1, null, null), (2, 'infinity', 1, null, null)",
    )
    target = ba.Table("heads", children={"items": ba.Table("copies", on={"order_id": "id"})})
    pipeline = ba.Pipeline(
        "p", source=with_items(), process=ba.Frame(lambda frame: frame), target=target, max_rejects=1
    )
    ba.run(pipeline, postgres.url)
    query = "select t::text from {} t where order_id = 1 order by id"
    assert postgres.column(query.format("copies")) == postgres.column(query.format("items"))
    assert rejected(postgres)["2"][0] == "items[1].day"


def test_a_document_is_as_it_was_at_one_moment(served):
    shop(served)

    with planned(served, with_items()) as (source, plan, layout):
        queries = source.flat.database.queries
        fetch = queries.fetch

        def deleting_first(query, *columns):
            if "JOIN" in str(query):
                served.execute("delete from items")
            return fetch(query, *columns)

        queries.fetch = deleting_first
        assert [ids(chunk.rows()) for chunk in chunks(source, plan, layout)] == [{1: [11, 12], 2: [], 3: [5]}]
    assert served.value("select count(*) from items") == 0
