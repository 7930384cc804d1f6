"""What ba.Frame and ba.Sql may return."""

import polars as pl
import pytest

import batch_assets as ba
from batch_assets_tests.support.paths import UNCHANGED, fails, load, reasons, refused
from batch_assets_tests.support.tables import numbers, written

ONE_BATCH = ba.Control(max_batch_size=10)
TWICE = "key 1 twice"


def test_sql_that_cannot_be_traced_fails_the_batch(db):
    numbers(db, 3)
    for number, (query, words) in enumerate(
        {
            "select name from {chunk}": r"Keep the column _row, or the unchanged key \(id\)",
            "select id + 1 as id from {chunk}": "1 row that cannot be traced",
            "select id, _row + 2 as _row from {chunk}": "2 rows that cannot be traced",
            "select id, nullif(_row, 1) as _row from {chunk}": "1 row that cannot be traced",
            "select id, _row / 2.0 as _row from {chunk}": "cannot be traced",
            "select c.* from {chunk} c join src s on s.id <= 2 where c.id = 1": TWICE,
            "select id from {chunk} union all select 1": TWICE,
            "select *, id > 1 as _reject from {chunk}": "_reject must hold the reason as text",
            "select nothing_such from {chunk}": "nothing_such",
        }.items()
    ):
        fails(db, words, f"p{number}", process=ba.Sql(query), control=ONE_BATCH)
    assert written(db) == []


def test_a_frame_that_cannot_be_traced_fails_the_batch(sqlite):
    numbers(sqlite, 3)
    for number, (function, words) in enumerate(
        [
            (lambda f: f.select("name"), "Keep the column _row, or the unchanged key"),
            (lambda f: f.select(pl.col("id") + 1), "1 row that cannot be traced"),
            (lambda f: f.select(pl.col("id").cast(pl.String)), "3 rows that cannot be traced"),
            (lambda f: f.with_columns(pl.col("_row").shift()), "1 row that cannot be traced"),
            (lambda f: pl.concat([f, f.head(1)]), TWICE),
            (lambda f: pl.concat([f, f.head(1)]).drop("_row"), TWICE),
            (lambda f: f.with_columns(_reject=pl.col("id") > 1), "_reject must hold the reason as text"),
            (lambda f: None, "must return a DataFrame"),
            (lambda f: f["nothing_such"], "in the function of ba.Frame"),
        ]
    ):
        fails(sqlite, words, f"p{number}", process=ba.Frame(function), control=ONE_BATCH)
    assert written(sqlite) == []


def test_row_lets_the_key_change(db):
    numbers(db, 3)
    db.execute("create table names (id integer, name varchar(9))", "insert into names values (1, 'one'), (2, 'two')")
    query = """with named as (select c._row, c.id + 10 as id, n.name from {chunk} c left join names n on n.id = c.id)
        select *, case when name is null then {load} end as _reject from named;"""
    assert load(db, process=ba.Sql(query), control=ONE_BATCH) == (2, 0, 1)
    assert reasons(db) == {"3": "default"}
    lazy = ba.Frame(lambda frame: frame.lazy().with_columns(pl.col("id") + 20, _reject=None))
    assert load(db, "lazy", process=lazy) == (3, 0, 0)
    assert written(db) == [11, 12, 21, 22, 23]


def test_nothing_may_come_back(db):
    numbers(db, 3)
    assert load(db, "sql", process=ba.Sql("select *, null as _reject from {chunk} where id < 0")) == (0, 3, 0)
    assert load(db, "frame", process=ba.Frame(lambda frame: pl.DataFrame())) == (0, 3, 0)


def test_a_source_with_a_row_column_of_its_own(sqlite):
    numbers(sqlite, 1)
    sqlite.execute("alter table src add _row integer")
    for path in ("frame", "sql"):
        fails(sqlite, "source has a column _row", path, process=UNCHANGED[path])


def test_declarations_that_cannot_work(sqlite):
    numbers(sqlite, 1)
    with pytest.raises(ba.ConfigurationError, match="selects from {chunk}"):
        ba.Sql("select * from src")
    with pytest.raises(ba.ConfigurationError, match="function of a DataFrame"):
        ba.Frame("select")
    refused(sqlite, "second statement", process=ba.Sql("select * from {chunk}; select 1"))
    refused(sqlite, "`process` takes", process="select * from {chunk}")
