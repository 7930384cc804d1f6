"""What MySQL has, or lacks, that MariaDB does not."""

import json
from contextlib import contextmanager
from urllib.parse import quote

import pytest

import batch_assets as ba
from batch_assets_tests.migration import test_new_keys
from batch_assets_tests.support.db import Db
from batch_assets_tests.support.paths import BETWEEN_DATABASES, UNCHANGED, fails, load, on_each_path, reasons, refused
from batch_assets_tests.support.tables import archived, failing_once_at, numbers, pipeline, written

pytestmark = pytest.mark.services
ONE_BATCH = ba.Control(max_batch_size=1000)


@contextmanager
def globally(db, setting, value):
    db.execute(f"set global {setting} = {value}")
    try:
        yield
    finally:
        db.execute(f"set global {setting} = default")


def test_json_is_kept_or_its_row_is_rejected(mysql):
    kept = ['{"b": 1.10, "a": [18446744073709551615, 1e2, "é"]}', "null", '"0.12345678901234567890"']
    changed = ["{", "", '{"a": 1, "a": 2}', "[0.12345678901234567890]", "18446744073709551617", "1e999", "NaN"]
    changed += ["[" * 101 + "]" * 101, '"\\ud800"']
    mysql.execute("create table src (id int primary key, v text)", "create table dst (id int, v json)")
    mysql.insert("src", enumerate([*kept, *changed]))
    for path, _ in on_each_path(mysql, control=ONE_BATCH):
        assert [*map(json.loads, mysql.column("select v from dst order by id"))] == [*map(json.loads, kept)]
        assert archived(mysql, "FIELD", path.upper()) == [("v",)] * len(changed)
        assert ba.verify(pipeline(path, process=UNCHANGED[path]), mysql.url).verified


def test_no_double_in_json_changes(mysql, sqlite):
    """MySQL's parser misses the nearest double for some of these."""
    doubles = [number / 7 * 10.0 ** (number % 40 - 20) for number in range(300)]
    sqlite.execute("create table src (id integer primary key, v text)")
    sqlite.insert("src", [(id, f"[{each!r}]") for id, each in enumerate(doubles)])
    mysql.execute("create table dst (id int, v json)")
    load(mysql, source=ba.Table("src", url=sqlite.url))
    stored = mysql.rows("select id, v from dst")
    assert len(stored) > 150
    assert [json.loads(text) for _, text in stored] == [[doubles[id]] for id, _ in stored]


def test_documents_larger_than_the_sort_buffer(mysql):
    mysql.execute(
        "create table src (id int primary key, v json)",
        "create table dst (id int, v json, check (id <> 2))",
        *(f"insert into src values ({id}, json_array(repeat('x', 2000000)))" for id in (1, 2, 3)),
    )
    for path, counts in on_each_path(mysql, control=ONE_BATCH):
        assert (counts, mysql.column("select length(v) from dst")) == ((2, 0, 1), [2_000_004] * 2)
        assert ba.verify(pipeline(path, process=UNCHANGED[path]), mysql.url).verified


def test_a_query_may_name_its_chunk_more_than_once(mysql):
    numbers(mysql, 4)
    query = """select a.id, concat('ba_chunk', {load}, ':x%', (select max(ba_chunk.id) from {chunk})) as name
        from {chunk} a join {chunk} as b on b.id = a.id + 1 where a.id in (select id from {chunk} where id > 1)"""
    assert load(mysql, process=ba.Sql(query), control=ONE_BATCH) == (2, 2, 0)
    assert mysql.rows("select * from dst order by id") == [(id, "ba_chunkdefault:x%4") for id in (2, 3)]
    twice = "with c as (select * from {chunk}) select a.* from c a join c b using (id)"
    fails(mysql, "MySQL cannot read .* WITH", "q", process=ba.Sql(twice))


def test_a_server_that_requires_primary_keys(mysql):
    numbers(mysql, 4)
    with globally(mysql, "sql_require_primary_key", "on"):
        for _, counts in on_each_path(mysql, paths=["copy", "sql"]):
            assert (counts, written(mysql)) == ((4, 0, 0), [1, 2, 3, 4])
        assert load(mysql, process=ba.Sql("select id, name from {chunk}")) == (4, 0, 0)


def test_invisible_primary_keys_and_indexes_on_expressions(mysql):
    with globally(mysql, "sql_generate_invisible_primary_key", "on"):
        mysql.execute(
            "create table src (id int, name varchar(9), unique ((id + 1)))",
            "create table dst (id int, name varchar(9), unique ((lower(name))))",
            "insert into src values (1, 'a'), (2, 'A'), (3, 'c')",
        )
        for _, counts in on_each_path(mysql, control=ONE_BATCH):
            assert (counts, written(mysql)) == ((2, 0, 1), [1, 3])


def test_a_zero_date_from_earlier_times_costs_only_its_row(mysql):
    mysql.execute(
        "set sql_mode = ''",
        "create table src (id int primary key, day date not null default '0000-00-00')",
        "create table dst (id int, day date)",
        "insert into src values (1, '2024-01-01'), (2, '0000-00-00'), (3, '2024-00-00')",
    )
    for path, _ in on_each_path(mysql, control=ONE_BATCH):
        assert (written(mysql), list(reasons(mysql, path))) == ([1], ["2", "3"])


@pytest.mark.parametrize(("password", "options"), [("p@ss", "?ssl_disabled=true"), ("pässwörd", ""), ("пароль", "")])
def test_a_user_with_a_password(mysql, password, options):
    numbers(mysql, 2)
    name = mysql.url.rpartition("/")[2]
    needs = "none" if options else "ssl"
    mysql.execute(
        f"create user {name} identified with caching_sha2_password by '{password}' require {needs}",
        f"grant all on {name}.* to {name}",
    )
    refused(Db(mysql.url.replace("root@", f"{name}:wr%C3%B6ng@")), r"Cannot connect to mysql://.*:\*\*\*@.*denied")
    own = Db(mysql.url.replace("root@", f"{name}:{quote(password)}@") + options)
    assert load(own, process=UNCHANGED["sql"]) == (2, 0, 0)


def test_messages_name_mysql(mysql, sqlite):
    sqlite.execute("create table src (id integer primary key, v real)", "insert into src values (1, 9e999), (2, 1)")
    mysql.execute("create table dst (id int, v double)")
    refused(mysql, "does not exist in mysql://", "q")
    for path, _ in on_each_path(mysql, paths=BETWEEN_DATABASES, source=ba.Table("src", url=sqlite.url)):
        assert "MySQL stores only" in reasons(mysql, path)["1"]


def test_a_source_that_was_pinned_as_mariadb_is_the_same(mysql, sqlite):
    numbers(mysql, 4)
    sqlite.execute("create table dst (id integer, name text)")
    options = {"source": ba.Table("src", url=mysql.url), "process": failing_once_at(3), "chunk_size": 1}
    fails(sqlite, "broken", **options)
    sqlite.execute("update ba_loads set pins = replace(pins, 'mysql://', 'mariadb://')")
    assert "mariadb://127.0.0.1" in sqlite.value("select pins from ba_loads")
    assert load(sqlite, **options) == (4, 0, 0)


@pytest.mark.parametrize("keyed", [True, False])
def test_stamps_with_a_condition_that_reads_the_source(mysql, keyed):
    numbers(mysql, 6, stamped=True, keyed=keyed)
    mysql.execute("update src set batchid = 99")
    where = "id in (select id + 2 from src where name <> {load}) and exists (select 1 from src s where s.id > src.id)"
    control = ba.Control(where=where, max_batch_size=2)
    assert load(mysql, source=ba.Table("src", stamp=True), control=control) == (3, 0, 0)
    assert mysql.column("select batchid from src order by id") == [None, None, 1, 1, 2, None]
    assert written(mysql) == [3, 4, 5]


def test_a_default_that_makes_a_uuid_gives_new_keys(mysql):
    ba.run(test_new_keys.create(mysql, "char(36) default (uuid()) primary key"), mysql.url)
    test_new_keys.assert_mapped(mysql)
