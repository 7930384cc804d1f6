"""Modes, names, and the columns that a database fills itself."""

import polars as pl
import pytest

import batch_assets as ba
from batch_assets_tests.support.paths import fails, load, on_each_path, reasons, refused
from batch_assets_tests.support.tables import numbers, written

ONE_BATCH = ba.Control(max_batch_size=1000)


def test_upsert_and_update(db):
    db.execute(
        "create table src (n integer primary key, id integer, name varchar(9))",
        "create table dst (id integer primary key, name varchar(9) unique, kept varchar(9) default 'new')",
        "insert into src values (1, 1, 'same'), (2, 2, 'first'), (3, 2, 'last'), (4, 4, 'added'), (5, 5, 'taken')",
    )
    reset = "delete from dst", "insert into dst values (1, 'same', 'old'), (2, 'b', 'old'), (3, 'taken', 'old')"
    updated = [(1, "same", "old"), (2, "last", "old"), (3, "taken", "old")]
    for path, counts in on_each_path(db, *reset, target=ba.Table("dst", mode="upsert"), control=ONE_BATCH):
        assert (counts, list(reasons(db, path))) == ((4, 0, 1), ["5"])
        assert db.rows("select * from dst order by id") == [*updated, (4, "added", "new")]
    for path, counts in on_each_path(db, *reset, prefix="u", target=ba.Table("dst", mode="update"), control=ONE_BATCH):
        assert (counts, db.rows("select * from dst order by id")) == ((3, 0, 2), updated)
        assert "has this id, so nothing was updated" in reasons(db, path)["4"]


def test_an_update_by_a_key_that_is_not_unique_counts_source_rows(db):
    numbers(db, 2)
    reset = "delete from dst", "insert into dst values (1, 'a'), (1, 'b')"
    for path, counts in on_each_path(db, *reset, target=ba.Table("dst", mode="update", key="id"), control=ONE_BATCH):
        assert (counts, list(reasons(db, path))) == ((1, 0, 1), ["2"])
        assert db.column("select name from dst") == ["name 1"] * 2


@pytest.mark.parametrize("stamped", [False, True])
def test_a_backfill_changes_the_column_that_selects_its_rows(db, stamped):
    db.execute(f"create table src (id integer primary key, n integer check (n < 20){', batchid integer' * stamped})")
    db.insert("src (id, n)", [(id, 0) for id in range(1, 21)])
    processors = {
        "rows": lambda row: {**row, "n": row["n"] + row["id"]},
        "frame": ba.Frame(lambda frame: frame.with_columns(pl.col("n") + pl.col("id"))),
        "sql": ba.Sql("select id, n + id as n from {chunk}"),
    }
    control = ba.Control(where="n < 5 and id > 2", max_batch_size=7)
    for path, process in processors.items():
        db.execute("update src set n = 0")
        counts = load(db, path, process=process, target=ba.Table("src", mode="update"), control=control, chunk_size=3)
        assert (counts, db.column("select n from src order by id")) == ((17, 0, 1), [0, 0, *range(3, 20), 0])


def test_a_load_never_reads_what_it_wrote(sqlite):
    numbers(sqlite, 6)
    shifted = {"process": lambda row: {**row, "id": row["id"] + 100}, "chunk_size": 2}
    refused(sqlite, "both source and target", target=ba.Table("src"), **shifted)
    refused(sqlite, "another batch", target=ba.Table("src", mode="update"), plan=ba.Groups("name"))
    fails(sqlite, "changed id in the row with key 1", "up", target=ba.Table("src", mode="upsert"), **shifted)
    fails(sqlite, "changed id", "by_name", target=ba.Table("src", mode="update", key="name"), **shifted)
    sqlite.execute("alter table src add batchid integer")
    assert load(sqlite, "stamped", target=ba.Table("src"), **shifted) == (6, 0, 0)
    assert sqlite.column("select id from src where batchid is null") == list(range(101, 107))


def test_targets_that_cannot_work_are_refused(sqlite, tmp_path):
    numbers(sqlite, 1)
    sqlite.execute("create view seen as select * from dst", "create table other (a integer)")
    refused(sqlite, "no primary key, which mode='update' needs", target=ba.Table("dst", mode="update"))
    refused(sqlite, r"needs a unique index on \(id\)", target=ba.Table("dst", mode="upsert", key="id"))
    refused(sqlite, "does not exist.*did you mean other", target=ba.Table("others"))
    refused(sqlite, "is a view", target=ba.Table("seen"))
    refused(sqlite, "None of the columns id, name", target=ba.Table("other"))
    refused(sqlite, "ledger's database", target=ba.Table("dst", url=f"sqlite:///{tmp_path}/x.db"))


def test_identity_default_and_generated_columns(db, caplog):
    identity = {
        "sqlite": "integer primary key",
        "postgresql": "integer generated always as identity primary key",
        "mariadb": "integer auto_increment primary key",
    }[db.kind]
    db.execute(
        "create table src (id integer primary key, n integer, twice integer, note varchar(9))",
        "insert into src values (0, 1, -1, null), (7, 2, -1, 'given')",
        f"""create table dst (id {identity}, n integer, twice integer generated always as (n * 2) stored,
            note varchar(9) default 'default', other integer not null default 5)""",
    )
    for mode in ("insert", "upsert"):
        for _ in on_each_path(db, prefix=mode, target=ba.Table("dst", mode=mode), control=ONE_BATCH):
            assert db.rows("select * from dst order by id") == [(0, 1, 2, None, 5), (7, 2, 4, "given", 5)]
    assert "computes its own value for the source's twice" in caplog.text
    load(db, "next", process=lambda row: {"n": 3, "note": None} if row["id"] else {"n": 4}, control=ONE_BATCH)
    assert db.rows("select n, note from dst where id > 7 order by n") == [(3, None), (4, "default")]


def test_any_identifier(db):
    q, home = db.quote, db.url.rpartition("/")[2]
    schema = {"sqlite": None, "postgresql": "CMM.P%K", "mariadb": f"CMM.P%K {home}"}[db.kind]
    source, target = (f"{q(schema) + '.' if schema else ''}{q(name)}" for name in ("My.Table %s :x", "it's \"T`%"))
    names = ["left", "Key :a %(b)s", "100%", "a.b", "q\"`'\\", "{x}", "$$ ?", "Größe", "s", "select"]
    columns, key = ", ".join(f"{q(name)} integer" for name in names), f"primary key ({q(names[1])}, {q(names[2])})"
    db.execute(
        *([f"create schema {q(schema)}"] if schema else []),
        f"create table {source} ({columns}, {q('BatchId')} integer, {key})",
        f"create table {target} ({columns}, {key}, check ({q('left')} <> 2))",
    )
    rows = [tuple(range(n, n + len(names))) for n in range(1, 6)]
    db.insert(source, [(*row, None) for row in rows])
    options = {
        "source": ba.Table("My.Table %s :x", schema=schema),
        "control": ba.Control(max_batch_size=3, where=f"{q('100%')} % 100 > 0 and {q(names[1])} > 0"),
        "chunk_size": 2,
        "totals": names[1:5],
    }
    for mode, reset in [("insert", "delete from"), ("upsert", "delete from"), ("update", "update")]:
        reset = f"{reset} {target}" + f" set {q('select')} = 0" * (mode == "update")
        into = ba.Table("it's \"T`%", schema=schema, mode=mode)
        for _ in on_each_path(db, reset, prefix=mode, target=into, **options):
            assert db.rows(f"select * from {target} order by 1") == [rows[0], *rows[2:]]
    by_key = ba.Sql(f"select {', '.join(map(q, names))} from {{chunk}} where {q('100%')} % 2 = 1 -- odd")
    assert load(db, process=by_key, target=into, **options) == (3, 2, 0)


def test_names_match_whatever_their_case(db, caplog):
    q = db.quote
    db.execute(
        f"create table {q('Src')} ({q('ID')} integer primary key, {q('Name')} text, extra text)",
        f"create table {q('DST')} (id integer, {q('NAME')} text)",
        f"insert into {q('Src')} values (1, 'a', 'x'), (2, 'b', 'x')",
    )
    options = {"source": ba.Table("SRC", key="id"), "control": ba.Control(max_batch_size=1)}
    for _ in on_each_path(db, f"delete from {q('DST')}", **options):
        assert db.rows(f"select * from {q('DST')} order by 1") == [(1, "a"), (2, "b")]
        assert caplog.text.count("has no column for the source's extra") == 1
        caplog.clear()
    load(db, process=lambda row: {**row, "name": "set"}, **options)
    assert db.column(f"select {q('NAME')} from {q('DST')}").count("set") == 2


def test_a_column_with_no_place_is_named(sqlite):
    numbers(sqlite, 1)
    sqlite.execute("alter table dst add twice integer as (id * 2)")
    fails(sqlite, "column nmae, which the target dst lacks", "rows", process=lambda row: {**row, "nmae": 1})
    fails(sqlite, "column nmae", "frame", process=ba.Frame(lambda frame: frame.with_columns(nmae=1)))
    fails(sqlite, "column nmae", "sql", process=ba.Sql("select *, 1 as nmae from {chunk}"))
    fails(sqlite, "twice, which dst computes itself", "computed", process=lambda row: {**row, "twice": 1})
    fails(sqlite, "Both Name and NAME", "twice", process=lambda row: {"Name": "a", "NAME": "b"})
    by_id = ba.Table("dst", mode="update", key="id")
    fails(sqlite, "The rows have no id", "keyless", process=lambda row: {"name": "a"}, target=by_id)
    assert written(sqlite) == []


def test_names_that_differ_only_in_case(postgres):
    postgres.execute(
        'create table src (id integer primary key, "a" text, "A" text); create table dst (like src)',
        "insert into src values (1, 'small', 'big')",
        'create table vague (id integer, "Ab" text, "AB" text)',
    )
    for _ in on_each_path(postgres):
        assert postgres.rows("select * from dst") == [(1, "small", "big")]
    fails(postgres, "ab could be several columns", process=lambda row: {"ab": "?"}, target=ba.Table("vague"))


def test_partitions_and_views_as_targets(postgres):
    numbers(postgres, 4)
    postgres.execute(
        "create table parted (like dst) partition by range (id)",
        "create table low partition of parted for values from (1) to (4)",
        "create view checked as select * from dst where id < 4 with check option",
    )
    for name in ("parted", "checked"):
        for path, counts in on_each_path(postgres, prefix=name, target=ba.Table(name), control=ONE_BATCH):
            assert (counts, list(reasons(postgres, path))) == ((3, 0, 1), ["4"])
