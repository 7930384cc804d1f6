"""What an old MariaDB or MySQL database may hold, and how its server may be set."""

import pytest

import batch_assets as ba
from batch_assets.databases.mariadb import infile
from batch_assets.targets.table.paths import frame
from batch_assets_tests.support.paths import BETWEEN_DATABASES, UNCHANGED, load
from batch_assets_tests.support.tables import archived, pipeline

pytestmark = pytest.mark.services
ONE_CHUNK = ba.Control(parallel=1, max_loops=1)


@pytest.fixture(autouse=True)
def _few_rows_are_many(monkeypatch):
    monkeypatch.setattr(frame, "FEWEST_ROWS", 2)
    monkeypatch.setattr(infile, "FEWEST_ROWS", 2)


def store_bytes(mariadb, charset, *values):
    """By a change of the column's type, in which MariaDB checks little. MySQL refuses most bad bytes even so."""
    mariadb.execute("create table src (id int primary key, v varbinary(9))")
    mariadb.insert("src", list(enumerate(values, 1)))
    try:
        mariadb.execute(f"alter table src modify v varchar(9) charset {charset}")
    except Exception as error:
        if "mariadb" in mariadb.value("select version()").lower():
            raise
        pytest.skip(f"this server does not store them: {error}")


@pytest.mark.parametrize("path", BETWEEN_DATABASES)
@pytest.mark.parametrize(
    ("charset", "good", "bad"),
    [("ascii", "a?b", b"A\xe9B"), ("cp1250", "Łó?", b"A\x81B"), ("utf8mb4", "😀?", b"\xed\xa0\xbd\xed\xb8\x80")],
)
def test_a_byte_that_is_no_character_rejects_its_row(mariadb, postgres, path, charset, good, bad):
    store_bytes(mariadb, charset, good.encode(charset.removesuffix("mb4")), None, b"", bad)
    postgres.execute("create table dst (id int primary key, v text)")
    options = {"source": ba.Table("src", url=mariadb.url), "process": UNCHANGED[path], "control": ONE_CHUNK}
    assert load(postgres, **options) == (3, 0, 1)
    assert postgres.rows("select * from dst order by id") == [(1, good), (2, None), (3, "")]
    [(key, field, message)] = archived(postgres, "SOURCE_KEY, FIELD, MESSAGE")
    assert (key, field) == ("4", "v")
    assert "not valid Unicode" in message
    assert ba.verify(pipeline(**options), postgres.url)


@pytest.mark.parametrize("path", UNCHANGED)
def test_nor_does_it_become_a_question_mark_in_its_own_database(mariadb, path):
    store_bytes(mariadb, "cp1250", b"\xa3?", b"A\x81B")
    mariadb.execute("create table dst (id int primary key, v varchar(9) charset utf8mb4)")
    assert load(mariadb, process=UNCHANGED[path], control=ONE_CHUNK) == (1, 0, 1)
    assert mariadb.rows("select * from dst") == [(1, "Ł?")]
    assert archived(mariadb, "SOURCE_KEY, FIELD") == [("2", "v")]


def test_nor_in_a_query(mariadb, sqlite):
    store_bytes(mariadb, "cp1250", b"\xa3?", b"A\x81B")
    sqlite.execute("create table dst (id integer, v text)")
    assert load(sqlite, source=ba.Query("select id, v from src", key="id", url=mariadb.url)) == (1, 0, 1)
    assert sqlite.rows("select * from dst") == [(1, "Ł?")]


@pytest.mark.parametrize("path", UNCHANGED)
def test_a_key_in_such_a_character_set_keeps_its_order(mariadb, path):
    keys = ["a", "B", "c?", "Ł", "ó", "z", "Ż"]
    mariadb.execute(*(f"create table {name} (id varchar(9) charset cp1250 primary key)" for name in ("src", "dst")))
    mariadb.insert("src", [(key,) for key in keys])
    options = {"process": UNCHANGED[path], "chunk_size": 2, "control": ba.Control(max_batch_size=3)}
    assert load(mariadb, **options) == (7, 0, 0)
    assert sorted(mariadb.column("select id from dst")) == sorted(keys)
    assert ba.verify(pipeline(**options), mariadb.url)


@pytest.mark.parametrize("path", ["copy", "rows"])
def test_a_time_beyond_a_day_is_the_same_as_text(mariadb, db, path):
    times = ["-01:00:00", "25:30:00", "838:59:59", "08:00:00", "-00:00:00.250000"]
    mariadb.execute("create table src (id int primary key, v time(6))")
    mariadb.insert("src", list(enumerate(times)))
    db.execute("create table dst (id int primary key, v varchar(30))")
    options = {"source": ba.Table("src", url=mariadb.url), "process": UNCHANGED[path]}
    assert load(db, **options) == (5, 0, 0)
    assert db.column("select v from dst order by id") == times
    assert ba.verify(pipeline(**options), db.url)
    db.execute("update dst set v = '-1 day, 23:00:00' where id = 0")
    assert ba.verify(pipeline(**options), db.url).differences["changed"] == 1


def test_a_server_whose_checks_are_off(mariadb, caplog):
    mariadb.execute(
        "create table src (id int primary key, v int)",
        "create table dst (id int primary key, v int unique)",
        "insert into src values (1, 1), (2, 2), (3, 1), (4, 4)",
        "set global unique_checks = 0, global foreign_key_checks = 0",
    )
    try:
        assert load(mariadb, control=ONE_CHUNK) == (3, 0, 1)
    finally:
        mariadb.execute("set global unique_checks = 1, global foreign_key_checks = 1")
    assert mariadb.column("select id from dst order by id") == [1, 2, 4]
    assert caplog.text.count("foreign_key_checks off") == 1
