"""A large file is written column by column. The target and the ledger must get what the rows' path gives them."""

import csv
import random
import re
from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import batch_assets as ba
from batch_assets.targets.table.comparison import lookup
from batch_assets.values.codec import unpack
from batch_assets_tests.sources.in_bulk import in_bulk
from batch_assets_tests.support.paths import counts
from batch_assets_tests.support.tables import archived

ODD_NUMBERS = ["", " ", " 7", "+7", "1e2", "(5)", "1,234", "1.000", "1.005", "x", "NaN", "-0", ".5", "9" * 30, "1 000"]
ODD_DAYS = ["", "3 Mar 2024", "03/04/2024", "2023-02-29", "infinity", "0044-03-15 BC", "0000-00-00", "20240301"]
ODD_MOMENTS = [*ODD_DAYS, "2024-03-31 02:30", "2024-10-27 02:30", "2024-01-01 10:00+05:30", "2024-01-01 1:00 PM"]
ODD_MOMENTS += ["2024-01-01 10:00:00.1234567", "1950-01-01 00:00:00Z", "2024-06-01"]
# By name: the type, or that on PostgreSQL and elsewhere; usual texts; and odd ones.
COLUMNS = {
    "small": ("smallint check (small <> 13)", ["1", "-32768", "007"], [*ODD_NUMBERS, "32768", "13"]),
    "amount": ("decimal(9, 2)", ["12.50", "-0.05", "3"], ODD_NUMBERS),
    "exact": (("numeric", "decimal(50, 10)"), ["1.50", "12345.678901"], ODD_NUMBERS),
    "ratio": ("double precision", ["0.1", "0.30000000000000004"], [*ODD_NUMBERS, "1e-30", "0.12345678901234567891"]),
    "single": (("real", "float"), ["0.1", "250"], [*ODD_NUMBERS, "16777217"]),
    "flag": ("boolean", ["true", "0", "N"], ["", "x", " yes", "maybe", "2"]),
    "code": ("char(3)", ["NL", "äöü", ""], ["NL    ", "four"]),
    "note": ("varchar(12)", ["a,b", 'say "hi"', " x ", ""], ["one\ntwo", "\\.", "C:\\x", "thirteen long", "\r"]),
    "day": ("date", ["2024-02-29", "1950-12-31"], [*ODD_DAYS, "2024-01-01 00:00", "2024-01-01 10:00"]),
    "clock": ("time(3)", ["10:20:30", "23:59:59.5"], ["", "24:00:00", "9:05", "10:20:30.1234", "100:00:00"]),
    "plain": (("timestamp(3)", "datetime(3)"), ["2024-01-01 10:20:30", "2024-06-01T10:20:30.25"], ODD_MOMENTS),
    "zoned": (
        ("timestamptz", "timestamp(6) null"),
        ["2024-01-01 10:20:30.123456+02", "2024-06-01T10:20Z"],
        ODD_MOMENTS,
    ),
    "nearby": (("timestamptz", "timestamp(6) null"), ["2024-01-01 10:20:30", "2024-06-01 10:20:30"], ODD_MOMENTS),
    "token": (("uuid", "char(36)"), [str(UUID(int=10**30)).upper()], ["", "a" * 32, "x"]),
    "extra": (("jsonb", "text"), ['{"a": 1}'], ["", "{", '{"a": 1, "a": 2}']),
}


def create(db, types):
    chosen = {name: each if isinstance(each, str) else each[db.kind != "postgresql"] for name, each in types.items()}
    db.execute(f"create table dst (id integer primary key, {', '.join(f'{n} {each}' for n, each in chosen.items())})")


def write_csv(path, seed, oddness, german):
    dice = random.Random(seed)

    def text(name):
        usual = dice.choice(COLUMNS[name][1])
        if german and name in ("amount", "exact", "ratio", "single"):
            usual = usual.replace(".", ",")
        elif german and name in ("day", "plain", "zoned", "nearby"):
            usual = ".".join(reversed(usual[:10].split("-"))) + usual[10:]
        return dice.choice(COLUMNS[name][2]) if dice.random() < oddness else usual

    rows = [[id - (dice.random() < oddness), *map(text, COLUMNS)] for id in range(200)]
    rows = [row[:5] if dice.random() < oddness else row for row in rows]
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=";" if german else ",").writerows([["id", *COLUMNS], *rows])


def loaded(db, name, source, **options):
    """What the target and the ledger hold afterwards, and the write paths that were taken."""
    db.execute("delete from dst")
    pipeline = ba.Pipeline(name, source=source, target=ba.Table("dst"), totals=["amount"], chunk_size=50, **options)
    summary = ba.run(pipeline, db.url)
    rows = db.rows(f"select {'dst::text' if db.kind == 'postgresql' else '*'} from dst order by id")
    rejects = archived(db, "SOURCE_KEY, ROW_NO, MESSAGE, ROW_DATA", name.upper())
    last = "select totals, paths from ba_batches where load_id = (select max(load_id) from ba_batches)"
    totals, paths = map(unpack, db.rows(last)[0])
    return (counts(summary), list(map(repr, rows)), rejects, totals), set(paths), pipeline


def check(db, source, name="p"):
    expected, paths, _ = loaded(db, f"{name}_rows", source)
    assert paths == {"rows"}
    with in_bulk(5000):
        found, paths, pipeline = loaded(db, f"{name}_bulk", source)
        for ours, theirs in zip(found, expected, strict=True):
            assert ours == theirs
        assert paths == {"frame"}
        assert ba.verify(pipeline, db.url).verified
    return expected


@pytest.mark.services
@pytest.mark.parametrize(("oddness", "german"), [(0, False), (0.01, True), (0.05, False)])
def test_a_csv_file_with_odd_values(db, tmp_path, oddness, german):
    if db.kind == "postgresql" and oddness:
        db.set(timezone="Europe/Berlin")
    create(db, {name: each[0] for name, each in COLUMNS.items()})
    write_csv(tmp_path / "a.csv", 1, oddness, german)
    spelling = {"decimal": ",", "date_format": "%d.%m.%Y"} if german else {}
    written, _, rejected = check(db, ba.Files(tmp_path / "a.csv", **spelling))[0]
    assert written > 100
    assert bool(rejected) == bool(oddness)


@pytest.mark.exhaustive
@pytest.mark.parametrize("seed", range(2, 22))
def test_more_csv_files(db, tmp_path, seed):
    if db.kind == "postgresql" and seed % 3:
        db.set(timezone="Europe/Berlin", datestyle="German")
    create(db, {name: each[0] for name, each in COLUMNS.items()})
    write_csv(tmp_path / "a.csv", seed, 0.04, seed % 2)
    check(db, ba.Files(tmp_path / "a.csv", **{"decimal": ",", "date_format": "%d.%m.%Y"} if seed % 2 else {}))


def test_the_values_of_a_csv_file(postgres, tmp_path):
    create(postgres, {"amount": "numeric(6, 2)", "day": "date"})
    lines = ["id;amount;day", "1;1.234,5;1.2.2024", "2;7-;3 Mar 2024", "3;0,001;01.02.2024", "4;;infinity", "5;1"]
    (tmp_path / "a.csv").write_text("\n".join([*lines, ""]))
    with in_bulk():
        source = ba.Files(tmp_path / "a.csv", decimal=",", date_format="%d.%m.%Y")
        (_, _, rejects, totals), paths, _ = loaded(postgres, "p", source)
    assert postgres.column("select dst::text from dst order by id") == [
        "(1,1234.50,2024-02-01)",
        "(2,-7.00,2024-03-03)",
        "(4,,infinity)",
    ]
    assert [(key, text[:38]) for key, _, text, _ in rejects] == [
        ("a.csv:4", "a.csv:4: amount '0,001' would be round"),
        ("a.csv:6", "a.csv:6: the record has too few fields"),
    ]
    assert (totals["amount"]["found"], totals["amount"]["target"], paths) == ("1228.501", "1227.5", {"frame"})


@pytest.mark.services
def test_a_parquet_file(db, tmp_path):
    moments = [datetime(2024, 1, 1, 10, 20, 30), None, datetime(2024, 3, 31, 2, 30), datetime(2024, 6, 1, 0, 0, 0, 5)]
    given = {
        "small": ("smallint", pa.array([1, None, 2, 3, 4, 40_000])),
        "amount": ("decimal(9, 2)", pa.array([Decimal("1.500"), None, Decimal("-2"), Decimal("0.001")])),
        "ratio": ("double precision", pa.array([0.1, None, 3.5], pa.float32())),
        "day": ("date", pa.array([0, None, 19_000, 1, 2, 3, 5_000_000], pa.date32())),
        "spelled": ("date", pa.array(["2024-02-29", "", "3 Mar 2024", None, str(date.max), "03/04/2024"])),
        "clock": ("time(3)", pa.array([time(10, 20, 30), None])),
        "nearby": (("timestamptz", "timestamp(6) null"), pa.array(moments)),
        "zoned": (("timestamptz", "timestamp(6) null"), pa.array(moments, pa.timestamp("ns", "UTC"))),
        "distant": (
            ("timestamp", "datetime"),
            pa.array([datetime(2024, 1, 1, tzinfo=UTC)], pa.timestamp("ms", "+05:30")),
        ),
        "token": (("uuid", "char(36)"), pa.array([UUID(int=5).bytes, None], pa.uuid())),
        "extra": (("jsonb", "text"), pa.array([{"a": [1, 2]}, None])),
        "note": ("varchar(5)", pa.array(["a", "", None, "b", "too long"]).dictionary_encode()),
    }
    if db.kind == "postgresql":
        db.set(timezone="Europe/Berlin")
    create(db, {name: each[0] for name, each in given.items()})
    dice = random.Random(1)
    columns = {name: each.take(dice.choices(range(len(each)), k=200)) for name, (_, each) in given.items()}
    pq.write_table(pa.table({"id": range(200), **columns}), tmp_path / "a.parquet", row_group_size=70)
    written, _, rejected = check(db, ba.Files(tmp_path / "a.parquet"))[0]
    assert min(written, rejected) > 30


@pytest.mark.services
@pytest.mark.parametrize("german", [False, True])
def test_verify_proves_the_usual_rows_in_bulk_and_finds_each_change(postgres, tmp_path, monkeypatch, german):
    postgres.set(timezone="Europe/Berlin")
    create(postgres, {name: each[0] for name, each in COLUMNS.items()})
    usual = ["1", "12.5", "1.50", "0.1", "0.1", "true", "NLD", "a", "2024-03-04", "10:20:30.5", "2024-03-04 10:20:30"]
    usual += ["2024-03-04 10:20:30.123456+02", "2024-06-01 10:20:30", str(UUID(int=5)), '{"a": 1}']
    if german:
        usual[1:5] = [text.replace(".", ",") for text in usual[1:5]]
        usual = [re.sub(r"^(\d{4})-(\d\d)-(\d\d)", r"\3.\2.\1", text) for text in usual]
    rows = [[id, *usual] for id in range(100)]
    rows[0][9] = "4 Mar 2024"
    with (tmp_path / "a.csv").open("w", newline="") as file:
        csv.writer(file, delimiter=";").writerows([["id", *COLUMNS], *rows])
    source = ba.Files(tmp_path / "a.csv", **{"decimal": ",", "date_format": "%d.%m.%Y"} if german else {})
    changes = {
        "small": "2",
        "amount": "12.51",
        "exact": "150",
        "ratio": "0.1000000001",
        "single": "null",
        "flag": "false",
    }
    changes |= {"note": "'A'", "day": "'2024-04-03'", "clock": "'10:20:30'", "plain": "plain + '1 ms'"}
    changes |= {"zoned": "zoned + '2 hours'", "nearby": "nearby + '2 hours'", "token": "null"}
    proven, sift = [], lookup.sift
    monkeypatch.setattr(lookup, "sift", lambda *given: proven.append(sift(*given)) or proven[-1])
    with in_bulk():
        _, _, pipeline = loaded(postgres, "p", source)
        assert ba.verify(pipeline, postgres.url).verified
        assert sum(count for count, _ in proven) == 99
        updates = (f"update dst set {name} = {changes[name]} where id = {id}" for id, name in enumerate(changes, 1))
        postgres.execute("update dst set day = null where id = 0", *updates)
        found = ba.verify(pipeline, postgres.url).examples
    expected = {(f"a.csv:{line}", name) for line, name in enumerate(["day", *changes], 2)}
    assert {(each.key, each.column) for each in found} == expected


@pytest.mark.services
@pytest.mark.parametrize(
    ("values", "declared", "stored"),
    [([1.5, float("nan"), None], "numeric(9, 2)", ["1.50", "NaN", None]), (["a", "b\0", "c"], "text", ["a", "c"])],
)
def test_one_odd_value_leaves_its_chunk_in_columns(postgres, tmp_path, values, declared, stored):
    pq.write_table(pa.table({"id": [1, 2, 3], "amount": [1, 2, 3], "v": values}), tmp_path / "a.parquet")
    postgres.execute(f"create table dst (id int, amount int, v {declared})")
    with in_bulk():
        _, paths, _ = loaded(postgres, "p", ba.Files(tmp_path / "a.parquet"))
    assert (paths, postgres.column("select v::text from dst order by id")) == ({"frame"}, stored)


@pytest.mark.parametrize("zone", ["+02:00", "-05:00", "+05:30", "+00:00", "Europe/Berlin"])
def test_an_instant_is_in_utc_as_text_after_a_frame_too(sqlite, tmp_path, zone):
    pq.write_table(pa.table({"v": pa.array([0], pa.timestamp("us", zone))}), tmp_path / "a.parquet")
    sqlite.execute("create table dst (v text)")
    source, process = ba.Files(tmp_path / "a.parquet"), ba.Frame(lambda frame: frame)
    ba.run(pipeline := ba.Pipeline("p", source=source, process=process, target=ba.Table("dst")), sqlite.url)
    assert sqlite.column("select v from dst") == ["1970-01-01 00:00:00+00:00"]
    assert ba.verify(pipeline, sqlite.url)
