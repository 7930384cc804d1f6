"""A row that the database refuses costs that row. A fault that is not the row's costs no row."""

import pytest
import sqlalchemy as sa

import batch_assets as ba
from batch_assets.limits import MAX_MESSAGE_CHARS
from batch_assets_tests.support.paths import UNCHANGED, load, on_each_path, reasons, refused, row_data
from batch_assets_tests.support.tables import archived, numbers, pipeline, written

ONE_BATCH = ba.Control(max_batch_size=100_000)
TRIGGERS = {
    "sqlite": [
        "create trigger t before insert on dst when new.name = 'nope' begin select raise(fail, 'not that'); end",
    ],
    "postgresql": [
        "create function t() returns trigger language plpgsql as "
        "$$ begin if new.name = 'nope' then raise 'not that'; end if; return new; end $$",
        "create constraint trigger t after insert on dst initially deferred for each row execute function t()",
    ],
    "mariadb": [
        "create trigger t before insert on dst for each row if new.name = 'nope' then "
        "signal sqlstate '45000' set message_text = 'not that', mysql_errno = 30001; end if",
    ],
}


@pytest.mark.parametrize("mode", ["insert", "upsert"])
def test_each_kind_of_refusal_costs_one_row(db, mode):
    lite, deferred = db.kind == "sqlite", "" if db.kind == "mariadb" else "deferrable initially deferred"
    db.execute(
        "create table parents (id integer primary key)",
        "insert into parents values (1)",
        "create table src (id integer primary key, code integer, parent integer, name text, amount text)",
        f"""create table dst (id integer primary key, code integer unique, parent integer,
            name {"text check (length(name) < 6)" if lite else "varchar(5)"} not null,
            amount integer check (amount > 0),
            foreign key (parent) references parents (id) {deferred}) {"strict" * lite}""",
        *TRIGGERS[db.kind],
    )
    bad = {
        2: ((1, 1, "a", "1"), "unique|duplicate"),
        3: ((3, 9, "a", "1"), "foreign key"),
        5: ((5, 1, "a", "-1"), "check|constraint"),
        6: ((6, 1, None, "1"), "null"),
        20: ((20, 1, "too long", "1"), "too long|length"),
        21: ((21, 1, "nope", "1"), "not that"),
        40: ((40, 1, "a", "many"), "amount"),
    }
    db.insert("src", [(id, *(bad[id][0] if id in bad else (id, 1, "good", "1"))) for id in range(1, 41)])
    for path, counts in on_each_path(db, control=ONE_BATCH, target=ba.Table("dst", mode=mode)):
        assert (counts, written(db)) == ((33, 0, 7), [id for id in range(1, 41) if id not in bad])
        said, rows = reasons(db, path), row_data(db, path)
        for id, (values, words) in bad.items():
            assert any(word in said[str(id)].lower() for word in words.split("|")), said
            assert tuple(rows[str(id)].values()) == (id, *values)


def test_refusals_among_rows_of_any_width_keep_their_keys(db):
    db.execute(
        "create table src (id integer primary key, name text)",
        "create table dst (id integer check (id % 97 not in (2, 3)), name text)",
    )
    db.insert("src", [(id, "x" * (id * 7919 % 1900)) for id in range(1, 1001)])
    bad = [id for id in range(1, 1001) if id % 97 in (2, 3)]
    for path, _ in on_each_path(db, control=ONE_BATCH, chunk_size=400):
        assert list(reasons(db, path)) == list(map(str, bad))
        assert written(db) == sorted(set(range(1, 1001)) - set(bad))


def test_the_collector_gets_the_refused_row_that_is_archived(postgres):
    postgres.execute(
        "create sequence reads",
        "create view src as select id, nextval('reads') as n from generate_series(1, 5) id",
        "create table dst (id integer check (id <> 2), n bigint)",
    )
    seen = {}

    def collect(chunk):
        seen.update((each.key, each.row) for each in chunk.rejects)

    assert load(postgres, source=ba.Table("src", key="id"), collector=collect, control=ONE_BATCH) == (4, 0, 1)
    assert seen == row_data(postgres)


def test_nothing_is_counted_or_called_twice(db):
    numbers(db, 30)
    db.execute("create unique index once on dst (id)", "insert into dst values (5, 'there')")
    calls = []

    def process(row):
        calls.append(row["id"])
        return row if row["id"] % 3 else None

    assert load(db, process=process, control=ONE_BATCH) == (19, 10, 1)
    assert calls == list(range(1, 31))


def test_a_child_may_stand_before_its_parent(db):
    db.execute(
        "create table src (id integer primary key, boss integer)",
        "create table dst (id integer primary key, boss integer, "
        "foreign key (boss) references dst (id) on delete cascade)",
        "insert into src values (1, 3), (2, 4), (3, 2), (4, null), (5, 99), (6, 5), (7, 7)",
    )
    for path, _ in on_each_path(db, control=ONE_BATCH):
        assert (written(db), sorted(reasons(db, path))) == ([1, 2, 3, 4, 7], ["5", "6"])


def test_a_deferred_unique_constraint(postgres):
    numbers(postgres, 4)
    postgres.execute(
        "update src set name = 'same' where id < 4", "alter table dst add unique (name) initially deferred"
    )
    for path, _ in on_each_path(postgres, control=ONE_BATCH):
        assert (written(postgres), list(reasons(postgres, path))) == ([1, 4], ["2", "3"])


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_a_row_that_is_passed_over_is_not_counted_as_written(kind, request):
    db = request.getfixturevalue(kind)
    numbers(db, 4)
    if kind == "sqlite":
        db.execute(
            "drop table dst",
            "create table dst (id integer, name text unique on conflict replace)",
            "create trigger t before insert on dst when new.id = 2 begin select raise(ignore); end",
        )
    else:
        db.execute(
            "create unique index on dst (name)",
            "create function t() returns trigger language plpgsql as "
            "$$ begin if new.id = 2 then return null; end if; return new; end $$",
            "create trigger t before insert on dst for each row execute function t()",
        )
    db.execute("update src set name = 'same' where id > 2")
    for path, counts in on_each_path(db, control=ONE_BATCH):
        assert (counts, written(db)) == ((2, 0, 2), [1, 3])
        assert "passed over" in reasons(db, path)["2"]


def assert_fails_and_rejects_nothing(db, url, words, **options):
    for path, process in UNCHANGED.items():
        summary = ba.run(pipeline(path, process=process, control=ONE_BATCH, **options), url, raise_on_error=False)
        assert (summary.status, summary.rows.written, summary.rows.rejected) == ("FAILED", 0, 0)
        assert words in summary.error
        assert archived(db, name=path.upper()) == []


@pytest.mark.parametrize("kind", ["postgres", "mariadb"])
def test_no_permission(kind, request):
    db = request.getfixturevalue(kind)
    numbers(db, 4)
    name = db.url.rpartition("/")[2]
    user = f"loader_{name}"
    url = db.url.replace("//postgres@", f"//{user}@").replace("//root@", f"//{user}@")
    if kind == "postgres":
        db.execute(
            f"create user {user}", f"grant create on schema public to {user}", f"grant select on src, dst to {user}"
        )
        target, grant = ba.Table("dst"), f"grant insert on dst to {user}"
    else:
        db.execute(
            f"create database {name}_other",
            f"rename table dst to {name}_other.dst",
            f"create user {user}@'127.0.0.1'",
            f"grant all on {name}.* to {user}@'127.0.0.1'",
            f"grant select on {name}_other.dst to {user}@'127.0.0.1'",
        )
        target, grant = (
            ba.Table("dst", schema=f"{name}_other"),
            f"grant insert on {name}_other.dst to {user}@'127.0.0.1'",
        )
    assert_fails_and_rejects_nothing(db, url, "denied", target=target)
    db.execute(grant)
    assert ba.run(pipeline("sql", process=UNCHANGED["sql"], target=target), url).rows.written == 4


def test_a_dropped_table(db):
    numbers(db, 4)

    def drop(row):
        db.execute("drop table if exists dst")
        return row

    summary = ba.run(pipeline(process=drop, control=ONE_BATCH), db.url, raise_on_error=False)
    assert (summary.status, summary.rows.rejected, summary.rows.pending) == ("FAILED", 0, 4)
    assert "dst" in summary.error


def test_a_full_disk(sqlite):
    numbers(sqlite, 20)
    sqlite.execute("update src set name = hex(zeroblob(50000))")

    def limit(connection, record):
        connection.execute("pragma max_page_count = 800")

    sa.event.listen(sa.Engine, "connect", limit)
    try:
        assert_fails_and_rejects_nothing(sqlite, sqlite.url, "full")
    finally:
        sa.event.remove(sa.Engine, "connect", limit)
    assert load(sqlite, "copy") == (20, 0, 0)


def test_a_table_that_cannot_roll_back_is_refused(mariadb):
    numbers(mariadb, 4)
    mariadb.execute("alter table dst engine = MyISAM")
    refused(mariadb, "MyISAM engine, which cannot roll back.*ENGINE=InnoDB")
    assert written(mariadb) == []


def test_a_long_message_is_cut_and_marked(db):
    numbers(db, 2)

    def process(row):
        if row["id"] == 1:
            raise ba.Reject("😀\0\ud800" * 10_000)
        return row

    assert load(db, process=process) == (1, 0, 1)
    message = reasons(db)["1"]
    assert MAX_MESSAGE_CHARS - 50 < len(message) <= MAX_MESSAGE_CHARS
    assert "cut" in message[-50:]
