"""Every row once, whatever the key."""

import time
from uuid import UUID

import pytest

import batch_assets as ba
from batch_assets.limits import CHUNK_BYTES, MAX_BATCHES
from batch_assets_tests.support.db import Db
from batch_assets_tests.support.paths import UNCHANGED, fails, load, on_each_path, reasons, refused, replay, row_data
from batch_assets_tests.support.tables import failing_once_at, numbers, pipeline, written

WORDS = ["'b'", "'A'", "'é'", "'Z z'", "''", "'_'", "'10'", "'9'", "'it''s %'"]
IDS = [f"'{UUID(int=n * 0x1C71C71C71C71C71C71C71C71C71C71C % 2**128, version=1)}'" for n in (3, 1, 8, 2, 7, 4, 6, 5, 0)]
BYTES = ["", "00", "0000", "ff", "27", "5c", "80", "c3", "20"]
MOMENTS = [f"'2024-10-27 0{n // 3}:{n % 3}0:00.00000{n}'" for n in range(9)]
SHARED = {
    "bigint": ["1", "5000000000000000000", "7000000000000000000", *map(str, range(-3, 1)), "8", "9007199254740993"],
    "date": [f"'{year}-01-01'" for year in range(1999, 2008)],
    "double precision": ["0.1", "0.30000000000000004", "0.3", "-1e300", "1e-300", "0", "1", "2", "3"],
}
KEYS = {
    "sqlite": {
        "text collate nocase": WORDS,
        "text collate rtrim": WORDS,
        "blob": [f"x'{each}'" for each in BYTES],
        "": ["1", "2.5", "'a'", "'10'", "x'00'", "-1", "''", "11", "'B'"],
    },
    "postgresql": {
        'text collate "und-x-icu"': WORDS,
        "text collate caseless": WORDS,
        "char(8)": WORDS,
        "uuid": IDS,
        "bytea": [f"'\\x{each}'" for each in BYTES],
        "timestamptz": [each[:-1] + "Z'" for each in MOMENTS],
        "numeric": [f"12345678901234567890.{n}" for n in range(9)],
        "timestamp": ["'-infinity'", "'infinity'", "'0044-03-15 BC'", *MOMENTS[:6]],
        "word": WORDS,
    },
    "mariadb": {
        "varchar(9) collate utf8mb4_general_ci": WORDS,
        "varchar(9) collate latin1_german2_ci": WORDS,
        "uuid": IDS,
        "varbinary(4)": [f"x'{each}'" for each in BYTES],
        "timestamp(6)": MOMENTS,
        "decimal(30,1)": [f"12345678901234567890.{n}" for n in range(9)],
        f"enum({', '.join(WORDS)})": WORDS,
    },
}


def slow_at(*ids):
    """Outlasts a `chunk_seconds` of 0.02, so that the checkpoint stands in the middle of what was read."""
    return lambda row: time.sleep(0.03 * (row["id"] in ids)) or row


def test_keys_of_every_type(db):
    if db.kind == "postgresql":
        db.execute(
            "create collation caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false)",
            f"create type word as enum ({', '.join(WORDS)})",
            f"alter database {db.url.rpartition('/')[2]} set timezone = 'Europe/Berlin'",
        )
    db.execute("create table dst (id integer check (id <> 4))")
    for number, (type, values) in enumerate((SHARED | KEYS[db.kind]).items()):
        if db.is_mysql and type == "uuid":
            continue
        print(type)
        name = f"src{number}"
        db.execute(
            "delete from dst",
            f"create table {name} (k {type} not null, id integer, {'unique' if number % 2 else 'primary key'} (k))",
            f"insert into {name} values {', '.join(f'({value}, {id})' for id, value in enumerate(values))}",
        )
        seen, broken = [], failing_once_at(6)
        options = {"source": ba.Table(name), "control": ba.Control(parallel=1, max_batch_size=5), "chunk_size": 2}
        declared = pipeline(name, process=lambda row, s=seen, b=broken: s.append(row["id"]) or b(row), **options)
        assert ba.run(declared, db.url, raise_on_error=False).status == "FAILED"
        assert ba.run(declared, db.url).rows.rejected == 1
        order = "concat(k)" if type.startswith("enum") else "k"
        assert list(dict.fromkeys(seen)) == db.column(f"select id from {name} order by {order}")
        assert written(db) == [0, 1, 2, 3, 5, 6, 7, 8]
        # A replay finds the row again by its archived key.
        db.execute(f"update {name} set id = 40 where id = 4")
        assert replay(db, declared).rows.written == 9


@pytest.mark.parametrize("stamped", [False, True])
def test_a_composite_key(db, stamped):
    stamp = ", batchid text" * stamped
    db.execute(
        f"create table src (id integer, a varchar(9), b date, c integer{stamp}, primary key (a, b, c))",
        "create table dst (id integer check (id <> 5), a text, b date, c integer)",
    )
    db.insert("src (id, a, b, c)", [(n, "bAc"[n % 3], f"2024-01-0{1 + n % 2}", -n) for n in range(24)])
    for path, counts in on_each_path(db, control=ba.Control(max_batch_size=7), chunk_size=3):
        assert (counts, written(db)) == ((23, 0, 1), [n for n in range(24) if n != 5])
        assert list(reasons(db, path)) == ['["c", "2024-01-02", -5]']
    db.execute("delete from dst")
    assert load(db, process=slow_at(0, 7, 11), chunk_seconds=0.02) == (23, 0, 1)
    assert len(set(written(db))) == 23


def test_batches_go_by_row_count(db):
    numbers(db, 15)
    db.execute("delete from src where id between 2 and 7")
    batches = []
    load(db, process=lambda row: batches.append(ba.current_batch().id), control=ba.Control(parallel=2, max_loops=1))
    assert batches == [1] * 5 + [2] * 4


def test_a_view_needs_a_key(db):
    numbers(db, 9, stamped=True)
    db.execute("create view odd as select id, upper(name) as name, batchid from src where id % 2 = 1")
    refused(db, "no primary key.*key=", source=ba.Table("odd"))
    refused(db, "no column di", source=ba.Table("odd", key="di"))
    refused(db, "stamp=True needs a table", source=ba.Table("odd", key="id", stamp=True))
    for _ in on_each_path(db, source=ba.Table("odd", key="id"), control=ba.Control(max_batch_size=2), chunk_size=1):
        assert db.rows("select * from dst order by id") == [(id, f"NAME {id}") for id in range(1, 10, 2)]
    assert db.value("select count(batchid) from src") == 0


def test_a_key_that_repeats_or_is_null_is_refused_before_any_write(db):
    numbers(db, 3, keyed=False)
    source = ba.Table("src", key="id")
    db.execute("insert into src values (2, 'again')")
    refused(db, "not unique: 2 repeats", source=source, chunk_size=2)
    db.execute("update src set id = null where name = 'again'")
    refused(db, "is NULL in 1 row", source=source, chunk_size=2)
    assert written(db) == []
    assert load(db, source=source, control=ba.Control(where="id is not null")) == (3, 0, 0)


def test_a_key_that_goes_bad_after_planning_loses_no_row(db):
    numbers(db, 6, keyed=False)
    options = {"source": ba.Table("src", key="id"), "control": ba.Control(max_batch_size=6), "chunk_size": 2}
    fails(db, "broken", process=failing_once_at(1), **options)
    db.insert("src", [(2, "again"), (2, "and again"), *[(None, "null")] * 3])
    assert ba.run(pipeline(**options), db.url).rows.drift == 2
    assert written(db) == [1, 2, 2, 2, 3, 4, 5, 6]


def test_a_chunk_never_ends_between_keys_that_compare_equal(sqlite):
    sqlite.execute(
        "create table src (k text collate nocase not null, id integer)",
        "create unique index exact on src (k collate binary)",
        "insert into src values ('a', 1), ('A', 2), ('b', 3)",
        "create table dst (id integer)",
    )
    options = {"process": slow_at(1, 2), "control": ba.Control(max_batch_size=3)}
    fails(sqlite, "(?i)key a is not unique", chunk_seconds=0.02, **options)
    assert load(sqlite, chunk_size=1, **options) == (3, 0, 0)


def test_a_stamped_table_needs_no_key(db, caplog):
    numbers(db, 9, stamped=True, keyed=False)
    db.execute("insert into src (id, name) values (1, 'name 1')", "create unique index once on dst (id)")
    for path, counts in on_each_path(db, control=ba.Control(max_batch_size=4), chunk_size=1):
        assert (counts, written(db)) == ((9, 0, 1), list(range(1, 10)))
        [(key, row)] = row_data(db, path).items()
        assert (key.partition(":")[0], row["id"]) == (str(row["batchid"]), 1)
    assert db.column("select count(*) from src group by batchid order by batchid") == [4, 4, 2]
    assert "An index on batchid" in caplog.text
    fails(db, r"Keep the column _row\.", process=ba.Sql("select id, name from {chunk}"))


@pytest.mark.parametrize("stamped", [False, True])
def test_rows_that_come_and_go_after_planning_are_drift(db, stamped):
    numbers(db, 9, stamped=stamped)
    options = {"control": ba.Control(parallel=1, max_batch_size=3)}
    fails(db, "broken", process=failing_once_at(4), **options)
    db.execute("delete from src where id in (5, 7)", "insert into src (id) values (20)")
    summary = ba.run(pipeline(**options), db.url)
    assert (summary.rows.source, summary.rows.drift, summary.rows.balanced) == (9, -2 if stamped else -1, True)
    assert written(db) == [1, 2, 3, 4, 6, 8, 9] + [20] * (not stamped)


@pytest.mark.parametrize("origin", ["sqlite", "postgres", "mariadb"])
def test_stamps_in_another_database(origin, request, tmp_path):
    source, db = request.getfixturevalue(origin), Db(f"sqlite:///{tmp_path}/t.db")
    numbers(source, 9, stamped=True)
    numbers(db, 0)
    options = {"source": ba.Table("src", url=source.url), "control": ba.Control(parallel=1, max_batch_size=3)}
    fails(db, "broken", process=failing_once_at(4), **options)
    assert source.column("select batchid from src order by id") == [1, 1, 1, 2, 2, 2, 3, 3, 3]
    for stamp in ("1", "null"):
        source.execute(f"update src set batchid = {stamp} where id = 5")
        fails(db, "overwritten", **options)
    source.execute("update src set batchid = 2 where id = 5")
    assert (load(db, **options), written(db)) == ((9, 0, 0), list(range(1, 10)))
    refused(db, "same database", "sql", process=UNCHANGED["sql"], **options)


def test_another_dialect_as_a_source(sqlite, tmp_path):
    duckdb = pytest.importorskip("duckdb")
    with duckdb.connect(tmp_path / "source.duckdb") as source:
        source.execute("""create table src as select i % 3 as a, i as id, 'n' || i as "My Name",
            (i / 4)::decimal(9, 2) as amount, date '2024-02-29' as day from range(1, 21) t (i)""")
    sqlite.execute('create table dst (id integer check (id <> 5), "My Name" text, amount text, day date)')
    url = f"duckdb:///{tmp_path}/source.duckdb"
    options = {"control": ba.Control(max_batch_size=7, where="id < 20"), "chunk_size": 3, "totals": "amount"}
    for path, counts in on_each_path(
        sqlite, paths=["copy", "rows", "frame"], source=ba.Table("src", url=url, key=["a", "id"]), **options
    ):
        assert (counts, list(reasons(sqlite, path))) == ((18, 0, 1), ["[2, 5]"])
        assert sqlite.rows("select * from dst where id = 6") == [(6, "n6", "1.50", "2024-02-29")]
    with pytest.raises(ba.ConfigurationError, match="can only be a source"):
        ba.run(pipeline(), url)


def test_wide_rows_make_chunks_smaller(db):
    kind, wide = {"sqlite": ("text", "hex(zeroblob(500000))"), "mariadb": ("longtext", "repeat('x', 1000000)")}.get(
        db.kind, ("text", "repeat('x', 1000000)")
    )
    db.execute(f"create table src (id integer primary key, name {kind})", "create table dst (id integer)")
    db.insert("src", [(id, "") for id in range(100)])
    db.execute(f"update src set name = {wide} where id >= 60")
    sizes = []
    measure = ba.Frame(lambda frame: sizes.append(frame["name"].str.len_bytes().sum()) or frame)
    assert load(db, process=measure, control=ba.Control(max_batch_size=100)) == (100, 0, 0)
    assert max(sizes) <= CHUNK_BYTES < sum(sizes)


def test_too_many_batches_are_refused(sqlite):
    numbers(sqlite, MAX_BATCHES + 1)
    refused(sqlite, "limit is 100,000", control=ba.Control(max_batch_size=1))
    refused(sqlite, "limit is 100,000", "groups", plan=ba.Groups("id"))
