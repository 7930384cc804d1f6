"""Policies, triggers, deferrable keys and packet limits: each row is loaded, or rejected by its key."""

from hashlib import md5

import pytest

import batch_assets as ba
from batch_assets_tests.support.paths import BETWEEN_DATABASES, load, on_each_path, reasons, refused, replay, row_data
from batch_assets_tests.support.tables import numbers, pipeline, written
from batch_assets_tests.targets.test_table_refusals import ONE_BATCH, assert_fails_and_rejects_nothing
from batch_assets_tests.verification.checks import findings, report


def trigger(db, body, when="before insert on dst", options=""):
    db.execute(
        f"create or replace function t() returns trigger language plpgsql {options} as "
        f"$$ declare n int; begin {body} end $$",
        f"create or replace trigger t {when} for each row execute function t()",
    )


@pytest.mark.parametrize("mode", ["insert", "upsert", "update"])
def test_a_row_that_breaks_a_policy(postgres, mode):
    numbers(postgres, 5)
    postgres.execute(
        "alter table dst add primary key (id), enable row level security",
        "create policy open on dst using (true) with check (name <> 'name 2')",
        "create policy strict on dst as restrictive using (true) with check (name <> 'name 4')",
    )
    _, user = postgres.user("all on src, dst")
    reset = ["truncate dst", *["insert into dst select id, 'old' from src"] * (mode != "insert")]
    for path, counts in on_each_path(user, *reset, target=ba.Table("dst", mode=mode), control=ONE_BATCH):
        assert (counts, postgres.column("select id from dst where name <> 'old' order by 1")) == ((3, 0, 2), [1, 3, 5])
        assert {key: "security policy" in why for key, why in reasons(postgres, path).items()} == {"2": True, "4": True}


def test_no_policy_is_a_missing_permission(postgres):
    numbers(postgres, 3)
    postgres.execute("alter table dst enable row level security")
    assert_fails_and_rejects_nothing(postgres, postgres.user("all on src, dst")[1].url, "no policy lets this user")


def test_a_permission_that_only_one_row_needs(postgres):
    numbers(postgres, 5)
    postgres.execute(
        "create table audit (id int)",
        "alter table dst enable row level security",
        "create policy p on dst using (true) with check (id <> 1)",
    )
    trigger(postgres, "if new.id = 4 then insert into audit values (4); end if; return new;")
    assert_fails_and_rejects_nothing(postgres, postgres.user("all on src, dst")[1].url, "denied for table audit")


def test_a_trigger_that_trips_over_a_row(served):
    numbers(served, 6)
    served.execute("create table codes (id int)", "insert into codes values (1), (3), (3), (4), (5), (6)")
    if served.kind == "postgresql":
        words = {"2": "no rows", "3": "more than one row", "4": "not four", "5": "case not found"}
        trigger(
            served,
            "select id into strict n from codes where id = new.id; assert n <> 4, 'not four'; "
            "case when n <> 5 then return new; end case;",
        )
    else:
        words = {"3": "more than one row", "5": "case not found"}
        served.execute(
            "create trigger t before insert on dst for each row begin declare n int; "
            "select id into n from codes where id = new.id; case when new.id <> 5 then set n = 0; end case; end"
        )
    for path, _ in on_each_path(served, control=ONE_BATCH):
        assert written(served) == [id for id in range(1, 7) if str(id) not in words]
        assert {key: words[key] in why.lower() for key, why in reasons(served, path).items()} == dict.fromkeys(
            words, True
        )


@pytest.mark.parametrize("key", ["primary key (id) deferrable", "unique (id) initially deferred"])
def test_an_upsert_on_a_deferrable_key(postgres, key):
    postgres.execute(
        "create table src (n int primary key, id int, name text)",
        f"create table dst (id int, name text unique, kept text default 'new', {key})",
        "insert into src values (1, 1, 'a'), (2, 2, 'b'), (3, 2, 'c'), (4, 4, 'd'), (5, 4, 'e'), (6, 6, 'taken')",
    )
    reset = "delete from dst", "insert into dst values (1, 'x', 'old'), (3, 'taken', 'old')"
    for path, counts in on_each_path(
        postgres, *reset, target=ba.Table("dst", mode="upsert", key="id"), control=ONE_BATCH, chunk_size=2
    ):
        assert (counts, list(reasons(postgres, path))) == ((5, 0, 1), ["6"])
        expected = [(1, "a", "old"), (2, "c", "new"), (3, "taken", "old"), (4, "e", "new")]
        assert postgres.rows("select * from dst order by id") == expected
    postgres.execute(*reset)
    assert load(postgres, target=ba.Table("dst", mode="upsert", key="id"), control=ONE_BATCH) == (5, 0, 1)
    assert postgres.rows("select * from dst order by id") == expected


ROUTE = "insert into child values (new.*); return null;"


@pytest.mark.parametrize(
    ("body", "in_child", "rejected"),
    [
        (ROUTE, [1, 2, 3, 4], []),
        (f"if new.id = 1 then return new; elsif new.id = 2 then return null; end if; {ROUTE}", [3, 4], ["2"]),
        (f"if new.id = 3 then new.name := null; end if; {ROUTE}", [1, 2, 4], ["3"]),
    ],
)
def test_a_trigger_that_routes_rows_to_a_child(postgres, body, in_child, rejected):
    numbers(postgres, 4)
    postgres.execute("create table child (name varchar(50) not null) inherits (dst)")
    trigger(postgres, body)
    for path, counts in on_each_path(postgres, control=ONE_BATCH):
        assert (counts[0], list(reasons(postgres, path))) == (len(written(postgres)), rejected)
        assert postgres.column("select id from child order by id") == in_child


def test_children_that_are_made_as_rows_come(postgres):
    numbers(postgres, 4)
    trigger(
        postgres,
        "execute format('create table if not exists c%s () inherits (dst)', new.id % 2); "
        "execute format('insert into c%s select ($1).*', new.id % 2) using new; return null;",
    )
    assert (load(postgres), postgres.column("select id from c1 order by 1")) == ((4, 0, 0), [1, 3])
    assert (report(pipeline(), postgres).exit_code, findings(pipeline(), postgres)) == (0, [])


def test_routing_that_cannot_be_counted_is_refused_with_a_way_out(postgres):
    numbers(postgres, 4)
    postgres.execute("create table child (like dst)")
    trigger(postgres, ROUTE)
    refused(postgres, "trigger t of public.dst .* returns NULL.*INSTEAD OF")
    postgres.execute("alter table child inherit dst")
    trigger(postgres, f"{ROUTE} exception when unique_violation then return null;")
    refused(postgres, "returns NULL")
    postgres.execute("create view door as select * from dst")
    trigger(postgres, "insert into child values (new.*); return new;", "instead of insert on door")
    assert (load(postgres, target=ba.Table("door")), written(postgres)) == ((4, 0, 0), [1, 2, 3, 4])


@pytest.mark.services
def test_a_blob_of_more_than_half_a_packet(mariadb):
    assert mariadb.value("select @@max_allowed_packet") == 16 * 2**20
    mariadb.execute(
        "create table src (id int primary key, data longblob)",
        "create table dst (like src)",
        "insert into src values (1, 'a'), (2, repeat(x'0027ff', 3000000)), (3, 'c')",
    )
    expected = [md5(each).hexdigest() for each in (b"a", b"\0'\xff" * 3_000_000, b"c")]
    for _, counts in on_each_path(mariadb, control=ONE_BATCH):
        assert (counts, mariadb.column("select md5(data) from dst order by id")) == ((3, 0, 0), expected)


@pytest.fixture
def small_packets(mariadb):
    before = mariadb.value("select @@max_allowed_packet")
    mariadb.execute("set global max_allowed_packet = 131072")
    yield mariadb
    mariadb.execute(f"set global max_allowed_packet = {before}")


@pytest.mark.parametrize("mode", ["insert", "upsert"])
def test_a_value_larger_than_a_packet_is_rejected_and_can_be_replayed(small_packets, sqlite, mode):
    db, text = small_packets, "'😀\\%s" * 15_000
    rows = [(1, b"\0" * 131_072, text), (2, b"x" * 131_073, "b"), (3, b"\0" * 100_000, "no"), (4, b"", "d")]
    sqlite.execute("create table src (id int primary key, data blob, note text)")
    sqlite.insert("src", rows)
    db.execute("create table dst (id int primary key, data longblob, note longtext check (note <> 'no'))")
    options = {"source": ba.Table("src", url=sqlite.url), "target": ba.Table("dst", mode=mode), "control": ONE_BATCH}
    reset = ["delete from dst", *["insert into dst (id) values (1)"] * (mode == "upsert")]
    for path, _ in on_each_path(db, *reset, paths=BETWEEN_DATABASES, **options):
        assert db.rows("select * from dst order by id") == [rows[0], rows[3]]
        assert list(reasons(db, path)) == ["2", "3"]
        assert "'data' has 131,073 bytes, more than max_allowed_packet" in reasons(db, path)["2"]
        assert row_data(db, path)["2"] == {
            "id": 2,
            "data": None,
            "note": "b",
            "_unread": "too large to be kept here: data",
        }
    db.execute("set global max_allowed_packet = 1048576")
    assert replay(db, pipeline("copy", **options)).rows.rejected == 1
    assert db.rows("select * from dst where id = 2") == [rows[1]]
