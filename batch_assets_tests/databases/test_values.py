"""Values arrive unchanged, or their row is rejected."""

from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from uuid import UUID

import pytest

import batch_assets as ba
from batch_assets_tests.support.db import Db
from batch_assets_tests.support.paths import (
    BETWEEN_DATABASES,
    load,
    on_each_path,
    reasons,
    row_data,
)
from batch_assets_tests.support.tables import archived, written

AN_ID = "'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'"
TEXTS = ["''", "' it''s \"Zoë\" 😀\t\n%s :x '", "'NULL'"]
BIG = ["9007199254740993", "-9223372036854775808", "9223372036854775807"]
DOUBLES = ["0.1", "1.7976931348623157e308", "0.30000000000000004"]

# For each type, some values as SQL. A row of NULLs follows.
ORDINARY = {
    "sqlite": {
        "integer": BIG,
        "int": ["1", "1.5", "2"],
        "real": [*DOUBLES[:2], "9e999"],
        "text": [*TEXTS[:2], "'007'"],
        "varchar(2)": ["'longer than declared'", "'a   '"],
        "blob": ["x''", "x'00ff5c'"],
        "numeric": ["1", "0.1", "1e300"],
        "numeric(18,2)": ["12.5", "3", "-0.01"],
        "decimal(5,1)": ["1.25"],
        "decimal": ["9007199254740993"],
        "boolean": ["0", "1"],
        "bool": ["'t'", "'f'"],
        "date": ["'2024-02-29'", "'0001-01-01'"],
        "datetime": ["'2024-01-01 12:00:00'", "'2024-01-01 12:00:00.000001'"],
        "timestamp": ["'2024-01-01T12:00+02:00'", "'2024-01-01 12:00:00.5'"],
        "timestamp(0)": ["1700000000"],
        "time": ["'12:00+02:00'", "'12:00'"],
        "json": ["'{\"a\":  1.10}'"],
        "uuid": [AN_ID],
        "": ["'007'", "''"],
    },
    "postgresql": {
        "smallint": ["-32768", "0"],
        "integer": ["2147483647"],
        "bigint": BIG,
        "numeric(19,2)": ["12345678901234567.89", "0", "-0.01"],
        "numeric": ["1.10", "'NaN'", "1e60"],
        "numeric(50,20)": ["123456789012345678901234567890.12345678901234567891"],
        "real": ["0.1", "'NaN'", "3.4028235e38"],
        "float8": DOUBLES,
        "double precision": ["'-0'", "'-Infinity'", "5e-324"],
        "boolean": ["true", "false"],
        "text": [*TEXTS[:2], r"'\N \. \'"],
        "varchar(4)": ["'a   '", "'éééé'"],
        "char(4)": ["'a'", "''"],
        "bytea": ["''", r"'\x00ff5c'"],
        "uuid": [AN_ID],
        "date": ["'0001-01-01'", "'9999-12-31'"],
        "time": ["'00:00'", "'23:59:59.999999'"],
        "timetz": ["'12:00+02:00'"],
        "timestamp": ["'2024-03-31 02:30:00.000001'"],
        "timestamp(0)": ["'2024-01-01'"],
        "timestamptz": ["'2024-10-27 00:30Z'", "'2024-10-27 01:30Z'", "'1800-01-01 12:00+02:00'"],
        "interval": ["'1 year 2 mons -3 days 00:00:00.000001'", "'25 hours'"],
        "json": ['\'{"b":  1.10, "b": 2}\'', "'null'"],
        "jsonb": ["'{\"a\": 12345678901234567.890}'", "'null'", "'\"text\"'"],
        "xml": ["'<a b=\"1\"/>'"],
        "integer[]": ["'{}'", "'{{1,NULL},{3,4}}'", "'[0:1]={1,2}'"],
        "text[]": ['\'{"a,b","NULL",NULL,""}\''],
        "numeric(5,2)[]": ["'{1.10}'"],
        "date[]": ["'{2024-01-01}'"],
        "inet": ["'10.0.0.1'", "'10.0.0.1/8'"],
        "macaddr": ["'08:00:2b:01:02:03'"],
        "money": ["'12.34'"],
        "bit(3)": ["'101'"],
        "int4range": ["'[1,5)'", "'empty'"],
        "point": ["'(0.1,2)'"],
        "tsvector": ["'a:1 b'"],
        "mood": ["'sad'"],
        "pair": ["'(1,\"a b\")'", "'(,)'"],
        "positive": ["1.50"],
    },
    "mariadb": {
        "tinyint": ["-128", "0"],
        "boolean": ["1", "2"],
        "int unsigned": ["4294967295"],
        "bigint": BIG,
        "bigint unsigned": ["18446744073709551615"],
        "decimal(19,2)": ["12345678901234567.89", "0", "-0.01"],
        "decimal(65,30)": ["12345678901234567890123456789012345.000000000000000000000000000001", "1e-30"],
        "float": ["0.1", "16777215", "1.2345678"],
        "double": DOUBLES,
        "bit(1)": ["0", "1"],
        "bit(64)": ["18446744073709551615"],
        "year": ["2024", "0"],
        "text": [*TEXTS[:2], r"'\\ \0'"],
        "varchar(4)": ["'a   '", "'éééé'"],
        "varchar(4) character set latin1": ["'é€'"],
        "char(4)": ["'a'", "''"],
        "blob": ["''", "x'00ff5c27'"],
        "binary(2)": ["x'ff00'"],
        "varbinary(4)": ["x'c320'"],
        "uuid": [AN_ID],
        "date": ["'1000-01-01'", "'9999-12-31'"],
        "time(6)": ["'00:00'", "'23:59:59.999999'"],
        "datetime": ["'2024-03-31 02:30:00'"],
        "datetime(6)": ["'2024-01-01 00:00:00.000001'"],
        "timestamp(3) null": ["'2024-10-27 00:30:00.123'"],
        "json": ["'{\"b\":  1.10}'", "'null'"],
        "enum('b','it''s','1')": ["'1'", "'it''s'"],
        "set('a','b')": ["''", "'a,b'"],
        "inet6": ["'::1'"],
        "point": ["point(0.1, 2)"],
    },
}
NOT_IN_MYSQL = ("uuid", "inet6")
# A DataFrame has no place for these.
UNUSUAL = {
    "sqlite": {"": ["1", "'1'", "x'31'"], "integer": ["1", "'one'"]},
    "postgresql": {
        "date": ["'infinity'", "'0044-03-15 BC'", "'2024-01-01'"],
        "timestamptz": ["'-infinity'", "'12024-01-01Z'", "'2024-01-01Z'"],
        "time": ["'24:00'"],
        "numeric(5,2)": ["'NaN'"],
    },
    "mariadb": {
        "date": ["'0000-00-00'", "'2024-00-00'", "'2024-01-01'"],
        "time(6)": ["'-838:59:59'", "'-00:00:00.5'", "'25:00'"],
    },
}


def create(db, types):
    if db.kind == "postgresql":
        db.execute(
            "create type mood as enum ('ok', 'sad'); create type pair as (a int, b text)",
            "create domain positive as numeric(5,2) check (value > 0)",
            f"alter database {db.url.rpartition('/')[2]} set timezone = 'Europe/Berlin'",
            f"alter database {db.url.rpartition('/')[2]} set datestyle = 'German'",
        )
    columns = ", ".join(f"c{index} {type}" for index, type in enumerate(types))
    rows = [[values[n] if n < len(values) else "null" for values in types.values()] for n in range(4)]
    db.execute(
        f"create table src (id integer primary key, {columns})",
        f"create table dst (id integer, {columns}, check (id < 10))",
        *(f"insert into src values ({base + n}, {', '.join(row)})" for base in (0, 10) for n, row in enumerate(rows)),
    )


def stored(db, table, types):
    """Each value in a form that tells it from every other."""
    form = {"sqlite": "quote({})", "postgresql": "{}::text", "mariadb": "hex(concat({}))"}[db.kind]
    forms = [f"c{n} + 0e0" if type == "float" else form.format(f"c{n}") for n, type in enumerate(types)]
    rows = db.rows(f"select {', '.join(forms)} from {table} where id < 10 order by id")
    return dict(zip(types, zip(*rows, strict=True), strict=True))


def test_every_ordinary_type_arrives_unchanged(db):
    types = {type: values for type, values in ORDINARY[db.kind].items() if not (db.is_mysql and type in NOT_IN_MYSQL)}
    create(db, types)
    for _, counts in on_each_path(db, prefix="clean_", control=ba.Control(where="id < 10")):
        assert (counts, stored(db, "dst", types)) == ((4, 0, 0), stored(db, "src", types))
    # Beside refused rows they take another way, and the refused ones are archived alike on each path.
    for path, counts in on_each_path(db, control=ba.Control(parallel=1, max_batch_size=8)):
        assert (counts, stored(db, "dst", types)) == ((4, 0, 4), stored(db, "src", types))
        assert row_data(db, path) == row_data(db, "copy")


def test_values_that_python_or_polars_lack(db):
    types = UNUSUAL[db.kind]
    create(db, types)
    for _, counts in on_each_path(db, paths=["copy", "rows", "sql"]):
        assert (counts, stored(db, "dst", types)) == ((4, 0, 4), stored(db, "src", types))
    held = {"sqlite": [0, 3], "postgresql": [1, 2, 3], "mariadb": [3]}[db.kind]
    for _, counts in on_each_path(db, paths=["frame"], control=ba.Control(where="id < 10", max_batch_size=4)):
        assert (counts, written(db)) == ((len(held), 0, 4 - len(held)), held)
        assert all(
            field.startswith("c") and "ba.Frame" in text for field, text in archived(db, "FIELD, MESSAGE", "FRAME")
        )
        assert row_data(db, "frame").keys() == {str(id) for id in range(4) if id not in held}
    expected = {type: tuple(values[id] for id in held) for type, values in stored(db, "src", types).items()}
    assert stored(db, "dst", types) == expected


def test_how_values_reach_python(db):
    zone = timezone(timedelta(hours=2))
    seen = {
        "sqlite": {
            "numeric(5,2)": ("1.5", 1.5, "Decimal(precision=5, scale=2)"),
            "numeric": ("2", 2, "Float64"),
            "boolean": ("1", 1, "Boolean"),
            "date": ("'2024-02-29'", "2024-02-29", "Date"),
            "timestamp": ("'2024-02-29T12:00Z'", "2024-02-29T12:00Z", "String"),
        },
        "postgresql": {
            "numeric(5,2)": ("1.5", Decimal("1.50"), "Decimal(precision=5, scale=2)"),
            "numeric": ("1.5", Decimal("1.5"), "String"),
            "real": ("0.1", 0.1, "Float32"),
            "uuid": (AN_ID, UUID(AN_ID[1:-1]), "String"),
            "date": ("'2024-02-29'", date(2024, 2, 29), "Date"),
            "timetz": ("'12:00+02:00'", time(12, tzinfo=zone), "String"),
            "jsonb": ("'[1.10]'", "[1.10]", "String"),
            "interval": ("'1 month'", "1 mon", "String"),
            "inet": ("'10.0.0.1'", "10.0.0.1", "String"),
            "integer[]": ("'{1,2}'", [1, 2], "String"),
        },
        "mariadb": {
            "bigint unsigned": ("1", 1, "Int128"),
            "float": ("0.1", 0.1, "Float32"),
            "bit(3)": ("5", 5, "Int64"),
            "time": ("'12:00'", time(12), "Time"),
            "uuid": (AN_ID, UUID(AN_ID[1:-1]), "String"),
        },
    }[db.kind]
    create(db, {type: [sql] for type, (sql, _, _) in seen.items()})
    rows, frames, first = [], [], ba.Control(where="id = 0")
    load(db, "rows", process=rows.append, control=first)
    load(db, "frame", process=ba.Frame(lambda frame: frames.append(frame) or frame), control=first)
    assert list(map(repr, rows[0].values()))[1:] == [repr(value) for _, value, _ in seen.values()]
    assert list(map(str, frames[0].dtypes[1:-1])) == [dtype for _, _, dtype in seen.values()]


# A type in SQLite, PostgreSQL and MariaDB, and a value that all three can hold.
SHARED = [
    ("bigint", "bigint", "bigint", 2**53 + 1),
    ("numeric(18,2)", "numeric(18,2)", "decimal(18,2)", Decimal("1234567890123.45")),
    ("real", "float8", "double", 0.1 + 0.2),
    ("real", "real", "float", 0.1),
    ("boolean", "boolean", "boolean", True),
    ("text", "text", "text", " Zoë\\😀 "),
    ("text", "text", "text", ""),
    ("blob", "bytea", "blob", b"\0\xff"),
    ("text", "uuid", "uuid", UUID(AN_ID[1:-1])),
    ("date", "date", "date", date(2024, 2, 29)),
    ("time", "time", "time(6)", time(1, 2, 3, 4)),
    ("datetime", "timestamp", "datetime(6)", datetime(2024, 1, 2, 3, 4, 5, 6)),
    ("text", "timestamptz", "timestamp null", datetime(2024, 1, 2, 3, 4, 5, tzinfo=UTC)),
    ("text", "json", "json", '{"a":  1.10}'),
]
KINDS = ["sqlite", "postgres", "mariadb"]


@pytest.mark.parametrize("origin", KINDS)
def test_values_cross_between_databases_unchanged(db, origin, request, tmp_path):
    def fill(place, table):
        index = ["sqlite", "postgresql", "mariadb"].index(place.kind)
        columns = ", ".join(f"c{n} {each[index]}" for n, each in enumerate(SHARED))
        place.execute(f"create table {table} (id integer primary key, {columns})")
        values = [each[3] if isinstance(each[3], int | float | bytes) else str(each[3]) for each in SHARED]
        if place.kind == "mariadb":
            values = [value.removesuffix("+00:00") if isinstance(value, str) else value for value in values]
        place.insert(table, [(1, *values), (2, *[None] * len(values))])

    source = another(origin, request, tmp_path)
    fill(source, "src")
    fill(db, "dst")
    expected = db.rows("select * from dst order by id")
    for _, counts in on_each_path(db, paths=BETWEEN_DATABASES, source=ba.Table("src", url=source.url)):
        assert (counts, db.rows("select * from dst order by id")) == ((2, 0, 0), expected)


def another(kind, request, tmp_path):
    if kind == "sqlite":
        return Db(f"sqlite:///{tmp_path / 'other.db'}")
    return Db(request.getfixturevalue(f"{kind}_server").new_database())


# A source type, a value in it, and a type of the target that would change that value.
LOSSES = {
    "sqlite": [
        ("numeric", "12345678901234567.89", "numeric(19,2)"),
        ("bigint", "9007199254740993", "real"),
        ("numeric", "1e30 + 1", "integer"),
        ("text", "'007'", "json"),
        ("text", "'0.12345678901234567890'", "numeric"),
        ("float8", "'NaN'", "real"),
    ],
    "postgresql": [
        ("numeric(5,3)", "1.005", "numeric(5,2)"),
        ("numeric(9,2)", "1000", "numeric(5,2)"),
        ("numeric(5,1)", "1.5", "integer"),
        ("float8", "1.5", "bigint"),
        ("float8", "0.1234567891", "real"),
        ("float8", "0.125", "numeric(5,2)"),
        ("bigint", "9007199254740993", "float8"),
        ("bigint", "32768", "smallint"),
        ("integer", "2", "boolean"),
        ("text", "'abc'", "varchar(2)"),
        ("text", "'ab '", "varchar(2)"),
        ("text", "'1.5'", "integer"),
        ("text", "'03/04/2024'", "date"),
        ("text", "'{'", "jsonb"),
        ("text", "'1.234'", "money"),
        ("text", "repeat('x', 64)", "name"),
        ("interval", "'1.5 seconds'", "interval(0)"),
        ("numeric[]", "'{1.005}'", "numeric(5,2)[]"),
        ("timestamp", "'2024-01-01 00:00:01'", "date"),
        ("timestamp", "'2024-01-01 00:00:00.5'", "timestamp(0)"),
        ("timetz", "'12:00+02:00'", "time"),
    ],
    "mariadb": [
        ("decimal(5,3)", "1.005", "decimal(5,2)"),
        ("decimal(5,1)", "1.5", "integer"),
        ("double precision", "0.1234567891", "float"),
        ("double precision", "0.125", "double(5,2)"),
        ("bigint", "9007199254740993", "double"),
        ("bigint", "-1", "int unsigned"),
        ("bigint", "128", "tinyint"),
        ("integer", "24", "year"),
        ("text", "'abc'", "varchar(2)"),
        ("text", "'ab '", "varchar(2)"),
        ("text", "concat('a', repeat(' ', 300))", "tinytext"),
        ("text", "'😀'", "text character set latin1"),
        ("text", "'1.5'", "integer"),
        ("text", "'1'", "enum('a','b')"),
        ("text", "'A'", "enum('a','b')"),
        ("text", "'{'", "json"),
        ("text", "'03/04/2024'", "date"),
        ("text", "'2024-01-01 00:00:01'", "date"),
        ("text", "'2024-01-01 00:00:00.5'", "datetime"),
        ("text", "'2024-01-01 12:00+02:00'", "datetime"),
        ("text", "'0044-03-15 BC'", "date"),
        ("text", "'infinity'", "datetime"),
        ("text", "'24:00:00+02'", "time"),
    ],
}


def create_losses(source, target, losses):
    """Row n has the nth value and NULL for the rest. Row 0 has only NULLs."""
    found, wanted = (", ".join(f"c{n} {each[side]}" for n, each in enumerate(losses, 1)) for side in (0, 2))
    target.execute(f"create table dst (id integer, {wanted})")
    source.execute(
        f"create table src (id integer primary key, {found})",
        "insert into src (id) values (0)",
        *(f"insert into src (id, c{n}) values ({n}, {each[1]})" for n, each in enumerate(losses, 1)),
    )


def test_what_would_be_cut_or_rounded_is_rejected(db, request, tmp_path):
    losses, source = LOSSES[db.kind], another("postgres", request, tmp_path)
    create_losses(source, db, losses)
    for path, _ in on_each_path(db, paths=BETWEEN_DATABASES, source=ba.Table("src", url=source.url)):
        assert [losses[id - 1] for id in db.column("select id from dst where id > 0")] == []
        assert len(reasons(db, path)) == len(losses)


@pytest.mark.parametrize("kind", ["postgres", "mariadb"])
def test_each_loss_is_seen_on_its_own_in_one_database(kind, request):
    """One doubtful column sends a chunk the careful way, which would hide that the quick way misses another."""
    db = request.getfixturevalue(kind)
    losses = LOSSES[db.kind]
    create_losses(db, db, losses)
    load(db, "frame", chunk_size=1, process=ba.Frame(lambda f: f["id", f"c{f['id'][0] or 1}"]))
    for n in range(1, len(losses) + 1):
        if db.kind == "postgresql" or losses[n - 1][0] != "text" or "text" in losses[n - 1][2] or n in (9, 10, 14):
            assert load(db, f"sql{n}", process=ba.Sql(f"select id, c{n} from {{chunk}}"))[2] == 1, losses[n - 1]
    assert len(reasons(db, "frame")) == len(losses)


def test_binary_is_never_padded(mariadb):
    mariadb.execute(
        "create table src (id integer primary key, a blob)",
        "create table dst (id integer, a binary(2))",
        "insert into src values (1, 'ab'), (2, ''), (3, 'ab'), (4, 'a')",
    )
    for path, _ in on_each_path(mariadb, chunk_size=2, control=ba.Control(max_batch_size=4)):
        assert list(reasons(mariadb, path)) == ["2", "4"]


def test_a_short_float_is_widened_as_it_prints(db):
    db.execute(
        f"create table src (id integer primary key, a {'float' if db.kind == 'mariadb' else 'real'})",
        "create table dst (id integer, a double precision)",
        "insert into src values (1, 0.1)",
    )
    for _ in on_each_path(db):
        assert db.value("select a from dst") == 0.1


def test_text_with_a_nul_byte_is_rejected_by_postgresql(sqlite, postgres):
    sqlite.execute("create table src (id integer primary key, name text)")
    sqlite.insert("src", [(1, "a"), (2, "b\0c"), (3, "d"), (4, "e")])
    postgres.execute("create table dst (id integer, name text)")
    source, one_batch = ba.Table("src", url=sqlite.url), ba.Control(max_batch_size=4)
    for path, counts in on_each_path(postgres, paths=BETWEEN_DATABASES, source=source, control=one_batch):
        assert counts == (3, 0, 1)
        assert row_data(postgres, path) == {"2": {"id": 2, "name": "b\0c"}}
        assert "0x00" in reasons(postgres, path)["2"]
