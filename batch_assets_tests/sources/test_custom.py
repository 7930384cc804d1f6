"""A user's own reader."""

import time

import pytest

import batch_assets as ba
from batch_assets_tests.reports.helpers import command
from batch_assets_tests.support.paths import UNCHANGED, counts, fails, load, on_each_path, reasons, refused, replay
from batch_assets_tests.support.tables import archived, failing_once_at, numbers, pipeline, written

PLAN = [ba.Batch({"first": 1}, rows=5), ba.Batch({"first": 6}, rows=5)]


class Five(ba.Reader):
    def open(self, checkpoint):
        self.done = checkpoint or 0

    def read(self):
        if self.done == 5:
            return None
        self.done += 1
        return {"id": self.batch.properties["first"] + self.done - 1, "extra": "left out"}

    def checkpoint(self):
        return self.done


def test_each_path_reads_it_and_keys_its_rejects(db):
    db.execute("create table dst (id integer check (id <> 9))")
    for path, sizes in on_each_path(db, paths=["copy", "rows", "frame"], source=Five, plan=PLAN, chunk_size=2):
        assert (sizes, list(reasons(db, path))) == ((9, 0, 1), ["2:4"])


def test_it_resumes_from_a_chunk_that_time_ended(sqlite):
    numbers(sqlite, 0)
    broken = failing_once_at(4)
    options = {"source": Five, "plan": PLAN, "chunk_seconds": 0.02}
    fails(sqlite, "broken", process=lambda row: time.sleep(0.03 * (row["id"] == 3)) or broken(row), **options)
    assert written(sqlite)[:4] == [1, 2, 3, 6]
    assert (load(sqlite, **options), written(sqlite)) == ((10, 0, 0), list(range(1, 11)))


def test_a_reader_that_breaks_its_contract_is_named(sqlite):
    numbers(sqlite, 0)
    lists = type("Lists", (Five,), {"read": lambda self: [1]})
    forgetful = type("Forgetful", (Five,), {"checkpoint": lambda self: None})
    fails(sqlite, "Lists.read must return a dict", "lists", source=lists, plan=PLAN)
    fails(sqlite, "Forgetful.checkpoint returned None", "forgetful", source=forgetful, plan=PLAN)
    fails(sqlite, "KeyError in Five.read", "unplanned", source=Five)
    refused(sqlite, "Five is no table", source=Five, plan=ba.Groups("id"))
    assert written(sqlite) == []


class Picky(ba.Reader):
    """Rejects its second record."""

    stuck = False

    def open(self, checkpoint):
        self.done = checkpoint or 0

    def read(self):
        self.done += not (self.stuck and self.done == 2)
        if self.done == 2:
            raise ba.Reject("cannot be parsed", field="amount")
        return {"id": self.done, "amount": 10 * self.done} if self.done <= 3 else None

    def checkpoint(self):
        return self.done


@pytest.mark.parametrize("path", ["copy", "rows", "frame"])
def test_a_reader_may_reject_a_record(sqlite, path):
    sqlite.execute("create table dst (id integer, amount integer)")
    declared = pipeline(source=Picky, process=UNCHANGED[path], totals="Amount")
    assert counts(ba.run(declared, sqlite.url)) == (2, 0, 1)
    assert archived(sqlite, "SOURCE_KEY, MESSAGE, FIELD") == [("1:2", "cannot be parsed", "amount")]
    assert counts(replay(sqlite, declared)) == (2, 0, 1)
    assert sqlite.rows("select * from dst") == [(1, 10), (3, 30)]
    total = command(sqlite, "report", "p", pipelines=[declared]).data["totals"]["Amount"]
    assert (total["found"], total["written"], total["target"]) == ("40", "40", "40")


def test_a_reader_that_rejects_without_moving_on_fails(sqlite):
    sqlite.execute("create table dst (id integer, amount integer)")
    with pytest.raises(ba.LoadFailed, match="Move past a record before you reject it"):
        ba.run(pipeline(source=type("Stuck", (Picky,), {"stuck": True})), sqlite.url)


def test_totals_of_a_column_that_no_row_has_are_named(sqlite, caplog):
    sqlite.execute("create table dst (id integer, amount integer)")
    ba.run(pipeline(source=Picky, totals="amout"), sqlite.url)
    assert "`totals` names amout" in caplog.text
