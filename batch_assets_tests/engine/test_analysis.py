from dataclasses import replace

import pytest

import batch_assets as ba
from batch_assets_tests.engine.crew import Gate, begun, finish, work
from batch_assets_tests.engine.witnessed import COUNT, Diary, Tally, assert_undisturbed, witnessed
from batch_assets_tests.support.tables import archived, failing_once_at, numbers, pipeline, written


class Log(ba.Analyzer):
    def on_data(self, batch, data):
        self.state["total"] = self.state.get("total", 0) + data
        self.state.setdefault(str(batch.id), []).append(data)

    def on_status(self, batch, status):
        self.state.setdefault(str(batch.id), []).append(str(status))


def count(chunk):
    return len(chunk.written)


def attempt(declared, db):
    return ba.run(declared, db.url, raise_on_error=False)


def test_payloads_statuses_and_the_reducer_over_a_resume(db, tmp_path):
    numbers(db, 90)
    diary = Diary(tmp_path)
    declared = pipeline(
        process=failing_once_at(53, 83),
        control=ba.Control(parallel=3, max_batch_size=30),
        chunk_size=10,
        collector=count,
        analyzer=Log(),
        reducer=diary,
    )
    whole, broken = [10, 10, 10, "COMPLETED"], [10, 10, "FAILED"]
    assert attempt(declared, db).analysis == {"total": 70, "1": whole, "2": broken, "3": broken}
    assert diary.calls == ["begin", "rollback", "after FAILED"]
    mended = [*broken, 10, "COMPLETED"]
    assert attempt(declared, db).analysis == {"total": 90, "1": whole, "2": mended, "3": mended}
    attempt(declared, db)
    assert diary.calls[3:] == ["begin", "before", "after COMPLETED"]


def test_the_load_ends_after_batches_of_any_size(sqlite, tmp_path):
    numbers(sqlite, 6)
    diary = Diary(tmp_path)
    declared = pipeline(
        plan=[ba.Batch(where="id = 1"), ba.Batch(where="id > 1")],
        control=ba.Control(parallel=1, max_batch_size=5),
        collector=count,
        analyzer=Log(),
        reducer=diary,
    )
    summary = attempt(declared, sqlite)
    assert (summary.iterations, summary.analysis) == (2, {"total": 6, "1": [1, "COMPLETED"], "2": [5, "COMPLETED"]})
    assert diary.calls == ["begin", "before", "after COMPLETED"]


class Strict(Tally):
    def on_data(self, batch, data):
        super().on_data(batch, data)
        if 10 in data["rejected"]:
            raise ba.Abort("ten is bad")


def test_an_abort_stops_a_slow_batch_in_another_process(db, fork, tmp_path):
    numbers(db, COUNT)
    gate = Gate(tmp_path, at=5)
    declared = witnessed(process=gate, analyzer=Strict())
    with begun(declared, db, single_run=True) as (session, load):
        slow = fork(work, declared, db.url, 0)
        gate.wait_until_reached()
        fork(work, declared, db.url, 1).result()
        assert db.value("select status from ba_loads") == "RUNNING"
        gate.open()
        slow.result()
        summary = finish(session, load)
    assert (summary.status, summary.error) == ("FAILED", "The analyzer aborted the load at batch 2: ten is bad")
    assert db.rows("select status, found from ba_batches order by id") == [
        ("STOPPED", 6),
        ("STOPPED", 3),
        ("PENDING", 0),
    ]
    assert archived(db, "SOURCE_KEY") == [("5",), ("10",)]
    assert_undisturbed(db, ba.run(declared, db.url))


def test_an_abort_at_the_last_status_fails_the_load(sqlite):
    class Late(Log):
        def on_status(self, batch, status):
            raise ba.Abort("too few")

    numbers(sqlite, 1)
    declared = pipeline(analyzer=Late())
    assert [attempt(declared, sqlite).status for _ in range(2)] == ["FAILED", "COMPLETED"]
    assert written(sqlite) == [1]


def test_an_analyzer_that_crashes_loses_no_payload(sqlite):
    class Crashing(Tally):
        def on_data(self, batch, data):
            super().on_data(batch, data)
            assert 10 not in data["rejected"]

    numbers(sqlite, COUNT)
    failed = attempt(witnessed(analyzer=Crashing()), sqlite)
    assert (failed.status, failed.analysis["rejected"]) == ("FAILED", [5])
    assert "The analyzer raised AssertionError at batch 2" in failed.error
    assert_undisturbed(sqlite, attempt(witnessed(), sqlite))


class Alone(Tally):
    def __init__(self, folder):
        self.mark = folder / "analyzing"

    def on_data(self, batch, data):
        self.mark.touch(exist_ok=False)
        super().on_data(batch, data)
        sum(range(100_000))
        self.mark.unlink()


def test_parallel_workers_take_turns_and_share_the_batches(db, fork, tmp_path):
    numbers(db, 120)
    declared = witnessed(process=None, analyzer=Alone(tmp_path), control=ba.Control(parallel=4, max_batch_size=6))
    with begun(declared, db, single_run=True) as (session, load):
        for child in [fork(work, declared, db.url, index) for index in range(4)]:
            child.result()
        summary = finish(session, load)
    assert (summary.status, summary.analysis["completed"]) == ("COMPLETED", list(range(1, 21)))
    assert written(db) == summary.analysis["written"] == list(range(1, 121))


def test_data_that_cannot_be_stored_is_named(sqlite):
    class Hoarding(ba.Analyzer):
        def on_data(self, batch, data):
            self.state["it"] = object()

    numbers(sqlite, 1)
    declared = pipeline(collector=lambda chunk: object(), analyzer=Hoarding())
    assert "What the collector returns" in attempt(declared, sqlite).error
    assert written(sqlite) == []
    assert "The analyzer's state" in attempt(replace(declared, collector=count), sqlite).error


@pytest.mark.parametrize(
    ("broken", "status", "ids"),
    [("begin", "FAILED", []), ("before", "FAILED", [1]), ("after COMPLETED", "COMPLETED", [1])],
)
def test_a_reducer_that_raises(sqlite, tmp_path, broken, status, ids):
    class Broken(Diary):
        def _note(self, call):
            super()._note(call)
            assert call != broken

    numbers(sqlite, 1)
    diary = Broken(tmp_path)
    assert (attempt(pipeline(reducer=diary), sqlite).status, written(sqlite)) == (status, ids)
    assert diary.calls[-1] == f"after {status}"
    assert (attempt(pipeline(), sqlite).status, written(sqlite)) == ("COMPLETED", [1])
