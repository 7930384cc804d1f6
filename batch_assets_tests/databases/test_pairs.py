"""Values whose meaning depends on their type or on a setting, through whole loads."""

import json
from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import batch_assets as ba
from batch_assets_tests.conftest import unavailable
from batch_assets_tests.support.db import Db
from batch_assets_tests.support.paths import BETWEEN_DATABASES, UNCHANGED, load, on_each_path, refused, replay
from batch_assets_tests.support.tables import archived, pipeline

ONE_BATCH = ba.Control(parallel=1, max_batch_size=100)


def tables(source, found, target, wanted, *values):
    source.execute(
        f"create table src (id integer primary key, v {found})",
        *(f"insert into src values ({id}, {value})" for id, value in enumerate(values, 1)),
    )
    target.execute(f"create table dst (id integer, v {wanted})")


def arrives(source, target, expected, read="v", paths=None, **options):
    """On each path: `expected` has the values that must be stored by their ids, and all others must be rejected."""
    origin = ba.Table("src", url=source.url) if isinstance(source, Db) else source
    paths = paths or (UNCHANGED if source is target else BETWEEN_DATABASES)
    for path, (_, _, rejected) in on_each_path(target, paths=paths, source=origin, control=ONE_BATCH, **options):
        assert dict(target.rows(f"select id, {read} from dst")) == expected
        assert archived(target, "FIELD", path.upper()) == [("v",)] * rejected


@pytest.fixture
def german(postgres_server):
    if not postgres_server.add_locale("de_DE"):
        unavailable("de_DE cannot be made (Debian: apt-get install locales)")
    db = Db(postgres_server.new_database())
    db.set(lc_monetary="de_DE.UTF-8")
    yield db
    postgres_server.drop_database(db.url)


def test_a_number_is_that_amount_of_money_in_any_locale(german):
    tables(german, "numeric", german, "money", "12.50", "-1234.5", "1.005")
    arrives(german, german, {1: Decimal("12.5"), 2: Decimal("-1234.5")}, "v::numeric")


def test_money_keeps_its_amount_between_locales_and_as_a_number(german, postgres, sqlite):
    tables(german, "money", postgres, "money", "1234.5", "-0.01")
    arrives(german, postgres, {1: Decimal("1234.5"), 2: Decimal("-0.01")}, "v::numeric")
    sqlite.execute("create table dst (id integer, v numeric)")
    arrives(german, sqlite, {1: 1234.5, 2: -0.01})


@pytest.mark.parametrize("wanted", ["bit(8)", "bit varying(8)"])
def test_bits_keep_their_places(mariadb, postgres, wanted):
    tables(mariadb, "bit(8)", postgres, wanted, "10")
    arrives(mariadb, postgres, {1: "00001010"})


def test_zeros_in_front_give_way_in_a_shorter_column_of_bits(mariadb, postgres):
    tables(mariadb, "bit(64)", postgres, "bit varying(3)", "1", "8")
    arrives(mariadb, postgres, {1: "001"})


def test_binary_in_an_array_goes_into_text_as_hex(postgres):
    tables(postgres, "bytea[]", postgres, "text[]", r"array['\x00ff'::bytea]")
    arrives(postgres, postgres, {1: [r"\x00ff"]})


def test_money_is_its_amount_in_a_decimal_and_in_json(german):
    tables(german, "money", german, "numeric", "1234.5")
    arrives(german, german, {1: "1234.50"}, "v::text")
    german.execute(
        "alter table src alter v type money[] using array[v]", "alter table dst alter v type json using null"
    )
    arrives(german, german, {1: "[1234.50]"}, "v::text", prefix="listed_")


@pytest.mark.parametrize(
    ("found", "wanted", "whole", "cut"),
    [
        ("interval", "interval day", "3 days", "1 day 02:03:04"),
        ("timestamp[]", "date[]", "{2024-02-29}", '{"2024-02-29 12:00"}'),
    ],
)
def test_what_a_cast_would_cut_is_rejected(postgres, found, wanted, whole, cut):
    tables(postgres, found, postgres, wanted, f"'{whole}'", f"'{cut}'")
    arrives(postgres, postgres, {1: whole}, "v::text")


def test_a_value_of_another_type_under_the_same_name_goes_by_its_own(postgres):
    tables(postgres, "money", postgres, "numeric", "1")
    load(postgres, process=lambda row: row | {"v": "12.5"})
    assert postgres.value("select v from dst") == Decimal("12.5")


@pytest.mark.parametrize("zone", ["Europe/Berlin", "Europe/London"])
@pytest.mark.parametrize(
    ("wanted", "expected"),
    [("timestamp", {1: "2024-01-01 00:00:00", 2: "2024-06-30 23:00:00"}), ("date", {1: "2024-01-01"})],
)
def test_an_instant_is_stored_in_utc_where_there_is_no_zone(postgres, zone, wanted, expected):
    postgres.set(timezone=zone)
    tables(postgres, "timestamptz", postgres, wanted, "'2024-01-01 00:00Z'", "'2024-06-30 23:00Z'")
    arrives(postgres, postgres, expected, "v::text")


def test_a_local_time_that_the_clocks_skip_or_repeat_is_rejected(postgres):
    postgres.set(timezone="Europe/Berlin")
    tables(postgres, "timestamp", postgres, "timestamptz", "'2024-03-31 02:30'", "'2024-10-27 02:30'", "'2024-07-01'")
    arrives(postgres, postgres, {3: datetime(2024, 6, 30, 22, tzinfo=UTC)})


def test_parquets_old_timestamps_are_in_utc(postgres, tmp_path):
    postgres.set(timezone="Europe/Berlin")
    postgres.execute("create table dst (id integer, v timestamptz, w timestamptz[])")
    table = pa.table({"id": [1], "v": [datetime(2024, 7, 1)], "w": [[datetime(2024, 7, 1)]]})
    pq.write_table(table, tmp_path / "a.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    arrives(ba.Files(tmp_path / "a.parquet"), postgres, {1: datetime(2024, 7, 1, tzinfo=UTC)}, "nullif(v, w[1] + '1s')")
    assert postgres.value("select v = w[1] from dst")


@pytest.mark.parametrize(
    ("value", "kind", "wanted", "expected"),
    [
        ({"a": Decimal("9.50")}, pa.struct({"a": pa.decimal128(4, 2)}), "jsonb", '{"a": 9.50}'),
        ({"a": Decimal("9.50")}, pa.struct({"a": pa.decimal256(50, 2)}), "jsonb", '{"a": 9.50}'),
        ([[("a", 1)]], pa.list_(pa.map_(pa.string(), pa.int8())), "jsonb", '[{"a": 1}]'),
        (0.1, pa.float32(), "double precision", "0.1"),
        (0.1, pa.float32(), "numeric", "0.1"),
        (123456792.0, pa.float32(), "integer", "123456792"),
        (Decimal("9" * 48 + ".50"), pa.decimal256(50, 2), "numeric", "9" * 48 + ".50"),
    ],
)
def test_a_value_of_parquet_is_the_same_on_all_paths(postgres, tmp_path, value, kind, wanted, expected):
    postgres.execute(f"create table dst (id integer, v {wanted})")
    pq.write_table(pa.table({"id": [1], "v": pa.array([value], kind)}), tmp_path / "a.parquet")
    arrives(ba.Files(tmp_path / "a.parquet"), postgres, {1: expected}, "v::text")


@pytest.mark.parametrize("path", BETWEEN_DATABASES)
def test_a_map_is_an_object_also_in_a_replay(postgres, tmp_path, path):
    postgres.execute("create table dst (id integer constraint closed check (id = 2), v jsonb)")
    entries = pa.array([[("a", Decimal("9.5"))], None], pa.map_(pa.string(), pa.decimal128(4, 2)))
    pq.write_table(pa.table({"id": [1, 2], "v": entries}), tmp_path / "a.parquet")
    declared = pipeline(source=ba.Files(tmp_path / "a.parquet"), process=UNCHANGED[path])
    assert ba.run(declared, postgres.url).rows.rejected == 1
    postgres.execute("alter table dst drop constraint closed")
    replay(postgres, declared)
    assert postgres.value("select v::text from dst where id = 1") == '{"a": 9.50}'


def test_a_text_that_is_not_utf8_rejects_its_row(sqlite):
    tables(sqlite, "text", sqlite, "text", "'a'", "cast(x'4dfc6c' as text)", "'é'")
    arrives(sqlite, sqlite, {1: "a", 3: "é"}, paths=BETWEEN_DATABASES)
    assert archived(sqlite, "SOURCE_KEY", "ROWS") == [("2",)]
    encoding = pipeline("rows", process=lambda row: row | {"v": row["v"].encode()}, control=ONE_BATCH)
    replay(sqlite, encoding)
    sqlite.execute("update src set v = 'Mül' where id = 2")
    replay(sqlite, pipeline("rows", process=UNCHANGED["rows"], control=ONE_BATCH))
    assert sqlite.column("select v from dst where id = 2") == ["Mül"]


def test_a_key_that_is_not_utf8_rejects_its_row(sqlite):
    sqlite.execute(
        "create table src (v text primary key)",
        "insert into src values ('a'), (cast(x'62fc' as text)), ('c')",
        "create table dst (v text)",
    )
    assert load(sqlite, chunk_size=1) == (2, 0, 1)


def test_a_character_that_the_database_lacks_rejects_its_row(sqlite, postgres_server):
    latin = Db(postgres_server.new_database("template template0 encoding 'LATIN1' locale 'C'"))
    tables(sqlite, "text", latin, "text", "'é'", "'€ 😀'")
    arrives(sqlite, latin, {1: "é"})
    assert json.loads(archived(latin, "ROW_DATA", "ROWS")[0][0]) == {"id": 2, "v": "€ 😀"}


def test_mariadbs_boolean_takes_words(mariadb):
    tables(mariadb, "text", mariadb, "boolean", "'true'", "'no'", "'2'", "'perhaps'")
    arrives(mariadb, mariadb, {1: 1, 2: 0, 3: 2})


def test_a_chunk_in_which_no_row_fits(mariadb):
    tables(mariadb, "decimal(5,3)", mariadb, "decimal(5,2)", "1.005", "2.005", "3")
    arrives(mariadb, mariadb, {3: 3}, chunk_size=2)


def test_a_plain_copy_of_which_no_value_could_arrive_is_refused(postgres):
    tables(postgres, "text", postgres, "bytea", "null", "'a'")
    refused(postgres, r'src\.v, which is text.*CAST\("v" AS bytea\)')
    assert load(postgres, "empty", control=ba.Control(where="id = 1")) == (1, 0, 0)
    assert load(postgres, "cast", process=ba.Sql("select id, cast(v as bytea) as v from {chunk}")) == (2, 0, 0)


@pytest.mark.parametrize("mode", ["ANSI,NO_BACKSLASH_ESCAPES,EMPTY_STRING_IS_NULL", "ORACLE", ""])
def test_mariadbs_sql_mode_changes_no_value(mariadb, mode):
    tables(mariadb, "text", mariadb, "varchar(3)", "''", r"'\\''\"'", "'long'")
    mariadb.execute(f"set global sql_mode = '{mode}'")
    try:
        arrives(mariadb, mariadb, {1: "", 2: "\\'\""})
    finally:
        mariadb.execute("set global sql_mode = default")
