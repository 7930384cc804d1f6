"""How fast, and when, a load may work."""

import os
import signal
from contextlib import closing
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest

import batch_assets as ba
from batch_assets.model.throttle import parse_window
from batch_assets_tests.live.backfills import in_background, paused, request_stop
from batch_assets_tests.reports.helpers import command
from batch_assets_tests.support.forks import wait_for
from batch_assets_tests.support.replica import streaming_replica
from batch_assets_tests.support.tables import numbers, pipeline, written


def throttled(**values):
    return pipeline(throttle=ba.Throttle(**values))


def window_from(hours):
    start = datetime.now(UTC) + timedelta(hours=hours)
    return f"{start:%H:%M}-{start + timedelta(hours=2):%H:%M} UTC"


@pytest.mark.parametrize(
    ("window", "moment", "is_open"),
    [
        ("22:00-06:00 Europe/Amsterdam", "2025-01-10 21:00Z", True),
        ("22:00-06:00 Europe/Amsterdam", "2025-01-10 20:59Z", False),
        ("22:00-06:00 Europe/Amsterdam", "2025-07-10 20:00Z", True),
        ("22:00-06:00 Europe/Amsterdam", "2025-07-10 04:00Z", False),
        (" 8.00 \u2013 24:00 america/new_york", "2025-01-11 04:59Z", True),
        (" 8.00 \u2013 24:00 america/new_york", "2025-01-11 05:00Z", False),
        ("00:00-24:00 UTC", "2025-01-11 00:00Z", True),
    ],
)
def test_a_window_goes_by_the_wall_clock_of_its_zone(window, moment, is_open):
    assert parse_window(window).is_open(datetime.fromisoformat(moment).timestamp()) is is_open


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"window": "at night"}, "cannot be read"),
        ({"window": "22:00-25:00 UTC"}, "a time that no day has"),
        ({"window": "22:00-22:00 UTC"}, "always or never"),
        ({"window": "22:00-06:00"}, "names no time zone"),
        ({"window": "22:00-06:00 Europe/Utrecht"}, "Europe/Utrecht, which is unknown"),
        ({"rows_per_second": 0}, "rows above 0"),
        ({"rows_per_second": "fast"}, "rows above 0"),
        ({"max_replica_lag": float("nan")}, "seconds above 0"),
        ({"pause_when": True}, "must be a query"),
    ],
)
def test_a_throttle_that_cannot_be_read(values, message):
    with pytest.raises(ba.ConfigurationError, match=message):
        ba.Throttle(**values)


def test_a_pause_when_that_gives_no_truth_value(db):
    numbers(db, 3)
    for query, message in {
        "select count(*) from src": "gave '3'",
        "select null": "gave NULL",
        "select 'yes'": "gave 'yes'",
        "select 1 = 1 from dst": "gave no row",
        "select 1 = 1 from src": "gave several rows",
        "select 1 = 1, 2": "gave several columns",
        "select 1 = 1 from nowhere": "failed: .*nowhere",
        "select 1 = 1; select 2": "has a second statement",
    }.items():
        with pytest.raises(ba.ConfigurationError, match=f"pause_when {message}"):
            ba.run(throttled(pause_when=query), db.url)
    assert (written(db), db.value("select count(*) from ba_loads")) == ([], 0)


def test_the_operators_query_pauses_a_load(db):
    numbers(db, 3)
    db.execute("create table busy (n integer)", "insert into busy values (1)")
    ended = in_background(throttled(pause_when="select count(*) > 0 from busy"), db)
    wait_for(lambda: "pause_when is true" in paused(db))
    status = command(db, "status", "p").data
    assert (status["status"], status["paused"], written(db)) == ("RUNNING", paused(db), [])
    db.execute("delete from busy")
    assert (ended.result(30).status, written(db), paused(db)) == ("COMPLETED", [1, 2, 3], "")


def test_outside_its_window_a_load_holds_no_transaction_and_obeys_a_stop(postgres):
    numbers(postgres, 3)
    declared = throttled(window=window_from(3))
    ended = in_background(declared, postgres)
    wait_for(lambda: "outside the window" in paused(postgres))
    held = "select count(*) from pg_stat_activity where datname = current_database() and state ~ 'in transaction'"
    assert not any(postgres.value(f"select ({held}) from pg_sleep(0.05)") for _ in range(10))
    request_stop(postgres)
    assert (ended.result(30).status, written(postgres)) == ("STOPPED", [])

    assert command(postgres, "throttle", "p", "--set", f"window={window_from(-1)}").exit_code == 0
    assert ba.run(declared, postgres.url).rows.written == 3


def test_the_rate_makes_chunks_small_and_changes_while_the_load_runs(sqlite):
    numbers(sqlite, 1_000)
    ended = in_background(throttled(rows_per_second=0.01), sqlite)
    wait_for(lambda: written(sqlite))
    assert written(sqlite) == [1]
    assert command(sqlite, "throttle", "p", "--set", "rows_per_second=1000").data["throttle"]["rows_per_second"] == 1000
    assert ended.result(30).rows.written == 1_000
    assert sqlite.value("select sum(chunks) from ba_batches") >= 5


def test_no_row_is_written_before_its_time(served):
    """Only the bound that no slow machine can break. The benchmark has the other."""
    numbers(served, 300)
    served.execute("alter table dst add column at timestamp(6) default current_timestamp(6)")
    control = ba.Control(parallel=5, max_batch_size=12)
    ba.run(pipeline(throttle=ba.Throttle(rows_per_second=200), control=control), served.url)
    [(first, last)] = served.rows("select min(at), max(at) from dst")
    assert (last - first).total_seconds() > 0.9 * (300 - 20) / 200 - 0.2


def test_the_latest_edit_wins(sqlite, caplog):
    numbers(sqlite, 1)

    def after_a_start(key, **values):
        ba.run(throttled(**values), sqlite.url, load=key)
        return {name: value for name, value in command(sqlite, "throttle", "p").data["throttle"].items() if value}

    assert after_a_start("a", rows_per_second=100) == {"rows_per_second": 100}
    command(sqlite, "throttle", "p", "--set", "rows_per_second=50", "--set", "pause_when=select 1 = 2")
    assert after_a_start("b", rows_per_second=100) == {"rows_per_second": 50, "pause_when": "select 1 = 2"}
    assert "was set to 50, and is 100 in the code" in caplog.text
    assert after_a_start("c", rows_per_second=200) == {"rows_per_second": 200, "pause_when": "select 1 = 2"}

    for assignments in (["rows_per_second=7", "pause_when=select 2"], ["rows_per_second=5,000"], ["rate=5"]):
        assert command(sqlite, "throttle", "p", *(f"--set={each}" for each in assignments)).exit_code == 2
    assert command(sqlite, "throttle", "other", "--set", "rows_per_second=5").exit_code == 2
    command(sqlite, "throttle", "p", "--set", "pause_when=")
    assert after_a_start("d", rows_per_second=200) == {"rows_per_second": 200}


def test_lag_that_cannot_be_seen_is_an_error(db):
    numbers(db, 1)
    user, message = db, "does not tell how far its replicas are behind"
    if db.kind == "postgresql":
        user, message = db.user("all on src, dst")[1], "GRANT pg_read_all_stats"
    with pytest.raises(ba.ConfigurationError, match=message):
        ba.run(throttled(max_replica_lag=10), user.url)
    assert written(db) == []


@pytest.mark.services
@pytest.mark.parametrize("fault", ["replay is paused", "it is silent", "it is away"])
def test_a_replica_that_lags(postgres, postgres_server, fault):
    numbers(postgres, 2_000)
    with streaming_replica(postgres_server) as replica, closing(replica.admin.connect()) as standby:
        [(receiver,)] = standby.execute("select pid from pg_stat_wal_receiver")
        hold, release = {
            "replay is paused": [partial(standby.execute, f"select pg_wal_replay_{w}()") for w in ("pause", "resume")],
            "it is silent": [partial(os.kill, receiver, sent) for sent in (signal.SIGSTOP, signal.SIGCONT)],
            "it is away": [replica.stop, replica.start],
        }[fault]
        hold()
        try:
            ended = in_background(throttled(max_replica_lag=1, rows_per_second=300), postgres)
            wait_for(lambda: ("is not connected" if fault == "it is away" else "lags by") in paused(postgres))
            before = len(written(postgres))
            assert postgres.value("select (select count(*) from dst) from pg_sleep(1.5)") == before < 2_000
            assert len(written(postgres)) == before
            command(postgres, "throttle", "p", "--set", "rows_per_second=")
        finally:
            release()
        assert ended.result(60).rows.written == 2_000
