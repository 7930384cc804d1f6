"""A user's own reader."""

import time

import batch_assets as ba
from batch_assets_tests.support.paths import fails, load, on_each_path, reasons, refused
from batch_assets_tests.support.tables import failing_once_at, numbers, written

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
    for path, counts in on_each_path(db, paths=["copy", "rows", "frame"], source=Five, plan=PLAN, chunk_size=2):
        assert (counts, list(reasons(db, path))) == ((9, 0, 1), ["2:4"])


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
