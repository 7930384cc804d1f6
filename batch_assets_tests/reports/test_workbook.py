import zipfile
from decimal import Decimal

import openpyxl
import pytest

import batch_assets as ba
from batch_assets_tests.reports.helpers import cell, command, corrections, editing, load, refuse, report, values
from batch_assets_tests.support.tables import numbers, pipeline


def test_the_report_has_counts_log_reasons_and_rejects(db, tmp_path):
    def process(row):
        if row["id"] in (2, 4, 5):
            raise ba.Reject("even" if row["id"] % 2 == 0 else "five", field="name")
        if row["id"] == 3:
            ba.warn("odd")
        return row

    numbers(db, 6)
    p, out = pipeline(process=process, totals="id", control=ba.Control(max_batch_size=4)), tmp_path / "r.xlsx"
    load(p, db)
    result = command(db, "report", "p", "--out", out, pipelines=[p])
    assert (result.exit_code, result.data["reconciles"], result.data["rows"]["rejected"]) == (0, True, 3)
    assert result.data["totals"]["id"]["rejected"] == "11"

    summary = [row[:2] for row in values(out, "Summary")]
    for line in [("Result", "BALANCED"), ("Source", 6), ("Written", 3), ("Source at planning", 21), ("Written", 10)]:
        assert line in summary
    assert [row[2:7] for row in values(out, "Overall log")[1:]] == [
        ("COMPLETED", 4, 2, 0, 2),
        ("COMPLETED", 2, 1, 0, 1),
    ]
    assert [row[:3] for row in values(out, "Reasons")[1:]] == [("even", "name", 2), ("five", "name", 1)]
    assert values(out, "Warnings")[1][:3] == ("odd", None, 1)
    assert values(out, "Rejects")[:2] == [
        ("SOURCE_KEY", "MESSAGE", "FIELD", "id", "name"),
        ("2", "even", "name", 2, "name 2"),
    ]
    assert openpyxl.load_workbook(out)["Rejects"].auto_filter.ref == "A1:E4"
    with zipfile.ZipFile(out) as archive:
        assert b"<c:v>even</c:v>" in archive.read("xl/charts/chart1.xml")

    db.execute("delete from dst where id = 1")
    assert command(db, "report", "p", "--out", out, pipelines=[p]).exit_code == 1
    [result] = [row for row in values(out, "Summary") if row[0] == "Result"]
    assert (result[1], "DOES NOT RECONCILE" in result[2]) == ("FAILED", True)


def test_text_stays_text_and_numbers_stay_exact(postgres, tmp_path):
    def process(row):
        raise ba.Reject(row["id"], field=row["id"])

    texts = ["=1+1", "05150", "{=A1}", "+49 30", "@SUM(1)", "https://example.org", "#N/A", "TRUE", "1e5"]
    postgres.execute(
        'create table src (id text primary key, "=name" text, big bigint, amount numeric(20, 2))',
        "create table dst (like src)",
    )
    postgres.insert("src", [(text, text, 2**53 + 1, Decimal("12345678901234567.89")) for text in texts])
    p = pipeline(process=process, totals="amount")
    load(p, postgres)
    book = openpyxl.load_workbook(report(p, postgres, tmp_path / "r.xlsx"))
    assert set(list(book["Rejects"].values)[1:]) == {
        (*[text] * 5, "9007199254740993", "12345678901234567.89") for text in texts
    }
    assert ("Rejected", "111111110111111111.01") in [row[:2] for row in book["Summary"].values]
    every = [each for sheet in book for row in sheet.rows for each in row]
    assert {each.data_type for each in every} == {"s", "n", "d"}
    assert not any(each.hyperlink for each in every)


def test_what_exceeds_a_sheet_or_a_cell_goes_on_elsewhere(sqlite, tmp_path):
    numbers(sqlite, 8)
    long = "😀" * 17_000 + "end"
    sqlite.execute(f"update src set name = '{long}' where id = 5")
    p = pipeline(process=refuse)
    load(p, sqlite)
    out = report(p, sqlite, tmp_path / "r.xlsx", sheet_rows=4)
    keys = [[row[0] for row in values(out, sheet)[1:]] for sheet in ("Rejects", "Rejects 2", "Rejects 3")]
    assert keys == [["1", "2", "3"], ["4", "5", "6"], ["7", "8"]]
    parts = values(out, "Long values")[1:]
    assert {part[:2] for part in parts} == {("Rejects 2", "E3")}
    assert "".join(part[3] for part in parts) == long

    with editing(out, "Rejects 3") as sheet:
        cell(sheet, "8", "name").value = "new"
    assert corrections(p, sqlite, out) == {"8": {"name": "new"}}


def test_calls_are_listed_with_their_result_keys_or_their_doubt(sqlite, tmp_path):
    def send(row):
        if row["id"] == 2:
            raise TimeoutError("no answer")
        return f"00{row['id']}"

    numbers(sqlite, 3)
    p, out = pipeline(target=ba.Call(send), totals="id"), tmp_path / "r.xlsx"
    load(p, sqlite)
    load(p, sqlite)
    result = command(sqlite, "report", "p", "--out", out, pipelines=[p])
    assert (result.exit_code, result.data["totals"]["id"]["in_doubt"]) == (0, "2")
    assert values(out, "Result keys")[1:] == [("1", "001"), ("3", "003")]
    assert [row[0] for row in values(out, "In doubt")[1:]] == ["2"]

    status = command(sqlite, "status", "p")
    [call] = status.data["calls_in_doubt"]
    assert (status.exit_code, call["key"]) == (3, "2")
    assert call["idempotency_key"] in status.stderr


@pytest.mark.parametrize("name", ["missing/r.xlsx", "folder.xlsx", "test.db"])
def test_a_path_that_cannot_take_the_report_is_named(sqlite, tmp_path, name):
    numbers(sqlite, 1)
    load(p := pipeline(), sqlite)
    (tmp_path / "folder.xlsx").mkdir()
    result = command(sqlite, "report", "p", "--out", tmp_path / name, pipelines=[p])
    assert result.exit_code == 2
    assert str(tmp_path / name) in result.data["error"]
    assert not list(tmp_path.glob(".report*"))
