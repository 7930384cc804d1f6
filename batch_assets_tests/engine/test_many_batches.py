"""A plan of very many batches takes a few iterations, and the same work for each batch."""

import pytest

import batch_assets as ba
from batch_assets.engine.session import Session
from batch_assets.ledger.batches import Batches
from batch_assets.reports.dry_run import dry_run
from batch_assets_tests.support.tables import control, failing_once_at, numbers, pipeline, written


def foreseen(declared, db):
    with Session(declared, db.url) as session:
        return dry_run(session, "default").iterations


@pytest.mark.parametrize(
    ("batches", "settings", "iterations", "pointer"),
    [
        (20, {}, 10, 21),
        (21, {}, 4, 22),
        (50, {}, 5, 51),
        (31, {"parallel": 3}, 4, 32),
        (22, {"max_loops": 1}, 11, 23),
        (22, {"max_batch_size": 9}, 11, 23),
        (22, {"delay": 1}, 11, 23),
    ],
)
def test_iterations_are_few_unless_the_operator_steers(sqlite, batches, settings, iterations, pointer):
    numbers(sqlite, batches)
    declared = pipeline(plan=ba.Groups("id"), control=ba.Control(**settings))
    assert foreseen(declared, sqlite) == iterations
    summary = ba.run(declared, sqlite.url)
    assert (summary.iterations, summary.batches.total, control(sqlite, "BATCHID")) == (iterations, batches, pointer)
    assert written(sqlite) == list(range(1, batches + 1))


def test_a_resume_takes_ranges_of_the_same_length(sqlite):
    numbers(sqlite, 50)
    declared = pipeline(plan=ba.Groups("id"), process=failing_once_at(25))
    assert ba.run(declared, sqlite.url, raise_on_error=False).batches.completed == 29
    assert (control(sqlite, "BATCHID"), foreseen(declared, sqlite)) == (21, 3)
    assert (ba.run(declared, sqlite.url).iterations, control(sqlite, "BATCHID")) == (6, 52)
    assert written(sqlite) == list(range(1, 51))


def test_each_file_stays_a_batch_of_its_own(sqlite, tmp_path, caplog):
    numbers(sqlite, 0)
    for id in range(100, 140):
        (tmp_path / f"{id}.csv").write_text(f"id\n{id}\n")

    def process(row):
        return {**row, "name": ba.current_batch().properties["file"][-7:]}

    with caplog.at_level("INFO", "batch_assets"):
        summary = ba.run(pipeline(source=ba.Files(str(tmp_path / "*.csv")), process=process), sqlite.url)
    assert sqlite.rows("select * from dst order by id") == [(id, f"{id}.csv") for id in range(100, 140)]
    assert summary.iterations == 5
    assert len(caplog.records) < 10


def reject(row):
    raise ba.Reject("no")


def test_rejects_are_not_counted_over_all_batches_after_each(sqlite, monkeypatch):
    numbers(sqlite, 200)
    counts, calls = Batches.counts, []
    monkeypatch.setattr(Batches, "counts", lambda *arguments: calls.append(1) or counts(*arguments))
    summary = ba.run(pipeline(plan=ba.Groups("id"), process=reject, max_rejects=150), sqlite.url, raise_on_error=False)
    assert (summary.status, summary.rows.rejected) == ("FAILED", 151)
    assert len(calls) < 75
