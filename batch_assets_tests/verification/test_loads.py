"""Each kind of load can be verified, or says why not."""

from datetime import date
from decimal import Decimal
from functools import partial
from random import random

import openpyxl
import pytest
from dagster._core.errors import DagsterExecutionInterruptedError

import batch_assets as ba
from batch_assets_tests.engine.witnessed import die
from batch_assets_tests.support.forks import DIED
from batch_assets_tests.support.paths import UNCHANGED, replay
from batch_assets_tests.support.tables import failing_once_at, numbers, pipeline
from batch_assets_tests.verification.checks import findings, reason, report

KEYED = pytest.mark.parametrize("keyed", [True, False], ids=["indexed", "unindexed"])


def tables(db, count, keyed, **options):
    numbers(db, count, **options)
    if keyed:
        db.execute("create unique index one on dst (id)")


def loaded(db, key="default", **options):
    declared = pipeline(**options)
    ba.run(declared, db.url, load=key)
    return declared


def picky(row):
    if row["name"] in ("name 2", "name 4"):
        raise ba.Reject("no")
    return None if row["id"] == 5 else row


@KEYED
@pytest.mark.parametrize("others", [[], [(90, "another's")]])
def test_a_rejected_row_that_is_there_is_extra_but_anothers_is_not(db, keyed, others):
    tables(db, 6, keyed)
    db.insert("dst", others)
    declared = loaded(db, process=picky)
    assert findings(declared, db) == []
    db.insert("dst", [(2, "typed in"), (77, "stray")])
    assert findings(declared, db) == [("extra", "2", None), *([] if others else [("extra", "77", None)])]


def test_a_row_that_was_rejected_as_a_duplicate_is_not_extra(db):
    tables(db, 3, keyed=True)
    db.insert("dst", [(2, "name 2")])
    assert findings(loaded(db), db) == []


def test_equal_rows_of_an_earlier_load_are_doubled_only_under_a_key(sqlite):
    tables(sqlite, 2, keyed=False)
    loaded(sqlite, "monday")
    assert findings(loaded(sqlite, "tuesday"), sqlite, load="tuesday") == [
        ("doubled", "1", None),
        ("doubled", "2", None),
    ]

    declared = loaded(sqlite, "wednesday", process=lambda row: {"name": row["name"]})
    assert findings(declared, sqlite, load="wednesday") == []
    sqlite.insert("dst", [(None, "name 2")])
    assert ("doubled", "2", None) in findings(declared, sqlite, load="wednesday")


@KEYED
@pytest.mark.parametrize("path", UNCHANGED)
def test_after_a_replay_with_corrections(postgres, keyed, path):
    tables(postgres, 6, keyed)
    postgres.execute("alter table dst add check (name not in ('name 2', 'name 4'))")
    declared = loaded(postgres, process=UNCHANGED[path])
    replay(postgres, declared, {"2": {"name": "mended"}})
    assert findings(declared, postgres) == []
    postgres.execute("update dst set name = 'other' where id = 2")
    assert findings(declared, postgres) == [("changed", "2", "name")]


def test_a_table_with_no_key_whose_rows_now_come_in_another_order(postgres):
    numbers(postgres, 6, stamped=True, keyed=False)
    postgres.execute("alter table dst add check (id <> 2)")
    declared = loaded(postgres, control=ba.Control(parallel=1))
    postgres.execute("update src set name = name where id < 3")
    assert findings(declared, postgres) == []


@KEYED
def test_a_file_in_its_own_spelling(db, tmp_path, keyed):
    (tmp_path / "a.csv").write_text("ID;Amount;Day;Flag\n1;1.234,50;31.01.2024;yes\n2;;;no\n3;x;01.02.2024;no\n4;1\n")
    db.execute(f"create table dst (id integer {'primary key' * keyed}, amount decimal(9,2), day date, flag smallint)")
    source = ba.Files(tmp_path / "a.csv", decimal=",", date_format="%d.%m.%Y")
    declared = loaded(db, source=source, process=lambda row: {**row, "flag": row["flag"] == "yes"})
    replay(db, declared, {"a.csv:5": {"_unread": "", "day": "02.02.2024"}})
    assert (ba.verify(declared, db.url).compared, findings(declared, db)) == (3, [])
    db.execute("update dst set amount = 1.2345 where id = 1")
    assert ("changed", "a.csv:2", "amount") in findings(declared, db) or not keyed


@pytest.mark.parametrize("mode", ["upsert", "update"])
def test_several_rows_with_one_key(db, tmp_path, mode):
    (tmp_path / "a.csv").write_text("id,name\n1,first\n2,b\n1,last\n")
    tables(db, 0, keyed=True)
    db.insert("dst", [(1, "old"), (2, "old"), (3, "old")] * (mode == "update"))
    declared = loaded(db, source=ba.Files(tmp_path / "a.csv"), target=ba.Table("dst", mode=mode), chunk_size=1)
    assert findings(declared, db) == []
    db.execute("update dst set name = 'neither' where id = 1")
    assert [(kind, column) for kind, _, column in findings(declared, db)] == [("changed", "name")]


def test_a_repeated_row_does_not_hide_an_extra_one(sqlite, tmp_path):
    (tmp_path / "a.csv").write_text("id,name\n1,a\n1,a\n")
    tables(sqlite, 0, keyed=True)
    declared = loaded(sqlite, source=ba.Files(tmp_path / "a.csv"), target=ba.Table("dst", mode="upsert"), chunk_size=1)
    sqlite.insert("dst", [(9, "stray")])
    assert findings(declared, sqlite) == [("extra", "9", None)]


def test_across_databases_with_a_composite_key(postgres, mariadb):
    columns = "a varchar(9), b date, amount decimal(9,2), at timestamp(3) null, primary key (a, b)"
    mariadb.execute(f"create table src ({columns})")
    postgres.execute(f"create table dst ({columns.replace('timestamp', 'timestamptz')})")
    mariadb.insert(
        "src", [(a, date(2024, 1, b), Decimal("1.50"), "2024-06-01 10:00:00.5") for a in "xy" for b in (1, 2)]
    )
    declared = loaded(postgres, source=ba.Table("src", url=mariadb.url))
    assert findings(declared, postgres) == []
    postgres.execute("update dst set at = at + interval '1 hour' where (a, b) = ('y', '2024-01-02')")
    assert findings(declared, postgres) == [("changed", '["y", "2024-01-02"]', "at")]


@KEYED
def test_what_the_database_spells_in_its_own_way(postgres, keyed):
    numbers(postgres, 2)
    postgres.execute("alter table dst add j jsonb, add i interval, add a numeric(5,2)[], add c char(4), add f real")
    postgres.execute("create unique index on dst (id)" if keyed else "select 1")
    values = {"j": {"b": 1.0, "a": [None]}, "i": "90 minutes", "a": [Decimal("1.5")], "c": "x", "f": 0.1}
    declared = loaded(postgres, process=lambda row: row | values)
    assert findings(declared, postgres) == []
    postgres.execute("update dst set j = '{}', i = '91 min', a = '{1.51}', c = 'y', f = 0.2 where id = 2")
    assert findings(declared, postgres) == [("changed", "2", column) for column in "acfij"]


def test_ignored_columns_and_defaults(sqlite):
    numbers(sqlite, 3)
    sqlite.execute("alter table dst add luck real default 7")
    options = {"process": lambda row: row | ({"luck": random()} if row["id"] > 1 else {})}
    assert len(findings(loaded(sqlite, **options), sqlite)) == 2
    assert findings(pipeline(verify_ignore=["LUCK"], **options), sqlite) == []
    assert "`verify_ignore` names lack" in reason(pipeline(verify_ignore="lack", **options), sqlite)


def numbering(row):
    state = ba.current_batch().state
    state["n"] = state.get("n", 0) + 1
    return {**row, "name": str(state["n"])}


def dying_once(folder, row):
    with (folder / "seen").open("a") as file:
        print(row["id"], file=file)
    if row["id"] == 5 and not (folder / "died").exists():
        (folder / "died").touch()
        die()
    return numbering(row)


@KEYED
def test_it_resumes_after_a_kill_with_its_own_state(db, fork, tmp_path, keyed):
    tables(db, 8, keyed)
    options = {"chunk_size": 2, "control": ba.Control(parallel=1)}
    loaded(db, process=numbering, **options)
    db.execute("delete from dst where id in (1, 8)")
    declared = pipeline(process=partial(dying_once, tmp_path), collector=die, **options)
    assert fork(ba.verify, declared, db.url).result() == DIED
    assert findings(declared, db) == [("missing", "1", None), ("missing", "8", None)]
    to_name_the_rows = "" if keyed else "12345678"
    assert (tmp_path / "seen").read_text().split() == list("123455678" + to_name_the_rows)


def moving(db, statement):
    waiting = [statement]

    class Mover(ba.Analyzer):
        def on_status(self, batch, status):
            while waiting:
                db.execute(waiting.pop())

    return {"analyzer": Mover(), "control": ba.Control(parallel=1, max_batch_size=3)}


def test_keys_that_move_past_the_checkpoint(postgres):
    numbers(postgres, 6)
    declared = loaded(postgres, **moving(postgres, "update src set id = -6 where id = 6"))
    result = report(declared, postgres)
    assert (result.exit_code, result.data["verdict"], result.data["rows"]["drift"]) == (1, "FAILED", -1)
    assert findings(declared, postgres) == [("missing", "-6", None)]


@pytest.mark.parametrize(
    ("moves", "drift", "expected"),
    [
        ("id = 1", 1, [("extra", "1", None)]),
        ("id in (1, 6)", 0, [("extra", "1", None), ("missing", "-6", None)]),
    ],
)
def test_keys_that_move_ahead_of_the_checkpoint(postgres, moves, drift, expected):
    numbers(postgres, 6)
    change = f"update src set id = case id when 1 then 9 else -6 end where {moves}"
    declared = loaded(postgres, **moving(postgres, change))
    result = report(declared, postgres).data
    assert (result["rows"]["drift"], result["verdict"]) == (drift, "FAILED" if drift else "BALANCED")
    assert findings(declared, postgres) == expected


def test_groups_that_change_with_no_drift(postgres):
    numbers(postgres, 4)
    postgres.execute("update src set name = case when id < 3 then 'a' else 'b' end")
    change = "update src set name = case id when 1 then 'b' when 4 then 'new' else name end"
    declared = loaded(postgres, plan=ba.Groups("name"), **moving(postgres, change))
    assert report(declared, postgres).data["rows"]["drift"] == 0
    assert findings(declared, postgres) == [("doubled", "1", None), ("missing", "4", None)]


@pytest.mark.parametrize(
    ("limit", "status"), [(0, "FAILED"), ("10%", "FAILED"), (1, "COMPLETED"), ("20%", "COMPLETED")]
)
def test_max_drift(postgres, limit, status):
    numbers(postgres, 6)
    declared = pipeline(max_drift=limit, **moving(postgres, "delete from src where id = 6"))
    summary = ba.run(declared, postgres.url, raise_on_error=False)
    assert (summary.status, "1 fewer rows" in (summary.error or "")) == (status, status == "FAILED")


def backfill(db, process, **options):
    db.execute("create table src (id integer primary key, a integer, b integer)")
    db.insert("src (id, a)", [(id, id) for id in range(1, 5)])
    return loaded(db, target=ba.Table("src", mode="update"), process=process, **options)


@pytest.mark.parametrize(
    "process", [lambda row: {"id": row["id"], "b": 2 * row["a"]}, ba.Sql("select id, 2 * a as b from {chunk}")]
)
def test_a_backfill_whose_inputs_are_still_there(db, process):
    declared = backfill(db, process)
    assert findings(declared, db) == []
    db.execute("update src set b = 0 where id = 3")
    assert findings(declared, db) == [("changed", "3", "b")]


@pytest.mark.parametrize("process", [lambda row: row | {"a": row["a"] + 1}, ba.Sql("select id, abs(a) a from {chunk}")])
def test_a_backfill_that_overwrote_its_inputs(sqlite, process):
    assert "overwrote its own inputs" in reason(backfill(sqlite, process), sqlite)


def test_a_backfill_that_reads_its_target_in_a_roundabout_way(db):
    db.execute(
        "create table dst (id integer primary key, a integer)",
        "create table src (id integer primary key, a integer)",
        "create view near as select d.id, d.a from src s, dst d where s.id = d.id",
        "create view far as select * from near",
        "create view harmless as select * from src",
    )
    db.insert("dst", [(1, -5), (2, None)])
    db.insert("src", [(1, 3), (2, 4)])
    other_address = db.url.replace("127.0.0.1", "localhost").replace("test.db", "./test.db")
    joined = ba.Sql("select c.id, coalesce(d.a, c.a) as a from {chunk} c join dst d on d.id = c.id")
    for key, options in enumerate(
        [
            {"process": joined},
            {"source": ba.Table("far", key="id"), "process": lambda row: row | {"a": abs(row["a"])}},
            {"source": ba.Table("dst", url=other_address), "process": lambda row: row | {"a": abs(row["a"])}},
        ]
    ):
        declared = pipeline(f"p{key}", target=ba.Table("dst", mode="update"), **options)
        assert ba.run(declared, db.url).rows.written == 2
        assert "its own inputs" in reason(declared, db)
    assert findings(loaded(db, source=ba.Table("harmless", key="id"), target=ba.Table("dst", mode="update")), db) == []


def test_a_backfill_from_a_partition_and_one_from_a_namesake(postgres):
    postgres.execute(
        "create table dst (id integer primary key, a integer) partition by range (id)",
        "create table src partition of dst default",
        "insert into dst values (1, 5)",
        "create schema staging; create table staging.dst (like dst including all)",
        "insert into staging.dst values (1, 6)",
    )
    target = ba.Table("dst", mode="update")
    assert "overwrote its own inputs" in reason(loaded(postgres, target=target), postgres)
    declared = pipeline("other", source=ba.Table("staging.dst"), target=target)
    ba.run(declared, postgres.url)
    assert findings(declared, postgres) == []


@KEYED
@pytest.mark.parametrize(("table", "words"), [("src", "no longer give"), ("dst", "no longer has")])
def test_a_column_that_is_gone_is_not_passed_over(db, keyed, table, words):
    tables(db, 4, keyed)
    declared = loaded(db)
    db.execute(f"alter table {table} drop column name")
    assert words in reason(declared, db)
    assert findings(pipeline(verify_ignore=["name"]), db) == []


def test_a_scope_that_its_own_writes_have_changed(sqlite):
    declared = backfill(
        sqlite, lambda row: {"id": row["id"], "b": row["a"] % 2 or None}, control=ba.Control(where="b is null")
    )
    assert "read 4 rows, and its scope now selects 2" in reason(declared, sqlite)


def test_it_never_passes_for_want_of_rows(sqlite):
    tables(sqlite, 4, keyed=True)
    sqlite.insert("dst", [(90, "another's")])
    declared = loaded(sqlite)
    assert "lets none of them pass" in reason(pipeline(process=lambda row: None), sqlite)
    assert "RuntimeError at the row with key 2" in reason(pipeline(process=failing_once_at(2)), sqlite)
    sqlite.execute("delete from src where id = 1")
    assert "wrote 4 rows, and its source and processor now give 3" in reason(declared, sqlite)
    sqlite.execute("delete from src")
    assert "now selects 0" in reason(declared, sqlite)


def test_a_load_that_wrote_nothing(sqlite):
    tables(sqlite, 4, keyed=True)
    assert "nothing to compare" in reason(loaded(sqlite, process=lambda row: None), sqlite)


def test_another_table_does_not_speak_for_the_target_until_it_has_moved(sqlite):
    tables(sqlite, 4, keyed=True)
    assert ba.verify(loaded(sqlite), sqlite.url)
    sqlite.execute("create table other as select * from dst")
    moved = pipeline(target=ba.Table("other"))
    ba.run(moved, sqlite.url, moved=True)
    assert report(moved, sqlite).data["verdict"] == "BALANCED"
    assert "planned for another target" in reason(pipeline(), sqlite)
    assert findings(moved, sqlite) == []


def test_differences_stand_until_a_verification_comes_to_an_answer(db):
    tables(db, 4, keyed=True)
    declared = loaded(db)
    db.execute("update dst set name = 'other' where id = 1")
    assert not ba.verify(declared, db.url)
    assert "RuntimeError" in reason(pipeline(process=failing_once_at(2)), db)
    assert report(declared, db).data["verdict"] == "FAILED"
    db.execute("update dst set name = 'name 1' where id = 1")
    assert ba.verify(declared, db.url)
    assert report(declared, db).data["verdict"] == "VERIFIED"


def test_an_interrupt_is_no_result_and_the_resume_says_so(sqlite, caplog):
    tables(sqlite, 4, keyed=True)
    declared = loaded(sqlite)
    interrupted = failing_once_at(3, error=DagsterExecutionInterruptedError)
    with pytest.raises(DagsterExecutionInterruptedError):
        ba.verify(pipeline(process=interrupted, chunk_size=2), sqlite.url)
    assert findings(declared, sqlite) == []
    assert "goes on after its 2 rows" in caplog.text


def test_stamps_that_were_replaced(sqlite):
    numbers(sqlite, 4, stamped=True)
    declared = loaded(sqlite, "mock-1")
    loaded(sqlite, "mock-2")
    assert "replaced its stamps" in reason(declared, sqlite, load="mock-1")


def test_a_rehearsal_that_was_superseded(sqlite):
    numbers(sqlite, 4)
    declared = loaded(sqlite, "mock-1")
    sqlite.execute("delete from dst")
    loaded(sqlite, "mock-2")
    first = report(declared, sqlite, "--load", "mock-1")
    assert (first.exit_code, first.data["checks"][2]["passed"]) == (0, None)
    assert "superseded" in first.data["checks"][2]["sentence"]
    assert "superseded" in reason(declared, sqlite, load="mock-1")
    sqlite.insert("dst", [(9, "stray")])
    assert findings(declared, sqlite, load="mock-2") == [("extra", "9", None)]


@pytest.mark.parametrize("mode", ["insert", "upsert"])
def test_a_rehearsal_that_was_superseded_by_other_rows(sqlite, mode):
    tables(sqlite, 4, keyed=True)
    options = {"target": ba.Table("dst", mode=mode), "totals": "id"}
    declared = loaded(sqlite, "mock-1", **options)
    sqlite.execute("delete from dst", "update src set id = id + 10")
    loaded(sqlite, "mock-2", **options)
    assert report(declared, sqlite, "--load", "mock-1").exit_code == 0
    assert "superseded" in reason(declared, sqlite, load="mock-1")
    assert findings(declared, sqlite, load="mock-2") == []


def test_an_outside_target_through_its_read_back(sqlite):
    numbers(sqlite, 4)
    held = {}

    def create(row):
        held[f"K{row['id']}"] = {"ID": str(row["id"]), "Name": row["name"], "created": "today"}
        return f"K{row['id']}"

    target = ba.Call(create, read_back=lambda keys: {key: held[key] for key in keys if key in held})
    declared = loaded(sqlite, target=target, process=picky)
    assert findings(declared, sqlite) == []
    del held["K1"]
    held["K3"]["Name"] = "other"
    assert findings(declared, sqlite) == [("changed", "3", "name"), ("missing", "1", None)]
    assert "Give it `read_back`" in reason(pipeline(target=ba.Call(create)), sqlite)


def test_the_verdicts(sqlite, tmp_path):
    numbers(sqlite, 6)
    fail = failing_once_at(6)
    declared = pipeline(process=lambda row: picky(fail(row)), chunk_size=2)

    def verdict(*options):
        plain, strict = report(declared, sqlite, *options), report(declared, sqlite, "--strict")
        assert f": {plain.data['verdict']}. " in plain.stderr
        return plain.data["verdict"], plain.exit_code, strict.exit_code

    ba.run(declared, sqlite.url, raise_on_error=False)
    assert "not COMPLETED" in reason(declared, sqlite)
    assert verdict() == ("INCOMPLETE", 0, 1)
    ba.run(declared, sqlite.url)
    assert verdict() == ("BALANCED", 0, 1)
    assert ba.verify(declared, sqlite.url)
    assert verdict() == ("VERIFIED", 0, 0)
    replay(sqlite, declared, {"2": {"name": "mended"}})
    assert verdict() == ("BALANCED", 0, 1)
    sqlite.execute("update dst set name = '=1+1 ' where id = 1")
    assert not ba.verify(declared, sqlite.url)
    assert verdict("--out", tmp_path / "r.xlsx") == ("FAILED", 0, 1)
    book = openpyxl.load_workbook(tmp_path / "r.xlsx")
    assert list(book["Differences"].values)[1:] == [("changed", "1", "name", "name 1", "'=1+1 '")]
    assert ("Result", "FAILED") in [row[:2] for row in book["Summary"].values]
