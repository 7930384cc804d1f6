"""A load is pinned to its source, its target and the columns that it fills."""

import shutil
from urllib.parse import urlsplit

import pytest

import batch_assets as ba
from batch_assets_tests.reports.helpers import command
from batch_assets_tests.support.db import Db
from batch_assets_tests.support.paths import replay
from batch_assets_tests.support.service import Service
from batch_assets_tests.support.tables import failing_once_at, numbers, pipeline, written

ALL = list(range(1, 7))


def half(db, **options):
    """Leaves the load FAILED, with the rows 1 to 3 written."""
    declared = pipeline(process=failing_once_at(4), chunk_size=1, control=ba.Control(parallel=1), **options)
    assert ba.run(declared, db.url, raise_on_error=False).rows.written == 3


def resume(db, moved=False, **options):
    return ba.run(pipeline(**options), db.url, moved=moved)


def refused(db, match, **options):
    with pytest.raises(ba.ConfigurationError, match=match):
        resume(db, **options)


def other_schema(db):
    name = f"{urlsplit(db.url).path[1:]}_other"
    db.execute(f"create schema {name}", *(f"create table {name}.{t} as select * from {t}" for t in ("src", "dst")))
    return name


def test_a_target_in_another_schema(served):
    numbers(served, 6)
    half(served)
    schema = other_schema(served)
    there = ba.Table("dst", schema=schema)
    refused(
        served,
        rf"another target: the table (public\.)?dst, and now it is the table {schema}\.dst.*--moved",
        target=there,
    )
    assert served.value(f"select count(*) from {schema}.dst") == 3
    assert resume(served, moved=True, target=there).status == "COMPLETED"
    assert (served.column(f"select id from {schema}.dst order by id"), written(served)) == (ALL, [1, 2, 3])
    assert command(served, "report", "p", pipelines=[pipeline(target=there)]).data["checks"][2]["passed"] is True
    assert "planned for another target" in command(served, "report", "p", pipelines=[pipeline()]).stderr


def test_a_source_in_another_schema(served):
    numbers(served, 6)
    half(served)
    schema = other_schema(served)
    served.execute(
        "drop table dst", f"create table dst as select * from {schema}.dst", f"update {schema}.src set name = 'there'"
    )
    there = ba.Table("src", schema=schema)
    refused(served, rf"another source: .*src, and now it is the table {schema}\.src", source=there)
    assert command(served, "plan", "p", pipelines=[pipeline(source=there)]).exit_code == 2
    assert command(served, "plan", "p", "--moved", pipelines=[pipeline(source=there)]).exit_code == 0
    resume(served, moved=True, source=there)
    assert served.column("select name from dst where id > 2 order by id") == ["name 3", *["there"] * 3]


def test_another_spelling_of_the_same_tables_is_no_move(postgres):
    numbers(postgres, 6)
    half(postgres)
    resume(postgres, source=ba.Table("public.src"), target=ba.Table("DST", schema="public"))
    assert written(postgres) == ALL


def test_a_renamed_table_goes_on_once_it_has_moved(db):
    numbers(db, 6)
    half(db)
    db.execute("alter table src rename to src2", "alter table dst rename to dst2")
    renamed = {"source": ba.Table("src2"), "target": ba.Table("dst2")}
    refused(db, "another target", **renamed)
    resume(db, moved=True, **renamed)
    assert db.column("select id from dst2 order by id") == ALL


def test_a_database_that_was_restored_elsewhere_needs_nothing(mariadb, mariadb_server):
    numbers(mariadb, 6)
    half(mariadb)
    restored = Db(mariadb_server.new_database())
    name = urlsplit(restored.url).path[1:]
    mariadb.execute(*(f"rename table {table} to {name}.{table}" for table in mariadb.column("show tables")))
    resume(restored)
    assert written(restored) == ALL
    assert command(restored, "report", "p", pipelines=[pipeline()]).data["checks"][2]["passed"] is True


def test_a_source_at_another_url(sqlite, tmp_path):
    numbers(sqlite, 0)
    first, second = (Db(f"sqlite:///{tmp_path / name}") for name in ("a.db", "b.db"))
    for each in (first, second):
        numbers(each, 6)
    half(sqlite, source=ba.Table("src", url=first.url))
    refused(sqlite, r"src at .*a\.db, and now it is the table src at .*b\.db", source=ba.Table("src", url=second.url))
    resume(sqlite, moved=True, source=ba.Table("src", url=second.url))
    assert written(sqlite) == ALL


def test_a_server_that_says_who_it_is_may_change_its_address(sqlite, postgres, postgres_server):
    other = Db(postgres_server.new_database())
    for each, count in [(sqlite, 0), (postgres, 6), (other, 6)]:
        numbers(each, count)
    half(sqlite, source=ba.Table("src", url=postgres.url.replace("postgres@", "postgres:hush@")))
    refused(sqlite, "another source", source=ba.Table("src", url=other.url))
    assert "hush" not in sqlite.value("select pins from ba_loads")
    resume(sqlite, source=ba.Table("src", url=postgres.url.replace("127.0.0.1", "localhost")))
    assert written(sqlite) == ALL


def test_an_http_target_is_pinned_by_its_address_without_its_secrets(sqlite, monkeypatch):
    numbers(sqlite, 6)
    with Service().start() as first, Service().start() as second:
        target = ba.Http("${BASE}?client=${CLIENT}&api_key=${SECRET}")
        for name, value in {"BASE": first.url, "CLIENT": "100", "SECRET": "hush-1"}.items():
            monkeypatch.setenv(name, value)
        half(sqlite, target=target)
        for name, value in {"BASE": second.url, "CLIENT": "200"}.items():
            with monkeypatch.context() as changed:
                changed.setenv(name, value)
                refused(sqlite, "another target", target=target)
        refused(sqlite, f"now it is the outside system at {second.url}", target=ba.Http(second.url))
        assert "hush" not in sqlite.value("select pins from ba_loads")
        monkeypatch.setenv("SECRET", "hush-2")
        resume(sqlite, target=target)
        assert (first.ids, second.ids) == (ALL, [])


def test_no_load_moves_to_another_kind_of_target(sqlite):
    numbers(sqlite, 6)
    half(sqlite)
    refused(sqlite, "another target.*Go back", moved=True, target=ba.Call(print))


def test_files_that_have_moved(sqlite, tmp_path):
    numbers(sqlite, 0)
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "a.csv").write_text("id,name\n" + "".join(f"{id},x\n" for id in ALL))
    declared = pipeline(source=ba.Files(tmp_path / "in/*.csv"), process=failing_once_at("4"), chunk_size=3)
    ba.run(declared, sqlite.url, raise_on_error=False)
    shutil.move(tmp_path / "in", tmp_path / "done")
    refused(sqlite, "can no longer be read.*--moved", source=ba.Files(tmp_path / "done/*.csv"))
    resume(sqlite, moved=True, source=ba.Files(tmp_path / "done/*.csv"))
    assert written(sqlite) == ALL


@pytest.mark.parametrize(("table", "role"), [("dst", "target"), ("src", "source")])
def test_a_column_that_was_being_filled_is_renamed(db, table, role):
    numbers(db, 6)
    half(db)
    db.execute(f"alter table {table} rename column name to title")
    refused(db, f"was filling name, which its {role} no longer has")
    assert written(db) == [1, 2, 3]
    given, wanted = ("name", "title") if table == "dst" else ("title", "name")
    resume(db, moved=True, process=lambda row: {"id": row["id"], wanted: row[given]})
    assert db.column(f"select {wanted} from dst order by id") == [f"name {id}" for id in ALL]


def test_a_column_that_was_never_filled_may_go(sqlite):
    numbers(sqlite, 6)
    fail = failing_once_at(4)
    declared = pipeline(process=lambda row: {"id": fail(row)["id"]}, chunk_size=3)
    ba.run(declared, sqlite.url, raise_on_error=False)
    sqlite.execute("alter table dst drop column name", "alter table src drop column name")
    assert ba.run(declared, sqlite.url).rows.written == 6


def test_a_replay_is_pinned_too(served):
    numbers(served, 6)
    served.execute("alter table dst add constraint small check (id < 6)")
    resume(served)
    with pytest.raises(ba.ConfigurationError, match="another target"):
        replay(served, pipeline(target=ba.Table("dst", schema=other_schema(served))))
