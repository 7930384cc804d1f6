"""A function of a row."""

import pytest

import batch_assets as ba
from batch_assets_tests.support.paths import fails, load, row_data
from batch_assets_tests.support.tables import archived, numbers, pipeline, written

ONE_BATCH = ba.Control(max_batch_size=10)


def test_warnings_and_several_messages(sqlite):
    numbers(sqlite, 5)

    def process(row):
        if row["id"] < 4:
            ba.warn("odd", field="name")
        if row["id"] == 3:
            raise ba.Reject("first", ba.Message("second", id="ZZ", number=7), field="id")
        if row["id"] == 4:
            int("four")
        return None if row["id"] == 2 else row

    assert load(sqlite, process=process, reject_on=ValueError, control=ONE_BATCH) == (2, 1, 2)
    assert archived(sqlite, "SOURCE_KEY, MSG_TYPE, substr(MESSAGE, 1, 10), FIELD, MSG_ID") == [
        ("1", "W", "odd", "name", None),
        ("2", "W", "odd", "name", None),
        ("3", "E", "first", "id", None),
        ("3", "E", "second", None, "ZZ"),
        ("3", "W", "odd", "name", None),
        ("4", "E", "ValueError", None, "BA_EXCEPTION"),
    ]


def test_a_function_may_change_its_row_or_reuse_one(postgres):
    postgres.execute(
        "create table src (id integer primary key, tags text[]); create table dst (like src, check (id <> 20))",
        "insert into src select n, '{a}' from generate_series(1, 3) n",
    )
    reused = {}

    def process(row):
        row["id"] *= 10
        row["tags"].append("b")
        reused.update(row)
        return reused

    load(postgres, process=process, control=ONE_BATCH)
    assert postgres.rows("select * from dst order by id") == [(10, ["a", "b"]), (30, ["a", "b"])]
    assert row_data(postgres) == {"2": {"id": 2, "tags": ["a"]}}


def test_what_no_database_takes_costs_one_row(db):
    numbers(db, 5)
    odd = {1: {"name": "\ud800"}, 2: {"name": object()}, 3: {"id": 10**30}, 4: {"id": float("nan")}, 5: {}}
    assert load(db, process=lambda row: row | odd[row["id"]], chunk_size=1, control=ONE_BATCH) == (1, 0, 4)
    assert written(db) == [5]


def test_anything_but_a_row_fails_the_batch(sqlite):
    numbers(sqlite, 1)
    fails(sqlite, "returned a list for the row with key 1", process=lambda row: [row])
    fails(sqlite, "KeyError at the row with key 1", "raises", process=lambda row: row["nmae"])


def test_a_processor_is_opened_and_closed_for_each_batch(sqlite):
    numbers(sqlite, 4)
    calls = []

    class Traced(ba.Processor):
        def open(self):
            calls.append(f"open {self.batch.id}")

        def process(self, row):
            return row | {"id": 1 // (4 - row["id"])}

        def close(self):
            calls.append(f"close {self.batch.id}")

    fails(sqlite, "ZeroDivisionError", process=Traced, control=ba.Control(parallel=1, max_batch_size=2))
    assert calls == ["open 1", "close 1", "open 2", "close 2"]


def assign(row):
    row["city"] = "Gent"
    return row


@pytest.mark.parametrize(
    ("process", "sent"),
    [
        (assign, {"City": "Gent", "Post Code": "9000"}),
        (lambda row: {**row, "CITY": "Gent"}, {"City": "Gent", "Post Code": "9000"}),
        (lambda row: {**row, "post_code": "B-9000"}, {"City": "Ghent", "post_code": "B-9000"}),
        (lambda row: {"city": row["city"]}, {"city": "Ghent"}),
    ],
)
def test_a_column_in_another_spelling_is_the_same_column(sqlite, tmp_path, process, sent):
    (tmp_path / "a.csv").write_text("City,Post Code\nGhent,9000\n")
    received = []
    ba.run(pipeline(source=ba.Files(tmp_path / "a.csv"), process=process, target=ba.Call(received.append)), sqlite.url)
    assert received == [sent]
