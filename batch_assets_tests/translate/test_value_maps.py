"""`ba.ValueMap`: what it is read from, and which version a load and its verification go by."""

from decimal import Decimal

import openpyxl
import polars as pl
import pytest

import batch_assets as ba
from batch_assets.limits import MAX_MAP_ENTRIES
from batch_assets_tests.reports.helpers import command, load, replay

ARCHIVE = "DMS_ERRORMESSAGES_P_ARCH"


def tables(db, codes, old="varchar(20)", new="varchar(20)"):
    db.execute(f"create table a (id int primary key, code {old})", f"create table b (id int primary key, code {new})")
    db.insert("a", enumerate(codes, 1))


def pipeline(source, *, keywords=None, **options):
    by = ba.ValueMap(source, **options)
    return ba.Pipeline("p", source=ba.Table("a"), target=ba.Table("b"), translate={"Code": by}, **keywords or {})


def loaded(db):
    return dict(db.rows("select id, code from b"))


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


PROCESSORS = {
    "copy": None,
    "rows": lambda row: row,
    "frame": ba.Frame(lambda frame: frame.with_columns(pl.col("id"))),
    "sql": ba.Sql("select * from {chunk}"),
}


@pytest.mark.parametrize("kind", PROCESSORS)
def test_it_follows_every_processor_and_a_replay_takes_the_new_entries(db, tmp_path, kind):
    tables(db, ["01", "1", None, 'x "y" z', "it's", "01  "], new="int")
    path = tmp_path / "codes.csv"
    path.write_text("old,new\n01,10\n1,20\nit's,\n")
    p = pipeline(path, keywords={"process": PROCESSORS[kind]})
    assert load(p, db).rows.rejected == 2
    assert loaded(db) == {1: 10, 2: 20, 3: None, 6: 10}
    assert db.rows(f"select MESSAGE, REASON, FIELD, ROW_DATA from {ARCHIVE} where SOURCE_KEY = '5'") == [
        (
            'Code "it\'s" has no entry in its value map',
            "Code … has no entry in its value map",
            "code",
            '{"id": 5, "code": "it\'s"}',
        )
    ]
    assert db.value(f"select count(distinct REASON) from {ARCHIVE}") == 1

    path.write_text('old,new\n01,10\n1,20\nit\'s,30\n"x ""y"" z",<NULL>\n')
    assert replay(p, db).rows.rejected == 0
    assert loaded(db) == {1: 10, 2: 20, 3: None, 4: None, 5: 30, 6: 10}
    path.unlink()
    assert ba.verify(p, db.url).verified


def test_a_frame_stays_one_and_its_new_values_have_no_origin(postgres):
    tables(postgres, ["2024-01-31", "2024-02-29", "2024-03-31", None], old="date", new="int")
    p = pipeline({"2024-01-31": 1, "2024-03-31": 3}, keywords={"process": PROCESSORS["frame"]})
    load(p, postgres)
    assert loaded(postgres) == {1: 1, 3: 3, 4: None}
    assert command(postgres, "status", "p").data["write_paths"] == {"frame": 3}
    assert ba.verify(p, postgres.url).verified
    postgres.execute("update b set code = 4 where id = 3")
    assert ba.verify(p, postgres.url).differences["changed"] == 1


def test_a_table_is_a_map_and_the_source_s_type_no_longer_counts(db):
    tables(db, ["2024-01-31", "2024-02-29"], old="date", new="int")
    db.execute("create table periods (remark varchar(9), number int, last_day date)")
    db.insert("periods", [("leap", 2, "2024-02-29"), (None, 1, "2024-01-31"), ("again", 1, "2024-01-31")])
    p = pipeline(ba.Table("periods"), old="Last Day", new="number")
    ba.run(p, db.url)
    assert loaded(db) == {1: 1, 2: 2}
    assert ba.verify(p, db.url).verified


def test_numbers_match_their_texts_but_no_padded_ones(postgres, tmp_path):
    tables(postgres, [Decimal(7), Decimal("1.5"), Decimal(8), Decimal(9)], old="numeric(5,2)")
    path = workbook(tmp_path / "m.xlsx", any=[("old", "new"), (7, "a"), ("1.50", " b "), ("008", "c"), ("9", 4)])
    load(pipeline(path), postgres)
    assert loaded(postgres) == {1: "a", 2: "b", 4: "4"}


def test_a_file_is_read_as_people_save_it(sqlite, tmp_path):
    tables(sqlite, ["\u00d6", "DE"])
    (tmp_path / "m.csv").write_text("\ufeffNew;Old\r\nAT;O\u0308\r\n\r\n D ; DE\u00a0\r\n", encoding="utf-8")
    ba.run(pipeline(tmp_path / "m.csv"), sqlite.url)
    assert loaded(sqlite) == {1: "AT", 2: "D"}


def test_verify_knows_the_version_of_each_row(db):
    tables(db, ["a", "b", "c", "b", "a", "c"])

    def with_map(entries, rejected, default):
        def process(row):
            if row["id"] in rejected:
                raise ba.Reject("later")
            return row

        return pipeline(entries, default=default, keywords={"process": process})

    load(with_map({"a": "A"}, [4, 5, 6], "?"), db)
    replay(with_map({"a": "A2", "b": "B"}, [6], "?"), db)
    replay(with_map({"a": "A"}, [], None), db)
    assert loaded(db) == {1: "A", 2: "?", 3: "?", 4: "B", 5: "A2", 6: None}
    other = with_map({"a": "never used"}, [], "!")
    assert ba.verify(other, db.url).verified
    db.execute("update b set code = 'B' where id = 2")
    assert [each.key for each in ba.verify(other, db.url).examples] == ["2"]


def test_workers_keep_to_the_version_of_their_start(sqlite, tmp_path, caplog):
    tables(sqlite, ["a", "a", "a", "b"])
    path = tmp_path / "m.csv"
    path.write_text("old,new\na,first\n")

    def process(row):
        path.write_text("old,new\na,second\nb,B\n")
        return row

    p = pipeline(path, keywords={"process": process, "control": ba.Control(max_batch_size=1)})
    load(p, sqlite)
    assert loaded(sqlite) == {1: "first", 2: "first", 3: "first"}
    replay(p, sqlite)
    assert "now gives another result for 1 value. Rows that were written before keep" in caplog.text


@pytest.mark.parametrize(
    ("text", "options", "said"),
    [
        ("old,new\na,1\nb,2\na,1\nb,3\n", {}, "m.csv:3 and m.csv:5 have different entries for 'b': '2' and '3'"),
        ("old,new\na,1\nb,2,3\n", {}, "m.csv:3.* too many fields"),
        ("old\na\n", {}, "needs 1 column of old values and 1 of new ones"),
        ("old,new\na,1\n", {"new": "iso"}, "m.csv has no column iso. It has: old, new"),
        (None, {}, "The value map for Code is missing. No file matches .* --unmapped"),
        ("old,new\n" + "a,1\n" * (MAX_MAP_ENTRIES + 1), {}, "the limit is 250,000"),
    ],
    ids=range(6),
)
def test_a_map_that_cannot_be_used_is_refused_at_the_start(sqlite, tmp_path, text, options, said):
    tables(sqlite, ["a"])
    if text:
        (tmp_path / "m.csv").write_text(text)
    with pytest.raises(ba.ConfigurationError, match=said):
        ba.run(pipeline(tmp_path / "m.csv", **options), sqlite.url)
    assert sqlite.value("select count(*) from ba_loads") == 0


def test_a_column_that_the_output_lacks_is_an_error(sqlite):
    tables(sqlite, ["a"])
    parts = {"source": ba.Table("a"), "target": ba.Table("b"), "translate": {"cod": ba.ValueMap({"a": "A"})}}
    with pytest.raises(ba.ConfigurationError, match="names cod, but the processed rows have no such column"):
        ba.run(ba.Pipeline("p", **parts), sqlite.url)
    assert "They have: id, code" in load(ba.Pipeline("p", process=lambda row: row, **parts), sqlite).error
    assert loaded(sqlite) == {}


@pytest.mark.parametrize("process", [None, lambda row: row | {"kind_code": "raw"}])
def test_the_result_reaches_the_target_s_spelling_of_the_column(sqlite, process):
    sqlite.execute("create table a (id int primary key, KindCode)", "create table b (id int primary key, kind_code)")
    sqlite.insert("a", [(1, "x")])
    translate = {"KindCode": ba.ValueMap({"x": "X"})}
    ba.run(
        ba.Pipeline("p", source=ba.Table("a"), process=process, target=ba.Table("b"), translate=translate), sqlite.url
    )
    assert sqlite.rows("select * from b") == [(1, "X")]


def test_two_entries_must_agree_on_a_column_that_they_share(sqlite):
    sqlite.execute(*(f"create table {name} (id int primary key, firm, x, y)" for name in "ab"))
    sqlite.insert("a", [(1, "f", 1, 1), (2, "f", 1, 2)])
    ys = ba.ValueMap({("f", 1): ("F", 10), ("f", 2): ("G", 20)})
    translate = {("firm", "x"): ba.ValueMap({("f", 1): ("F", 5)}), ("firm", "y"): ys}
    load(ba.Pipeline("p", source=ba.Table("a"), target=ba.Table("b"), translate=translate), sqlite)
    assert sqlite.rows("select * from b") == [(1, "F", 5, 10)]
    assert "gives firm another value" in sqlite.value(f"select MESSAGE from {ARCHIVE}")


def test_several_columns_go_into_one_or_into_several(sqlite, tmp_path):
    sqlite.execute(
        "create table a (id int primary key, land text, area text, kind text)",
        "create table b (id int primary key, area text, major int, minor int)",
    )
    sqlite.insert("a", [(1, "DE", "N", "x"), (2, "FR", "N", None), (3, "MC", None, "x"), (4, None, None, "x")])
    path = tmp_path / "areas.csv"
    path.write_text("land;area;region\nDE;N;north\nFR;N;nord\nMC;;all\n")
    translate = {("land", "area"): ba.ValueMap(path), "kind": ba.ValueMap({"x": (1, 2)}, into=["major", "minor"])}
    p = ba.Pipeline("p", source=ba.Table("a"), target=ba.Table("b"), translate=translate)
    ba.run(p, sqlite.url)
    expected = [(1, "north", 1, 2), (2, "nord", None, None), (3, "all", 1, 2), (4, None, 1, 2)]
    assert sqlite.rows("select * from b order by id") == expected
    assert ba.verify(p, sqlite.url).verified


def test_a_path_reaches_into_children_and_leaves_the_source_s_alone(sqlite):
    rows = [
        {"id": 1, "items": [{"unit": "kg", "parts": [{"unit": "g"}]}, {"Unit": "g", "n": 2, "parts": None}]},
        {"id": 2, "items": [{"unit": "kg", "parts": []}, {"unit": "kg", "parts": [{"unit": "g"}, {"unit": "oz"}]}]},
        {"id": 3, "items": []},
    ]
    tables(sqlite, "abc")
    sent, units = [], ba.ValueMap({"kg": "KGM", "g": "GRM"})
    p = ba.Pipeline(
        "p",
        source=ba.Table("a"),
        process=lambda row: rows[row["id"] - 1],
        target=ba.Call(sent.append),
        translate={"items.unit": units, "items.parts.unit": units},
    )
    load(p, sqlite)
    assert sorted(sent, key=lambda row: row["id"]) == [
        {"id": 1, "items": [{"unit": "KGM", "parts": [{"unit": "GRM"}]}, {"Unit": "GRM", "n": 2, "parts": None}]},
        {"id": 3, "items": []},
    ]
    assert sqlite.rows(f"select SOURCE_KEY, FIELD from {ARCHIVE}") == [("2", "items[1].parts[1].unit")]
    assert rows[0]["items"][0] == {"unit": "kg", "parts": [{"unit": "g"}]}


def test_redacted_values_stay_out_of_the_ledger_and_a_purge_takes_the_map(sqlite):
    tables(sqlite, ["secret-one", "secret-two"])
    p = pipeline({"secret-one": "alias", "secret-three": "spare"}, keywords={"redact": "code"})
    load(p, sqlite)
    assert loaded(sqlite) == {1: "alias"}
    assert sqlite.value(f"select MESSAGE from {ARCHIVE}") == "Code [redacted] has no entry in its value map"
    assert "secret" not in sqlite.value("select data from ba_value_maps")
    assert ba.verify(p, sqlite.url).verified
    assert command(sqlite, "purge", "p", "--older-than", "0d", pipelines=[p]).exit_code == 0
    assert sqlite.value("select count(*) from ba_value_maps") == 0
    with pytest.raises(ba.ConfigurationError, match="its value maps are gone"):
        ba.verify(p, sqlite.url)


@pytest.mark.parametrize(
    ("declare", "said"),
    [
        (lambda: {"code": {"a": "b"}}, "takes a ba.KeyOf or a ba.ValueMap for code, not a dict"),
        (lambda: [ba.KeyOf("q")], "takes a dict"),
        (lambda: {"a_b": ba.KeyOf("q"), "AB": ba.KeyOf("q")}, "names AB twice"),
        (lambda: {"code": ba.KeyOf(ba.Table("q"))}, "takes a ba.Pipeline or its name"),
        (lambda: {"code": ba.ValueMap({}, old="x")}, "a dict has none"),
    ],
)
def test_a_wrong_declaration_is_refused(declare, said):
    with pytest.raises(ba.ConfigurationError, match=said):
        ba.Pipeline("p", source=ba.Table("a"), target=ba.Table("b"), translate=declare())
