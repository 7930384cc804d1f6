"""Failures in the user's code, rejects, and what a resume makes of them."""

import time
from dataclasses import replace

import pytest

import batch_assets as ba
from batch_assets.engine.local import run_here
from batch_assets.engine.start import Start
from batch_assets.limits import MAX_MESSAGE_CHARS
from batch_assets.model.status import Driver
from batch_assets_tests.support.tables import archived, control, failing_once_at, numbers, pipeline, written

ONE_BATCH = ba.Control(parallel=1, max_loops=1)


def attempt(declared, db):
    return ba.run(declared, db.url, raise_on_error=False)


def replay(declared, db):
    return run_here(declared, db.url, Start(Driver.PYTHON, replay=True, single_run=True), raise_on_error=False)


def rejecting(*ids):
    def process(row):
        if row["id"] in ids:
            raise ba.Reject("bad")
        return row

    return process


def test_a_resume_goes_on_from_the_last_commit(db):
    numbers(db, 30)
    ends = []
    declared = pipeline(
        process=failing_once_at(12),
        chunk_size=7,
        control=ONE_BATCH,
        collector=lambda chunk: ends.append(chunk.written[-1]["id"]),
    )
    failed = attempt(declared, db)
    assert (failed.status, failed.rows.written, failed.rows.pending, len(written(db))) == ("FAILED", 7, 23, 7)
    assert (attempt(declared, db).status, ends) == ("COMPLETED", [7, 14, 21, 28, 30])
    assert written(db) == list(range(1, 31))


@pytest.mark.parametrize(("chunk_size", "parallel"), [(2, 1), (100, 5)])
def test_sizes_may_change_before_a_resume(sqlite, chunk_size, parallel):
    numbers(sqlite, 40)
    first = pipeline(process=failing_once_at(6, 19), chunk_size=4, control=ba.Control(parallel=3, max_batch_size=10))
    failed = attempt(first, sqlite)
    assert (failed.batches.failed, failed.batches.completed, control(sqlite, "BATCHID")) == (2, 1, 1)
    sqlite.execute(f"update CT_DEF_BATCH_CONTROL set BATCHID_INCR = {parallel}, MAX_BATCH_SIZE = 3")
    assert attempt(replace(first, chunk_size=chunk_size), sqlite).batches.total == 4
    assert written(sqlite) == list(range(1, 41))


def test_a_failure_names_the_batch_the_key_and_the_users_line(sqlite):
    numbers(sqlite, 9)

    def divide(row):
        return row | {"name": str(1 // (row["id"] - 5))}

    declared = pipeline(process=divide, control=ba.Control(max_batch_size=3))
    with pytest.raises(ba.LoadFailed, match="Batch 2 failed: ZeroDivisionError at the row with key 5") as raised:
        ba.run(declared, sqlite.url)
    assert isinstance(raised.value.__cause__, ZeroDivisionError)
    error = attempt(declared, sqlite).error
    assert 'in divide\n    return row | {"name"' in error
    assert "processors" not in error


def test_an_exit_in_the_users_code_fails_the_batch(sqlite):
    numbers(sqlite, 3)
    summary = attempt(pipeline(process=lambda row: exit(0)), sqlite)
    assert (summary.status, "SystemExit" in summary.error) == ("FAILED", True)


def test_planning_fails_once(sqlite):
    numbers(sqlite, 6)
    plans = iter([None, [ba.Batch(where="id <= 3"), ba.Batch(where="id > 3")]])
    declared = pipeline(plan=lambda: next(plans) or 1 / 0)
    with pytest.raises(ba.BatchAssetsError, match="ZeroDivisionError in the plan function"):
        ba.run(declared, sqlite.url)
    assert (attempt(declared, sqlite).batches.completed, written(sqlite)) == (2, [1, 2, 3, 4, 5, 6])


def test_max_rejects_counts_over_the_whole_load(sqlite):
    numbers(sqlite, 12)
    declared = pipeline(process=rejecting(2, 5), max_rejects=1, control=ba.Control(parallel=4, max_batch_size=3))
    for _ in range(2):
        summary = attempt(declared, sqlite)
        assert (summary.status, written(sqlite)) == ("FAILED", [1, 3, 4, 6])
        assert "2 rows are rejected, and max_rejects (1) allows 1" in summary.error
    assert attempt(replace(declared, max_rejects=2), sqlite).status == "COMPLETED"
    assert archived(sqlite) == [("2", "bad"), ("5", "bad")]


def test_max_rejects_ends_a_batch_at_the_next_chunk(sqlite):
    numbers(sqlite, 100)
    declared = pipeline(process=rejecting(*range(100)), max_rejects=12, chunk_size=10, control=ONE_BATCH)
    assert attempt(declared, sqlite).rows.rejected == 20


@pytest.mark.parametrize(("limit", "status"), [("2%", "COMPLETED"), ("1.9%", "FAILED"), (0, "FAILED")])
def test_a_share_is_of_the_rows_in_scope(sqlite, limit, status):
    numbers(sqlite, 200)
    declared = pipeline(process=rejecting(1, 100), max_rejects=limit, control=ba.Control(where="id <= 100"))
    assert attempt(declared, sqlite).status == status


def test_a_replay_gets_a_load_back_under_its_limit(sqlite):
    numbers(sqlite, 12)
    declared = pipeline(process=rejecting(2, 5), max_rejects=1, control=ba.Control(parallel=1, max_batch_size=3))
    attempt(declared, sqlite)
    mended = replace(declared, process=rejecting(5))
    replayed = replay(mended, sqlite)
    assert (replayed.status, replayed.rows.rejected, replayed.rows.pending) == ("STOPPED", 1, 6)
    done = attempt(mended, sqlite)
    assert (done.status, done.rows.balanced, written(sqlite)) == ("COMPLETED", True, [1, 2, 3, 4, *range(6, 13)])


def test_a_replay_with_nothing_to_do(sqlite, caplog):
    numbers(sqlite, 3)
    with pytest.raises(ba.ConfigurationError, match="no load default to replay"):
        replay(pipeline(), sqlite)
    attempt(pipeline(), sqlite)
    assert (replay(pipeline(), sqlite).status, written(sqlite)) == ("COMPLETED", [1, 2, 3])
    assert "nothing to replay" in caplog.text


def test_rejecting_every_row_fails_the_load(db):
    numbers(db, 3)
    summary = attempt(pipeline(process=rejecting(1, 2, 3)), db)
    assert (summary.status, summary.error) == ("FAILED", "Every row was rejected, most of them for: bad")
    assert (replay(pipeline(), db).status, written(db)) == ("COMPLETED", [1, 2, 3])


def test_reject_on(sqlite):
    numbers(sqlite, 3)
    lookup = {1: "one", 3: "three"}
    attempt(pipeline(process=lambda row: row | {"name": lookup[row["id"]]}, reject_on=LookupError), sqlite)
    assert (written(sqlite), archived(sqlite)) == ([1, 3], [("2", "KeyError: 2")])


@pytest.mark.parametrize(
    ("options", "status", "ids", "calls"),
    [
        ({"retry": ba.Retry(TimeoutError, attempts=3, delay=0)}, "COMPLETED", [1, 2, 3], [1, 2, 2, 2, 3]),
        ({"retry": ba.Retry(TimeoutError, attempts=2, delay=0)}, "FAILED", [], [1, 2, 2]),
        ({"retry": ba.Retry(KeyError, delay=0)}, "FAILED", [], [1, 2]),
        ({"retry": ba.Retry(OSError, attempts=2, delay=0), "reject_on": OSError}, "COMPLETED", [1, 3], [1, 2, 2, 3]),
    ],
)
def test_retry_repeats_only_the_row(sqlite, options, status, ids, calls):
    numbers(sqlite, 3)
    seen = []

    def process(row):
        seen.append(row["id"])
        if row["id"] == 2 and seen.count(2) < 3:
            raise TimeoutError
        return row

    summary = attempt(pipeline(process=process, control=ONE_BATCH, **options), sqlite)
    assert (summary.status, written(sqlite), seen) == (status, ids, calls)


@pytest.mark.parametrize(("attempts", "status", "ids"), [(3, "COMPLETED", [1, 2, 3, 4]), (2, "FAILED", [])])
def test_retry_elsewhere_repeats_the_chunk_with_attempts_for_each(sqlite, attempts, status, ids):
    numbers(sqlite, 4)
    faults = iter([True, True, False, True, True, False])

    def collector(chunk):
        if next(faults):
            raise TimeoutError

    retry = ba.Retry(TimeoutError, attempts=attempts, delay=0)
    summary = attempt(pipeline(collector=collector, retry=retry, chunk_size=2, control=ONE_BATCH), sqlite)
    assert (summary.status, written(sqlite)) == (status, ids)


def test_chunk_seconds_ends_a_slow_chunk(sqlite):
    numbers(sqlite, 4)
    sizes = []
    declared = pipeline(
        process=lambda row: time.sleep(0.02) or row,
        chunk_seconds=0.01,
        control=ONE_BATCH,
        collector=lambda chunk: sizes.append(len(chunk.written)),
    )
    attempt(declared, sqlite)
    assert (sizes, written(sqlite)) == ([1, 1, 1, 1], [1, 2, 3, 4])


def test_warnings_and_several_messages(sqlite):
    numbers(sqlite, 3)

    def process(row):
        ba.warn("looks odd", field="name", id="ZW", number=7)
        if row["id"] == 2:
            raise ba.Reject("first", ba.Message("second", field="id"), id="ZE")
        return row if row["id"] == 1 else None

    rows = attempt(pipeline(process=process), sqlite).rows
    assert (rows.written, rows.rejected, rows.filtered) == (1, 1, 1)
    warning = ("W", "looks odd", "name", "ZW", "7")
    assert archived(sqlite, "SOURCE_KEY, MSG_TYPE, MESSAGE, FIELD, MSG_ID, MSG_NUMBER") == [
        ("1", *warning),
        ("2", "E", "first", None, "ZE", None),
        ("2", "E", "second", "id", None, None),
        ("2", *warning),
        ("3", *warning),
    ]


def test_any_message_is_stored_and_a_long_one_is_cut(db):
    numbers(db, 2)
    attempt(pipeline(process=lambda row: ba.warn("\0\ud800'%s" + "😀" * 9_000) or row), db)
    message = archived(db, "MESSAGE")[0][0]
    assert (message[:14], len(message)) == ("\\x00\\ud800'%s😀", MAX_MESSAGE_CHARS)
    assert message.endswith("[cut: 9,013 characters]")
