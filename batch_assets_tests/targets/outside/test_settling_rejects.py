"""`settle --rejected` makes ordinary rejects."""

from dataclasses import replace

import pytest

import batch_assets as ba
from batch_assets.ledger.key_map import Fate
from batch_assets_tests.reports.helpers import checks, command, replay, report, type_in, values
from batch_assets_tests.support.tables import archived, numbers
from batch_assets_tests.targets.outside import loads
from batch_assets_tests.targets.outside.loads import fates, opened, rejected, run, sending, sums


def unless(*names):
    """A system that gives no answer for these names."""

    def create(row):
        if row["name"] in names:
            raise TimeoutError("silence")
        return f"K{row['id']}"

    return ba.Call(create)


def warning(row):
    if row["id"] == 2:
        ba.warn("looks odd")
    return row


@pytest.mark.services
def test_they_are_counted_archived_corrected_and_replayed(db, tmp_path):
    numbers(db, 6)
    db.execute("create table parts (id integer primary key, src_id integer, weight integer)")
    db.insert("parts", [(1, 1, 10), (2, 2, 20), (3, 2, 30), (4, 5, 40)])
    source = ba.Table("src", children={"parts": ba.Table("parts", on={"src_id": "id"})})
    p = sending(unless("name 2", "name 5"), 3, source=source, process=warning, totals=["id", "parts.weight"])
    assert fates(run(p, db)) == ("STOPPED", 4, 0, 2)

    assert command(db, "settle", "p", "2", "--rejected", "--reason", "Not in SAP", pipelines=[p]).data["settled"] == 1
    assert rejected(p, db) == 1

    first, odd, second = archived(db, "BATCHID, ROW_NO, MSG_NO, SOURCE_KEY, MSG_TYPE, MSG_ID, MESSAGE")
    assert (first, odd) == ((1, 2, 1, "2", "E", "BA_SETTLED", "Not in SAP"), (1, 2, 2, "2", "W", None, "looks odd"))
    assert second[:6] == (2, 2, 1, "5", "E", "BA_SETTLED")
    assert "silence" in second[6]
    assert sums(p, db) == {"found": 21, "written": 14, "target": 14, "rejected": 7}
    assert sums(p, db, "parts.weight") == {"found": 100, "written": 10, "target": 10, "rejected": 90}
    with opened(p, db) as (session, load):
        assert session.ledger.key_map.fates([load.id], ["1", "2", "5"]) == {"2": Fate.REJECTED, "5": Fate.REJECTED}
    assert fates(run(replace(p, max_rejects=1), db)) == ("FAILED", 4, 2, 0)
    assert fates(run(p, db)) == ("COMPLETED", 4, 2, 0)
    assert False not in checks(p, db).values()

    book = type_in(report(p, db, tmp_path / "r.xlsx"), {"2": {"name": "two"}, "5": {"name": "five"}})
    assert fates(replay(p, db, book)) == ("COMPLETED", 6, 0, 0)
    assert False not in checks(p, db).values()
    assert ("2", "K2") in values(report(p, db, book), "Result keys")


def test_a_corrected_row_that_falls_in_doubt_in_a_replay(sqlite):
    numbers(sqlite, 2)
    p = sending(unless("name 2"), totals="id")
    run(p, sqlite)
    rejected(p, sqlite)
    assert fates(loads.replay(p, sqlite, {"2": {"id": 7}})) == ("STOPPED", 1, 0, 1)
    rejected(p, sqlite)
    assert sums(p, sqlite) == {"found": 3, "written": 1, "target": 1, "rejected": 2}
    assert fates(loads.replay(p, sqlite, {"2": {"name": "two"}})) == ("COMPLETED", 2, 0, 0)
    assert sums(p, sqlite) == {"found": 3, "corrected": 5, "written": 8, "target": 8}


def test_a_row_that_has_changed_places_with_a_reject(sqlite):
    numbers(sqlite, 4)

    def create(rows):
        raise ba.Reject("no") if rows[0]["id"] == 4 else RuntimeError("the batch fails")

    p = sending(ba.Call(create, per="chunk"), chunk_size=3)
    assert run(p, sqlite).status == "FAILED"
    sqlite.execute("delete from src where id = 1")
    run(p, sqlite)
    assert rejected(p, sqlite) == 2
    assert archived(sqlite, "ROW_NO, SOURCE_KEY") == [(1, "2"), (2, "3"), (3, "4")]


@pytest.mark.parametrize("kind", ["table", "file"])
def test_what_is_typed_is_redacted(sqlite, tmp_path, kind):
    sqlite.execute("create table src (id integer primary key, name text)")
    sqlite.insert("src", [(1, "Xylophone"), (2, "Zanzibar")])
    (tmp_path / "src.csv").write_text("id,name\n1,Xylophone\n2,Zanzibar\n")
    source = ba.Table("src") if kind == "table" else ba.Files(tmp_path / "src.csv", key="id")
    p = sending(unless("Xylophone", "Zanzibar"), source=source, redact="name")
    run(p, sqlite)
    (path := tmp_path / "d.csv").write_text(
        "key,outcome,result key,reason\n1,rejected,,XYLOPHONE is blocked\n2,arrived,C-Zanzibar,\n"
    )
    result = command(sqlite, "settle", "p", "--from", path, pipelines=[p])
    assert "result key of row 2 holds a redacted value" in result.stderr
    assert archived(sqlite) == [("1", "[redacted] is blocked")]
    kept = str(
        [sqlite.rows(f"select * from {name}") for name in ("ba_calls", "DMS_KEYMAP", "DMS_ERRORMESSAGES_P_ARCH")]
    )
    assert "xylo" not in kept.lower()
    assert "zanz" not in kept.lower()

    sent = []
    assert fates(loads.replay(replace(p, target=ba.Call(sent.append)), sqlite)) == ("COMPLETED", 2, 0, 0)
    assert [row["name"] for row in sent] == ["Xylophone"]
