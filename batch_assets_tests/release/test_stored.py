"""What the last release left half done, today's code finishes."""

import csv
import runpy
import shutil
from dataclasses import replace
from pathlib import Path

import openpyxl
import pytest

import batch_assets as ba
from batch_assets_tests.release.conftest import run_script
from batch_assets_tests.reports.helpers import checks, command, replay
from batch_assets_tests.support.dagster import run_json

pytestmark = pytest.mark.services

ROWS = [(id, f"name {id}" if id % 5 else "bad", 10 * id) for id in range(1, 25)]
GOOD = [row for row in ROWS if row[1] != "bad"]
LEFT = {"table": "RUNNING", "stamped": "STOPPED", "csv": "RUNNING", "xlsx": "STOPPED", "calls": "RUNNING"}


def make_sources(db):
    columns = "name varchar(20), amount integer"
    db.execute(
        f"create table src (id integer primary key, {columns})",
        f"create table stamped (id integer primary key, {columns}, batchid integer)",
        *(f"create table from_{name} (id integer, {columns})" for name in LEFT),
    )
    db.insert("src", ROWS)
    db.insert("stamped (id, name, amount)", ROWS)
    book = openpyxl.Workbook()
    with Path("rows.csv").open("w", newline="") as file:
        for row in [("id", "name", "amount"), *ROWS]:
            csv.writer(file).writerow(row)
            book.active.append(row)
    book.save("rows.xlsx")


def test_half_done_loads_are_finished(db, release, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_sources(db)
    shutil.copy(Path(__file__).with_name("project.py"), tmp_path)
    run_script(release, tmp_path, "leave_half_done.py", db.url)
    assert dict(db.rows("select pipeline, status from ba_loads")) == LEFT
    project = runpy.run_path("project.py")

    for looking in ("plan", "control"):
        looked = command(db, looking, "table", pipelines=[project["PIPELINES"]["table"]])
        assert looked.exit_code == 0, looked.output
    assert db.column("select version_num from ba_version") == ["0001"]

    for name, pipeline in project["PIPELINES"].items():
        assert 0 < db.value(f"select count(*) from from_{name}") < len(GOOD)
        if name == "table":  # once through Dagster
            code, _, log = run_json(tmp_path, "run", name, "--single-run", "-f", "project.py", "--db", db.url)
            assert code == 0, log
        assert ba.run(pipeline, db.url).analysis == {"ids": [id for id, _, _ in GOOD]}
        assert replay(pipeline, db, Path(f"{name}.xlsx")).rows.rejected == 3
        corrected = (5, "corrected", 77 if LEFT[name] == "STOPPED" else 50)
        assert db.rows(f"select * from from_{name} order by id") == sorted([*GOOD, corrected])
        assert False not in checks(pipeline, db).values()

    calls, mapped = project["calls"], "select SOURCE_KEY, TARGET_KEY from DMS_KEYMAP where MAPPING_NAME = 'calls'"
    migrated = dict(db.rows(mapped))
    assert migrated == {id: f"K{id}" for id in Path("sent").read_text().split() if id not in ("7", "8")}
    assert ba.run(calls, db.url).status == "STOPPED"
    assert [doubt["key"] for doubt in command(db, "settle", "calls").data["doubts"]] == ["7", "8"]
    command(db, "settle", "calls", "7", "--arrived", pipelines=[calls])
    command(db, "settle", "calls", "8", "--resend", pipelines=[calls])
    assert ba.run(calls, db.url).status == "COMPLETED"
    assert sorted(map(int, Path("sent").read_text().split())) == sorted([8, *(id for id, _, _ in GOOD)])
    assert dict(db.rows(mapped)) == {str(id): None if id == 7 else f"K{id}" for id, _, _ in GOOD}
    updating = replace(calls, target=ba.Call(project["send"], update=lambda key, row: None))
    assert ba.run(updating, db.url, load="delta", since="default").rows.updated == len([*migrated, "7"])
