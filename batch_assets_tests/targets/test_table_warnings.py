"""What every start and `plan` say about a target, and what follows when the risk comes true."""

import pytest

import batch_assets as ba
from batch_assets_tests.reports.helpers import command
from batch_assets_tests.support.db import Db
from batch_assets_tests.support.paths import UNCHANGED, fails, load
from batch_assets_tests.support.servers import PostgresServer
from batch_assets_tests.support.tables import failing_once_at, numbers, pipeline, written

SMALL = {"control": ba.Control(parallel=1, max_batch_size=2), "chunk_size": 1}
PARTED = [
    "drop table dst",
    "create table dst (id int, name text) partition by range (id)",
    "create table high partition of dst default",
]


def times_said(db, caplog, words, **options):
    """By `plan`, the first start, `plan` of the resume, and the resume."""
    counts = []

    class Gate(ba.Analyzer):
        def on_status(self, batch, status):
            if len(counts) == 1 and status == "COMPLETED":
                raise RuntimeError("not yet")

    declared = pipeline(analyzer=Gate(), **SMALL, **options)
    for status in ("FAILED", "COMPLETED"):
        counts.append(sum(words in note for note in command(db, "plan", "p", pipelines=[declared]).data["notes"]))
        caplog.clear()
        assert ba.run(declared, db.url, raise_on_error=False).status == status
        counts.append(caplog.text.count(words))
    return counts


@pytest.mark.parametrize("path", UNCHANGED)
def test_a_column_that_nothing_fills(sqlite, caplog, path):
    db = sqlite
    numbers(db, 6)
    db.execute(
        "alter table dst add note text",
        "alter table dst add twice integer generated always as (id * 2) "
        + ("virtual" if db.kind == "sqlite" else "stored"),
    )
    assert times_said(db, caplog, "Nothing fills note of", process=UNCHANGED[path]) == [1, 1, 1, 1]


@pytest.mark.parametrize("path", ["copy", "rows"])
def test_an_identity_that_gets_the_sources_ids(postgres, caplog, path):
    numbers(postgres, 6)
    postgres.execute("alter table dst alter id set not null, alter id add generated always as identity")
    assert times_said(postgres, caplog, "id as GENERATED ALWAYS", process=UNCHANGED[path]) == [1, 1, 1, 1]
    caplog.clear()
    load(postgres, "own", process=lambda row: {"name": row["name"]})
    assert ("GENERATED ALWAYS" in caplog.text, written(postgres)) == (False, list(range(1, 13)))


def test_what_is_filled_is_judged_by_the_rows(sqlite, caplog, tmp_path):
    numbers(sqlite, 6)
    sqlite.execute("alter table dst add note text")
    load(sqlite, "filled", process=lambda row: row | {"note": "x"})
    load(sqlite, "updated", target=ba.Table("dst", mode="update", key="id"))
    assert "Nothing fills" not in caplog.text
    load(sqlite, "late", process=lambda row: row if row["id"] > 2 else None, **SMALL)
    (tmp_path / "a.csv").write_text("ID,Note\n1,a\n")
    load(sqlite, "file", source=ba.Files(tmp_path / "a.csv"))
    assert [each.split()[2] for each in caplog.messages if "Nothing fills" in each] == ["note", "name"]


@pytest.mark.parametrize(
    ("setup", "words"),
    [
        (["alter table dst set unlogged"], "ALTER TABLE public.dst SET LOGGED"),
        ([*PARTED, "alter table high set unlogged"], "ALTER TABLE public.high SET LOGGED"),
    ],
)
def test_an_unlogged_target_is_named(postgres, caplog, setup, words):
    numbers(postgres, 6)
    postgres.execute(*setup)
    assert times_said(postgres, caplog, words) == [1, 1, 1, 1]


@pytest.mark.parametrize("partition", [False, True])
def test_a_foreign_target_is_named(postgres, postgres_server, caplog, partition):
    numbers(postgres, 6)
    name = postgres.url.rpartition("/")[2]
    table = "low partition of dst for values from (1) to (3)" if partition else "dst (id int, name text)"
    postgres.execute(
        "create table far (like dst)",
        *(PARTED if partition else ["drop table dst"]),
        "create extension postgres_fdw",
        "create server s foreign data wrapper postgres_fdw "
        f"options (host '127.0.0.1', port '{postgres_server.port}', dbname '{name}')",
        "create user mapping for postgres server s options (user 'postgres')",
        f"create foreign table {table} server s options (table_name 'far')",
    )
    assert times_said(postgres, caplog, "go to the foreign table") == [1, 1, 1, 1]
    assert written(postgres) == [1, 2, 3, 4, 5, 6]


@pytest.mark.services
def test_a_crash_that_empties_an_unlogged_target_fails_the_load(postgres_server):
    setups = {
        "insert": ["alter table dst set unlogged"],
        "upsert": ["alter table dst set unlogged, add primary key (id)"],
        "partition": [*PARTED, "create unlogged table low partition of dst for values from (1) to (3)"],
        "mended too late": ["alter table dst set unlogged"],
        "unused partition": [*PARTED, "create unlogged table low partition of dst for values from (-9) to (0)"],
        "logged": ["alter table dst add primary key (id)"],
    }
    with PostgresServer() as server:

        def half_done(name):
            db = Db(server.new_database())
            numbers(db, 6)
            db.execute(*setups[name])
            target = ba.Table("dst", mode="upsert" if name in ("upsert", "logged") else "insert")
            fails(db, "broken", process=failing_once_at(4), target=target, **SMALL)
            return db, target

        db, target = half_done("upsert")
        server.restart()
        assert load(db, target=target) == (6, 0, 0)

        loads = {name: half_done(name) for name in setups}
        server.kill()
        server.start()
        loads["mended too late"][0].execute("alter table dst set logged")
        errors = {"insert": "lacks 3", "upsert": "cannot be taken", "partition": "lacks 2"}
        for name, words in (errors | {"mended too late": "lacks 3"}).items():
            db, target = loads.pop(name)
            for _ in range(2):
                fails(db, f"crashed.*({words}).*--again", target=target)
            db.execute("delete from dst")
            assert ba.run(pipeline(target=target), db.url, again=True).rows.written == len(written(db)) == 6
        for db, target in loads.values():
            assert (load(db, target=target), len(written(db))) == ((6, 0, 0), 6)


def test_a_crash_in_the_middle_of_a_run(postgres_server):
    with PostgresServer() as server:
        db = Db(server.new_database())
        numbers(db, 6)
        db.execute("alter table dst set unlogged")
        waiting = {4}

        def crash(row):
            if row["id"] in waiting:
                waiting.clear()
                server.kill()
                server.start()
            return row

        fails(db, "crashed.*lacks 3 rows", process=crash, chunk_size=1, control=ba.Control(parallel=1))
