"""Subqueries and clocks keep their value of the planning, and the report counts what came later."""

import pytest

import batch_assets as ba
from batch_assets_tests.reports.helpers import command
from batch_assets_tests.support.paths import fails, load, refused, replay
from batch_assets_tests.support.tables import failing_once_at, numbers, pipeline, written

WATERMARK = "id > (select max(id) from dst)"


def planned(db, where, **options):
    data = command(db, "plan", "p", pipelines=[pipeline(control=ba.Control(where=where), **options)]).data
    assert data["refusals"] == [], where
    return data["in_scope"], [note for note in data["notes"] if "is fixed at" in note], " ".join(data["notes"])


@pytest.mark.parametrize("place", ["where", "plan", "query"])
def test_a_watermark_holds_through_resume_verify_and_report(db, place, caplog):
    moment = "timestamp(6)" if db.kind != "mariadb" else "datetime(6)"
    db.execute(f"create table src (id int primary key, at {moment})", f"create table dst (id int, at {moment})")
    db.insert("src", [(id, f"2024-01-01 00:00:00.{100 - id:06}") for id in range(1, 10)])
    db.execute("insert into dst select * from src where id = 7")
    newer = "at > (select max(at) from dst)"
    options = {
        "where": {"control": ba.Control(where=newer)},
        "plan": {"plan": [ba.Batch({}, newer), ba.Batch({}, f"not {newer}")], "control": ba.Control(where="id < 7")},
        "query": {"source": ba.Query(f"select * from src where {newer}", key="id")},
    }[place] | {"process": failing_once_at(3), "chunk_size": 1}
    fails(db, "broken", **options)
    assert load(db, **options) == (6, 0, 0)
    assert written(db) == [1, 2, 3, 4, 5, 6, 7]
    assert (caplog.text.count("is fixed at 2024-01-01 00:00:00.000093"), "reads the target" in caplog.text) == (
        2,
        False,
    )
    assert ba.verify(pipeline(**options), db.url).verified
    report = command(db, "report", "p", pipelines=[pipeline(**options)]).data
    assert (report["verdict"], report["arrived"]) == ("VERIFIED", {"rows": 0, "exact": True, "in_scope_now": 6})


CONDITIONS = {
    "": [
        ("id > (select min(id) from src) -- (select 1)", 1),
        ("id > coalesce((select max(id) from dst where id < 0), 2) and name <> 'now' and name <> ':x %s'", 1),
        ("id = (select max(s.id) from src s where s.name = src.name)", 0),
        ("id in ((select id from src where id < 3)) or exists (select 1 from dst)", 0),
        ("id in (select id from (select id from src) a, (select 1) b where id > (select min(id) from src))", 1),
        ("(id, name) > (select id, name from src order by id limit 1)", 1),
        ("id > (with dst as (select 3 as id) select max(id) from dst)", 1),
        ("id in (with dst as (select 3 as id) select id from src where id > (select max(id) from dst))", 1),
        ("name = (select v from odd) or id = (select f * 30 from odd) or id = 4 and f = (select f from odd)", 3),
        ("id > (select count(*) from dst where name = '{load}') and current_date > '2020-01-01'", 2),
    ],
    "sqlite": [
        ("date('now', '-' || id || ' days') > date('now', '-3 days') and strftime('%Y') > '2020'", 3),
        ('id = (select count(*) from odd where "name" = \'name 1\' and v <> "text")', 0),
        ("cast(id as text) || '' = (select n from odd)", 1),
    ],
    "postgresql": [
        ("'now'::timestamp > 'yesterday' and now() - id * interval '1 day' > timestamptz 'today' - interval '2d'", 4),
        ("""$$now$$::timestamptz > E'yesterday' and "now"() <= pg_catalog."now"() and name <> $a$today$a$""", 4),
        ("age(current_date - id) < '3 days' and ('now'::text)::date = pg_catalog.now()::date", 3),
        ("name > (select 'O'::text collate \"C\") and id = any((select array[1, 2])::int[])", 2),
        ("id is distinct from (select 2) and extract(year from (select localtimestamp(3))) > 2000", 2),
    ],
    "mariadb": [
        ("now(6) - interval id day > curdate() - interval 2 day and unix_timestamp() > 0 and utc_time is not null", 4),
        ("name = (select upper(name) collate utf8mb4_bin from src where id = 2)", 1),
        ("name = (select u from odd) or timediff('10:00', '11:00') > (select timediff('10:00', '12:00'))", 2),
    ],
}


def test_a_fixed_condition_selects_what_the_database_would(db):
    numbers(db, 5)
    exact, single = " collate utf8mb4_bin" * (db.kind == "mariadb"), "float" if db.kind == "mariadb" else "real"
    db.execute(f"create table odd (v varchar(50), f {single}, n integer, u varchar(50){exact})")
    db.execute(f"alter table src add f {single} default 0.1")
    db.insert("odd", [(odd := "it's \\ :a 100% {load}; é😀", 0.1, 2, "NAME 2")])
    db.insert("src (id, name)", [(6, odd)])
    for where, count in [*CONDITIONS[""], *CONDITIONS[db.kind]]:
        rows, fixed, _ = planned(db, where)
        assert (rows, len(fixed)) == (db.value(f"select count(*) from src where {where}"), count), (where, fixed)


def test_what_the_operator_is_warned_of(db):
    numbers(db, 3)
    assert "No row is in scope. (select max(id) from dst) is NULL" in planned(db, WATERMARK)[2]
    assert "No row" not in planned(db, "id > coalesce((select max(id) from dst), 0)")[2]
    assert "reads the target" in planned(db, "id not in (select id from dst)")[2]


@pytest.mark.parametrize("stamped", [False, True])
def test_a_backfill_reconciles_beside_an_application_and_counts_what_arrived(sqlite, stamped):
    numbers(sqlite, 6, stamped=stamped)
    sqlite.execute("alter table src add filled integer", "alter table src add amount integer default 1")
    broken = failing_once_at(2)
    declared = pipeline(
        target=ba.Table("src", mode="update"),
        process=lambda row: {"id": broken(row)["id"], "filled": 1},
        control=ba.Control(where="filled is null", max_batch_size=9),
        totals="amount",
        chunk_size=1,
    )
    ba.run(declared, sqlite.url, raise_on_error=False)
    sqlite.execute("insert into src (id) values (7), (8)", "update src set amount = 5 where id = 4")
    ba.run(declared, sqlite.url)
    sqlite.execute("insert into src (id) values (9), (0), (11)", "delete from src where id = 1")
    result = command(sqlite, "report", "p", pipelines=[declared])
    assert (result.exit_code, result.data["arrived"]["exact"]) == (0, stamped)
    # Without stamps, row 0 could be a planned one that its update left in scope.
    said = "5" if stamped else "At least 4"
    assert result.data["arrived"]["rows"] == int(said[-1])
    assert f"{said} rows in scope arrived after planning" in " ".join(result.stderr.split())


def test_as_many_rows_come_as_go(db):
    numbers(db, 6)
    options = {"control": ba.Control(max_batch_size=9), "process": failing_once_at(2), "chunk_size": 1}
    declared = pipeline(target=ba.Table("src", mode="update"), **options)
    ba.run(declared, db.url, raise_on_error=False)
    db.execute("insert into src values (7, 'new')", "delete from src where id = 1")
    ba.run(declared, db.url)
    result = command(db, "report", "p", pipelines=[declared])
    assert (result.exit_code, result.data["rows"]["drift"], result.data["arrived"]["rows"]) == (0, 1, 1)


def test_redact_shows_no_subquery_and_refuses_one_that_names_its_column(sqlite):
    numbers(sqlite, 3)
    sqlite.execute("create view renamed as select name as label from src")
    where = "name < (select max(label) from renamed) and current_date > coalesce((select max(id) from dst), 0)"
    rows, (hidden, clock, empty), said = planned(sqlite, where, redact="name")
    assert (rows, "name 3" in said, "`redact` hides" in hidden) == (2, False, True)
    assert ("fixed at 20" in clock, "fixed at NULL" in empty) == (True, True)
    control = ba.Control(where='name < (select max(s."NAME") from src s)')
    refused(sqlite, "stored with the plan", control=control, redact="name")


def test_a_row_that_its_correction_took_out_of_scope_is_no_failure(db):
    numbers(db, 3)
    options = {"control": ba.Control(where="name < 'z'"), "process": failing_once_at(2), "reject_on": [RuntimeError]}
    assert load(db, **options) == (2, 0, 1)
    db.execute("update src set name = 'zz' where id = 2")
    assert replay(db, pipeline(**options)).rows.written == 3
    found = ba.verify(pipeline(**options), db.url)
    assert (found.verified, "scope now selects 2" in found.reason) == (None, True)
    assert command(db, "report", "p", pipelines=[pipeline(**options)]).exit_code == 0
    db.execute("insert into dst values (9, 'foreign')")
    assert ba.verify(pipeline(**options), db.url).verified is False


def test_a_watermark_over_the_targets_namesake_is_warned_of(sqlite, postgres):
    numbers(sqlite, 0)
    numbers(postgres, 1)
    assert "not the target" in planned(sqlite, WATERMARK, source=ba.Table("src", url=postgres.url))[2]
    assert "not the target" not in planned(sqlite, WATERMARK)[2]


def test_redact_withholds_a_column_name_that_is_a_value(sqlite):
    numbers(sqlite, 1)
    fails(sqlite, r"the column \[redacted\], which", process=lambda row: {row["name"]: 1}, redact="name")
