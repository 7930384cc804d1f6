import zipfile
from datetime import date, datetime, time

import openpyxl
import pytest
import xlsxwriter

from batch_assets.errors import ConfigurationError
from batch_assets.model.messages import UNREAD
from batch_assets.sources.files import survey
from batch_assets_tests.sources.reading import Planned


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.xlsx"


def save(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def patch(path, old, new):
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    assert any(old in part for part in parts.values())
    with zipfile.ZipFile(path, "w") as archive:
        for name, part in parts.items():
            archive.writestr(name, part.replace(old, new))


@pytest.mark.parametrize("target", [("id", "day"), ()])
def test_values_arrive_typed_beneath_title_rows(path, target):
    values = [7, date(2024, 3, 4), datetime(2024, 3, 4), time(9, 30), 0.1, True, "05150", None]
    names = ["id", "day", "at", "clock", "share", "flag", "code", "note"]
    save(path, Data=[["Report"], [], [None, *names], [None, *values], [], [None, 8]])
    read = Planned(path, target=target).read()
    assert [(name, repr(value)) for name, value in read.rows[0].items()] == list(
        zip(names, map(repr, values), strict=True)
    )
    assert read.rows[1] == dict.fromkeys(names) | {"id": 8}
    assert read.keys == ["a.xlsx:4", "a.xlsx:6"]


def test_cells_are_not_changed_on_the_way(path):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["big", "postcode", "lines", "text"])
        sheet.write_number(1, 0, 4242)
        sheet.write_number(1, 1, 1067, book.add_format({"num_format": "00000"}))
        sheet.write_string(1, 2, "a\r\nb")
        sheet.write_string(1, 3, "=1+1")
    patch(path, b"<v>4242</v>", b"<v>9007199254740993</v>")
    patch(path, b'ref="A1:D2"', b'ref="A1"')
    assert Planned(path).read().rows == [{"big": 2**53 + 1, "postcode": "01067", "lines": "a\r\nb", "text": "=1+1"}]


def test_errors_and_uncalculated_formulas_reject_their_row(path):
    save(path, Data=[["id", "amount"], [1, "=1+1"], [2, "#DIV/0!"], [3, "#N/A"], [4, 5, "stray"], ["id", "amount"]])
    read = Planned(path, null="#N/A").read()
    assert read.rows == [{"id": 3, "amount": None}]
    (formula, [uncalculated]), (_, [error]), (stray, [unnamed]), (_, [repeated]) = read.rejects.values()
    assert formula == {"id": 1, "amount": None, UNREAD: "amount: =1+1"}
    assert (uncalculated.field, error.field) == ("amount", "amount")
    assert "never calculated" in uncalculated.text
    assert error.text.startswith("a.xlsx:3")
    assert "#DIV/0!" in error.text
    assert "column 3" in unnamed.text
    assert "stray" in stray[UNREAD]
    assert "repeats the header" in repeated.text


def test_a_formula_gives_its_stored_result_unless_that_is_a_placeholder(path):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["id", "sum"])
        sheet.write_column(1, 0, [1, 2, 3])
        sheet.write_formula(1, 1, "=1+1", None, 2)
        sheet.write_formula(3, 1, "=1-1")
    read = Planned(path).read()
    assert ([row["sum"] for row in read.rows], list(read.rejects)) == ([2, None], ["a.xlsx:4"])
    patch(path, b' fullCalcOnLoad="1"', b"")
    assert [row["sum"] for row in Planned(path).read().rows] == [2, None, 0]


def test_the_sheet_is_named_or_the_only_one_that_fits(path):
    save(path, Notes=[["Read me"]], Empty=[], Data=[["id", "city"], [1, "Ulm"]])
    assert Planned(path, sheet="data").read().rows == [{"id": 1, "city": "Ulm"}]
    assert Planned(path, target=["id", "city"]).read().rows == [{"id": 1, "city": "Ulm"}]
    with pytest.raises(ConfigurationError, match=r"a\.xlsx has several sheets: Notes, Data.*sheet="):
        Planned(path)
    with pytest.raises(ConfigurationError, match=r"no sheet 'May'\. It has: Notes, Empty, Data"):
        Planned(path, sheet="May")


def test_two_sheets_that_fit_are_never_chosen_between(path):
    save(path, May=[["id", "city"], [1, "Ulm"]], June=[["id", "city"], [2, "Hof"]])
    with pytest.raises(ConfigurationError, match="several sheets"):
        Planned(path, target=["id", "city"])


@pytest.mark.parametrize(
    "spoil",
    [
        lambda path: path.write_bytes(path.read_bytes()[:-200]),
        lambda path: path.write_text("id,city\n"),
        lambda path: patch(path, b"</sheetData>", b"<"),
    ],
    ids=["cut short", "text", "bad XML at the end"],
)
def test_a_broken_workbook_is_refused(path, spoil):
    spoil(save(path, Data=[["id", "city"], *([n, "Ulm"] for n in range(300))]))
    with pytest.raises(ConfigurationError, match=r"a\.xlsx is not a readable workbook"):
        Planned(path)


def test_a_workbook_is_cut_while_that_is_cheap(path, monkeypatch):
    save(path, Data=[["id", "city"], *([n, "Ulm"] for n in range(7))])
    load = Planned(path, size=3)
    assert [batch.rows for batch in load.plan.batches] == [3, 3, 1]
    assert [row["id"] for row in load.read(2, take=1, reopen=True).rows] == list(range(7))

    monkeypatch.setattr(survey, "_MAX_REREAD_ROWS", 20)
    load = Planned(path, size=3)
    assert [batch.rows for batch in load.plan.batches] == [7]
    assert "stay one batch" in load.plan.notes[0]


def test_a_frame_holds_mixed_columns_exactly(path):
    rows = [[1, 1, "01067", date(2024, 3, 4)], [2, 2.5, 1.125, datetime(2024, 3, 4, 9)]]
    frame = Planned(save(path, Data=[["id", "amount", "mixed", "at"], *rows]), decimal=",").first_chunk().frame()
    assert frame.rows() == [(1, 1.0, "01067", datetime(2024, 3, 4)), (2, 2.5, "1,125", datetime(2024, 3, 4, 9))]
