from dataclasses import replace

import polars as pl
import pytest

import batch_assets as ba
from batch_assets.engine import overlay
from batch_assets.errors import ConfigurationError
from batch_assets_tests.reports.helpers import cell, checks, command, editing, load, replay, report, type_in, values
from batch_assets_tests.support.tables import failing_once_at, pipeline

PROCESSORS = {
    "copy": None,
    "rows": lambda row: row,
    "frame": ba.Frame(lambda frame: frame.with_columns(pl.col("amount") + 0)),
    "sql": ba.Sql("select * from {chunk}"),
}


def rehearsed(db, tmp_path, **options):
    """Of eight rows, 2, 3 and 6 had a negative amount. The first two were corrected, and the target is emptied."""
    db.execute(
        "create table src (id integer primary key, name varchar(20), amount integer)",
        "create table dst (id integer primary key, name varchar(20), amount integer check (amount > 0))",
    )
    db.insert("src", [(id, f"name {id}", -id if id in (2, 3, 6) else id) for id in range(1, 9)])
    p = pipeline(totals="amount", chunk_size=3, **options)
    load(p, db, load="mock-1")
    correct(p, db, tmp_path, "mock-1", {"2": {"amount": 20, "name": "two"}, "3": {"amount": 30}})
    db.execute("delete from dst")
    return p


def correct(p, db, tmp_path, key, changes):
    return replay(p, db, type_in(report(p, db, tmp_path / "r.xlsx", key), changes), key)


def loaded(db):
    return db.rows("select * from dst where id in (2, 3, 6) order by id")


def check_carried(db, tmp_path, process):
    p = rehearsed(db, tmp_path, process=process)
    db.execute("update src set amount = 33 where id = 3")
    summary = load(p, db, load="mock-2", corrections_from="mock-1")
    assert loaded(db) == [(2, "two", 20), (3, "name 3", 33)]
    assert summary.as_json()["corrections"] == {"applied": 2, "outdated": 1, "unused": 0}
    assert (summary.rows.written, summary.rows.rejected) == (7, 1)
    assert ba.verify(p, db.url, load="mock-2").verified
    reported = command(db, "report", "p", "--load", "mock-2", pipelines=[p])
    assert (reported.data["verdict"], reported.data["totals"]["amount"]["corrected"]) == ("VERIFIED", "22")
    assert "2 applied, 1 no longer applied" in reported.stderr


@pytest.mark.parametrize("process", PROCESSORS.values(), ids=PROCESSORS)
def test_corrections_apply_unless_the_source_has_changed(sqlite, tmp_path, process):
    check_carried(sqlite, tmp_path, process)


@pytest.mark.services
@pytest.mark.parametrize("process", PROCESSORS.values(), ids=PROCESSORS)
def test_on_each_server(served, tmp_path, process):
    check_carried(served, tmp_path, process)


@pytest.mark.services
@pytest.mark.parametrize("process", [None, PROCESSORS["sql"]], ids=["copy", "sql"])
def test_rows_around_a_corrected_one_keep_their_write_path(postgres, tmp_path, monkeypatch, process):
    monkeypatch.setattr(overlay, "FEWEST_PASSED", 2)
    p = replace(rehearsed(postgres, tmp_path, process=process), chunk_size=50, plan=[{}])
    postgres.execute("insert into src values (-1, 'a', 1), (0, 'b', 1)", "update src set amount = 6 where id = 6")
    load(p, postgres, load="mock-2", corrections_from="mock-1")
    assert postgres.column("select amount from dst order by id") == [1, 1, 1, 20, 30, 4, 5, 6, 7, 8]
    paths = command(postgres, "status", "p", "--load", "mock-2").data["write_paths"]
    assert sorted(paths.values()) == ([10] if process else [2, 8])
    assert ba.verify(p, postgres.url, load="mock-2").verified


@pytest.mark.services
def test_a_backfill_with_a_composite_key_is_cut_around_them(db, tmp_path, monkeypatch):
    monkeypatch.setattr(overlay, "FEWEST_PASSED", 2)
    db.execute("create table src (day date, code varchar(9), a int, b int check (b > 0), primary key (day, code))")
    wrong = [(2, "é"), (6, "a")]
    db.insert("src", [(f"2024-01-0{n}", c, -1 if (n, c) in wrong else n, None) for n in range(1, 9) for c in "aZé"])
    p = pipeline(
        process=lambda row: {"day": row["day"], "code": row["code"], "b": row["a"]},
        target=ba.Table("src", mode="update"),
        control=ba.Control(parallel=1, max_loops=1),
    )
    load(p, db, load="m1")
    correct(p, db, tmp_path, "m1", {f'["2024-01-0{n}", "{code}"]': {"a": n} for n, code in wrong})
    db.execute("update src set b = null")
    assert load(p, db, load="m2", corrections_from="m1").rows.written == 24
    assert db.column("select b from src order by day") == [n for n in range(1, 9) for _ in range(3)]
    assert db.value("select max(chunks) from ba_batches") == 5


def test_a_corrected_row_in_doubt_is_settled_with_its_corrections(sqlite, tmp_path):
    sent = []

    def send(row):
        sent.append((row["id"], row["amount"]))
        if row["id"] in (2, 3) and sent.count(sent[-1]) == 1:
            raise TimeoutError

    p = replace(rehearsed(sqlite, tmp_path), target=ba.Call(send))
    assert load(p, sqlite, load="m2", corrections_from="mock-1").rows.in_doubt == 2
    for key, fate in [("2", "--arrived"), ("3", "--resend")]:
        command(sqlite, "settle", "p", key, fate, "--load=m2", pipelines=[p])
    assert (load(p, sqlite, load="m2").status, sent[-1]) == ("COMPLETED", (3, 30))
    reported = command(sqlite, "report", "p", "--load=m2", pipelines=[p]).data
    assert (reported["reconciles"], reported["totals"]["amount"]["corrected"]) == (True, "55")


def test_they_carry_on_and_outlive_a_purge_of_their_load(sqlite, tmp_path):
    p = rehearsed(sqlite, tmp_path)
    failing = replace(p, process=failing_once_at(1))
    assert load(failing, sqlite, load="mock-2", corrections_from="mock-1").status == "FAILED"
    command(sqlite, "purge", "p", "--load", "mock-1", "--older-than", "0s")
    with pytest.raises(
        ConfigurationError, match="planned with the corrections of mock-1, so it cannot take those of x"
    ):
        load(p, sqlite, load="mock-2", corrections_from="x")
    assert load(p, sqlite, load="mock-2").corrections.applied == 3
    correct(p, sqlite, tmp_path, "mock-2", {"6": {"amount": 60}})
    with pytest.raises(ConfigurationError, match=r"mock-1 of p was purged.*corrections are gone"):
        load(p, sqlite, load="mock-3", corrections_from="mock-1")

    sqlite.execute("delete from dst", "delete from src where id = 3")
    summary = load(p, sqlite, load="mock-3", corrections_from="mock-2")
    assert loaded(sqlite) == [(2, "two", 20), (6, "name 6", 60)]
    assert vars(summary.corrections) == {"applied": 3, "outdated": 0, "unused": 1}
    sqlite.execute("delete from dst")
    assert load(p, sqlite, load="mock-3", corrections_from="mock-3", again=True).corrections.applied == 3

    command(sqlite, "purge", "p", "--older-than", "0s")
    with sqlite.connect() as connection:
        assert "two" not in "".join(line for line in connection.iterdump() if '"dst"' not in line)


def test_a_row_that_is_rejected_again_keeps_its_corrections_until_the_source_changes(sqlite, tmp_path):
    p = rehearsed(sqlite, tmp_path)
    sqlite.execute("insert into dst values (2, 'in the way', 1), (3, 'in the way', 1)")
    assert load(p, sqlite, load="mock-2", corrections_from="mock-1").rows.rejected == 3
    out = report(p, sqlite, tmp_path / "r.xlsx", "mock-2")
    with editing(out) as sheet:
        assert (cell(sheet, "2", "name").value, cell(sheet, "2", "name").fill.fgColor.rgb) == ("two", "FFFFEB9C")
    assert ("Applied", 3, None) in values(out, "Summary")

    sqlite.execute("delete from dst where id in (2, 3)", "update src set amount = 33 where id = 3")
    assert replay(p, sqlite, key="mock-2").corrections.outdated == 1
    assert loaded(sqlite) == [(2, "two", 20), (3, "name 3", 33)]
    assert checks(p, sqlite, "mock-2")["total of amount"]
    assert ba.verify(p, sqlite.url, load="mock-2").verified


def test_corrections_of_an_earlier_release_carry_over(sqlite, tmp_path):
    p = rehearsed(sqlite, tmp_path)
    sqlite.execute("update ba_corrections set replaced = null", "update src set amount = 33 where id = 3")
    load(p, sqlite, load="mock-2", corrections_from="mock-1")
    assert loaded(sqlite) == [(2, "two", 20), (3, "name 3", 33)]


def test_a_sample_has_the_corrections(sqlite, tmp_path):
    p = rehearsed(sqlite, tmp_path)
    planned = command(sqlite, "plan", "p", "--load=m2", "--corrections-from=mock-1", "--sample=2", pipelines=[p]).data
    assert planned["sample"][1]["result"] == {"id": 2, "name": "two", "amount": 20}
    assert "p takes over 3 corrections from mock-1." in planned["notes"]
    assert sqlite.value("select count(*) from ba_carried") == 0


def test_what_cannot_be_carried_over_is_refused(sqlite, tmp_path):
    p = rehearsed(sqlite, tmp_path)
    (tmp_path / "a.csv").write_text("id,name,amount\n1,a,1\n")
    for changed, earlier, words in [
        (p, "mock-0", "no load mock-0 to take corrections from. Its loads are: mock-1."),
        (p, "mock-2", "no load mock-2"),
        (replace(p, source=ba.Files(str(tmp_path / "a.csv"))), "mock-1", "go by their positions.*key="),
        (replace(p, source=ba.Table("src", key="name")), "mock-1", "knew its rows by id, and now they go by name"),
        (replace(p, redact="name"), "mock-1", "values of name, which is redacted"),
    ]:
        with pytest.raises(ConfigurationError, match=words):
            load(changed, sqlite, load="mock-2", corrections_from=earlier)
    assert sqlite.column("select load_key from ba_loads") == ["mock-1"]
