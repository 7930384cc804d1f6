"""Whole loads from files into real tables."""

import csv
import json
from datetime import date
from decimal import Decimal

import openpyxl
import polars as pl
import pytest

import batch_assets as ba
from batch_assets.errors import ConfigurationError, LoadFailed

PLACES = "create table places (id integer primary key, post_code varchar(20), country varchar(40))"
CLEAN = "country,id,post_code\nNamibia,1,NA\n#1 Germany,2,01067\n"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def write(tmp_path):
    def write(text, name="a.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))

    return write


def load(db, files, table="places", **keywords):
    return ba.run(ba.Pipeline(table, source=files, target=ba.Table(table), **keywords), db.url)


def rejects(db, table="places"):
    archive = f"DMS_ERRORMESSAGES_{table.upper()}_ARCH"
    return db.rows(f"select SOURCE_KEY, FIELD, MESSAGE, ROW_DATA from {archive} order by SOURCE_KEY")


def test_files_as_people_save_them_load_as_the_clean_one(sqlite, write):
    forms = [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        *(CLEAN.replace(",", delimiter) for delimiter in ";\t|"),
        CLEAN.replace("\n", "\n\n,,\n"),
        "Places\nAs of,2024-03-01\n\n" + CLEAN,
        CLEAN.replace("country,id,post_code", "COUNTRY , Id,Post Code"),
    ]
    for number, form in enumerate(forms):
        write(form, f"{number}.csv")
    sqlite.execute(PLACES.replace(" primary key", ""))
    summary = load(sqlite, ba.Files("*.csv"))
    assert (summary.batches.total, summary.rows.source, summary.rows.written) == (8, 16, 16)
    assert sqlite.rows("select *, count(*) from places group by 1, 2, 3") == [
        (1, "NA", "Namibia", 8),
        (2, "01067", "#1 Germany", 8),
    ]


def test_numbers_and_dates_follow_the_options(db, write):
    write("id;amount;due;note\n1.000;1.000;03/04/2024;\n2;1.111,11;;NULL\n")
    db.execute("create table bills (id integer primary key, amount decimal(9, 2), due date, note varchar(9))")
    load(db, ba.Files("a.csv", decimal=",", date_format="%d/%m/%Y", null="NULL"), "bills")
    found = [
        (n, Decimal(str(amount)), due and str(due), note) for n, amount, due, note in db.rows("select * from bills")
    ]
    assert sorted(found) == [(2, Decimal("1111.11"), None, None), (1000, 1000, "2024-04-03", "")]


def test_an_ambiguous_value_rejects_its_row(db, write):
    write("id;amount;due\n1;5;03/04/2024\n2;1.000;2024-04-03\n3;5;25/04/2024\n")
    db.execute("create table bills (id integer primary key, amount decimal(9, 2), due date)")
    load(db, ba.Files("a.csv"), "bills")
    assert db.column("select id from bills") == [3]
    day, amount = rejects(db, "bills")
    assert (day[:2], amount[:2]) == (("a.csv:2", "due"), ("a.csv:3", "amount"))
    assert all(word in day[2] for word in ("a.csv:2", "03/04/2024", "ambiguous", "date_format"))
    assert all(word in amount[2] for word in ("1.000", "ambiguous", "decimal="))


def test_latin_1_is_refused_before_any_write_until_it_is_named(sqlite, write):
    write(CLEAN)
    write("country,id,post_code\nÖsterreich,3,1010\n", "b.csv", "latin-1")
    sqlite.execute(PLACES)
    with pytest.raises(ConfigurationError, match=r"b\.csv.*encoding="):
        load(sqlite, ba.Files("*.csv"))
    assert sqlite.rows("select * from places") == []
    load(sqlite, ba.Files("*.csv", encoding="latin-1"))
    assert sqlite.value("select country from places where id = 3") == "Österreich"


def test_a_file_that_does_not_fit_the_target_is_refused(sqlite, write):
    write("sku,price\na,1\n")
    sqlite.execute(PLACES)
    with pytest.raises(ConfigurationError, match=r"(?s)a\.csv.*sku"):
        load(sqlite, ba.Files("*.csv"))


@pytest.mark.parametrize(
    "process", [None, lambda row: row, ba.Frame(lambda frame: frame)], ids=["copy", "row", "frame"]
)
def test_a_row_with_too_many_fields_is_rejected_with_its_line(sqlite, write, process):
    write(CLEAN + "Korea, South,3,04524\nPeru,4,15001\n")
    sqlite.execute(PLACES)
    summary = load(sqlite, ba.Files("a.csv"), process=process)
    assert (summary.rows.written, summary.rows.rejected) == (3, 1)
    [(key, _, message, row)] = rejects(sqlite)
    assert key == "a.csv:4"
    assert message.startswith("a.csv:4: the record has too many fields")
    assert "04524" in row


@pytest.fixture
def interrupted(db, tmp_path):
    """A load of quoted line breaks that failed in the middle of its second batch. Gives its rows and its resume."""
    rows = [(n, "id,post_code", f'"line"\r\n{n},x,y\n') for n in range(30)]
    with (tmp_path / "a.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("ID", "Post Code", "Country"), *rows])
    db.execute(PLACES)
    failures = ["17"]

    def fail_once(row):
        if row["ID"] in failures:
            raise RuntimeError(failures.pop())
        return row

    def start():
        control = ba.Control(parallel=1, max_batch_size=12)
        return load(db, ba.Files("a.csv"), process=fail_once, chunk_size=4, control=control)

    with pytest.raises(LoadFailed):
        start()
    assert db.value("select count(*) from places") == 16
    return rows, start


def test_a_resume_reads_every_record_once(db, interrupted):
    rows, resume = interrupted
    summary = resume()
    assert (summary.batches.total, summary.rows.written, summary.rows.drift) == (3, 30, 0)
    assert db.rows("select * from places order by id") == rows


@pytest.mark.parametrize("db", ["sqlite"], indirect=True)
def test_a_file_changed_before_the_resume_is_refused(db, interrupted, tmp_path):
    path = tmp_path / "a.csv"
    path.write_bytes(path.read_bytes().replace(b"29", b"92"))
    with pytest.raises(ConfigurationError, match=r"a\.csv has changed"):
        interrupted[1]()
    assert db.value("select count(*) from places") == 16


def test_workbooks_and_parquet_files_load_beside_csv(db, write):
    write("id,amount,due\n1,0.1,2024-03-04\n", "in.csv")
    book = openpyxl.Workbook()
    for row in [["Bills"], ["ID", "Amount", "Due"], [2, 0.1, date(2024, 3, 4)]]:
        book.active.append(row)
    book.save("in.xlsx")
    pl.DataFrame({"due": [date(2024, 3, 4)], "id": [3], "amount": [Decimal("0.1")]}).write_parquet("in.parquet")
    db.execute("create table bills (id integer primary key, amount decimal(9, 2), due date)")
    load(db, ba.Files("in.*"), "bills")
    assert db.column("select id from bills where amount = 0.1 and due = '2024-03-04' order by id") == [1, 2, 3]


def test_csv_spectrum(sqlite, sample_data):
    paths = sorted((sample_data / "csv-spectrum/csvs").glob("*.csv"))
    assert len(paths) == 11
    for path in paths:
        expected = json.loads((sample_data / "csv-spectrum/json" / f"{path.stem}.json").read_bytes())
        columns = ", ".join(f'"{name}" text' for name in expected[0])
        sqlite.execute(f"create table {path.stem} ({columns})")
        load(sqlite, ba.Files(path), path.stem)
        assert sqlite.rows(f"select * from {path.stem}") == [tuple(row.values()) for row in expected], path.name


def test_a_file_with_no_header_and_no_quoting(sqlite, sample_data):
    sqlite.execute("create table countries (code text primary key, name text, modified datetime)")
    files = ba.Files(sample_data / "adventureworks-address/CountryRegion.csv", columns=["code", "name", "modified"])
    assert load(sqlite, files, "countries").rows.written == 238
    assert sqlite.value("select name from countries where code = 'NA'") == "Namibia"
