from dataclasses import replace

import pytest

import batch_assets as ba
from batch_assets_tests.reports.helpers import command, load
from batch_assets_tests.support.db import Db
from batch_assets_tests.support.tables import failing_once_at, numbers, pipeline

TABLES = {
    "sqlite": "select name from sqlite_master where type = 'table'",
    "postgresql": "select tablename from pg_tables where schemaname = 'public'",
    "mariadb": "show tables",
}
QUERY = "select _row, id, upper(name) as name, case when id = 3 then 'three' end as _reject from {chunk} where id <> 2"


def plan(db, p, *arguments):
    return command(db, "plan", p.name, *arguments, pipelines=[p])


def shout(row):
    if row["id"] == 3:
        raise ba.Reject("three")
    return None if row["id"] == 2 else {"id": row["id"], "name": row["name"].upper()}


@pytest.mark.parametrize(("keyed", "process"), [(True, shout), (True, ba.Sql(QUERY)), (False, ba.Sql(QUERY))])
def test_a_dry_run_writes_nothing_and_foretells_the_run(db, keyed, process):
    numbers(db, 11, stamped=True, keyed=keyed)
    p = pipeline(process=process, control=ba.Control(parallel=3, max_batch_size=3, where="id > 1"))
    result = plan(db, p, "--sample", 4)
    data = result.data
    assert (result.exit_code, data["batch_size"], data["skew"], data["in_scope"]) == (0, 3, 1.2, 10)
    assert [(each["fate"], each["result"]) for each in data["sample"]] == [
        ("filtered", None),
        ("rejected", None),
        ("written", {"id": 4, "name": "NAME 4"}),
        ("written", {"id": 5, "name": "NAME 5"}),
    ]
    assert "stamps nothing" in result.stderr
    assert sorted(db.column(TABLES[db.kind])) == ["dst", "src"]
    assert db.value("select count(batchid) from src") == db.value("select count(*) from dst") == 0

    real = load(p, db)
    assert (data["iterations"], data["batches"]["total"]) == (real.iterations, real.batches.total) == (2, 4)


def test_it_creates_no_database_and_calls_no_target(tmp_path):
    (tmp_path / "a.csv").write_text("id,name\n1,a\n2,b,c\n")
    calls, db = [], Db(f"sqlite:///{tmp_path / 'new.db'}")
    p = pipeline(source=ba.Files(str(tmp_path / "a.csv")), target=ba.Call(calls.append))
    result = plan(db, p, "--sample", 5)
    assert (result.exit_code, [each["fate"] for each in result.data["sample"]]) == (0, ["written", "rejected"])
    assert plan(db, pipeline()).exit_code == 2
    assert (calls, [path.name for path in tmp_path.iterdir()]) == ([], ["a.csv"])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"control": ba.Control(where="nope = 1")}, "nope"),
        ({"target": ba.Table("gone")}, "gone does not exist"),
        ({"process": lambda row: row | {"extra": 1}}, "column extra"),
        ({"process": lambda row: 1 / 0}, "ZeroDivisionError at the row with key 1"),
    ],
)
def test_it_names_what_a_run_would_refuse(sqlite, options, words):
    numbers(sqlite, 3)
    result = plan(sqlite, pipeline(**options), "--sample", 1)
    assert result.exit_code == 2
    assert words in result.data["error"]


def test_it_names_all_refusals_at_once(sqlite):
    numbers(sqlite, 3, stamped=True)
    sqlite.execute("update src set batchid = 7")
    first, second = plan(sqlite, pipeline(after="before")).data["refusals"]
    assert "comes after before" in first
    assert "stamp=True" in second


def test_it_knows_the_loads_that_are_there(sqlite):
    numbers(sqlite, 6, stamped=True)
    p = pipeline(process=failing_once_at(6), control=ba.Control(parallel=1, max_batch_size=2))
    load(p, sqlite)
    resumed = plan(sqlite, replace(p, control=ba.Control(parallel=1, max_batch_size=1))).data
    assert (resumed["status"], resumed["batches"]["total"], resumed["iterations"]) == ("FAILED", 3, 1)
    assert "holds the stamps" in plan(sqlite, p, "--load", "other").data["error"]
    assert "--force" in plan(sqlite, p, "--again").data["error"]
    assert plan(sqlite, p, "--again", "--force").exit_code == 0
    load(p, sqlite)
    assert "a run does nothing" in plan(sqlite, p).stderr
