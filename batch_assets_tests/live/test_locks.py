"""Another transaction's locks, and the server's limit on a statement's time."""

from contextlib import closing

import pytest

import batch_assets as ba
from batch_assets.engine import session
from batch_assets_tests.live.backfills import backfill, in_background, paused, request_stop
from batch_assets_tests.support.application import accounts
from batch_assets_tests.support.forks import wait_for
from batch_assets_tests.support.tables import numbers, pipeline, written


@pytest.fixture
def application(served, monkeypatch):
    """A cursor in an open transaction, and the id by which the server knows its session."""
    monkeypatch.setattr(session, "PATIENCE_SECONDS", 0)  # a lock is waited out all the same
    with closing(served.connect()) as connection, closing(connection.cursor()) as cursor:
        cursor.execute("select pg_backend_pid()" if served.kind == "postgresql" else "select connection_id()")
        yield cursor, cursor.fetchone()[0]


@pytest.mark.parametrize("source", ["accounts", "copied"])
def test_the_application_holds_one_row(served, application, source):
    cursor, id = application
    accounts(served, 10)
    served.execute("create table copied as select * from accounts")
    cursor.execute("begin")
    cursor.execute("update accounts set name = 'held' where id = 10")
    ended = in_background(backfill(source=ba.Table(source, key="id"), control=ba.Control(parallel=1)), served)
    wait_for(lambda: f" {id} (user " in paused(served))
    # Were a row before it kept locked, this would wait for ever, or end in a deadlock.
    served.execute(*(f"update accounts set name = name where id = {id}" for id in (2, 4, 6, 8)))
    assert not ended.done()
    cursor.execute("commit")
    assert ended.result(60).rows.written == 10
    assert served.column("select doubled from accounts") == [0] * 10
    assert paused(served) == ""


def test_a_stop_while_the_source_is_locked(served, application):
    cursor, _ = application
    numbers(served, 4)
    lock = ["begin", "lock table src"] if served.kind == "postgresql" else ["lock tables src write"]

    def collector(chunk):
        if chunk.written[0]["id"] == 1:
            for statement in lock:
                cursor.execute(statement)

    declared = pipeline(process=dict, chunk_size=2, collector=collector, control=ba.Control(parallel=1))
    ended = in_background(declared, served)
    wait_for(lambda: "gives way to a lock" in paused(served))
    request_stop(served)
    assert (ended.result(60).status, written(served)) == ("STOPPED", [1, 2])


def slow_target(postgres, seconds):
    postgres.execute(
        f"create function slow() returns trigger language plpgsql as $$ begin perform pg_sleep({seconds}); "
        "return new; end $$",
        "create trigger slow before insert on dst for each row execute function slow()",
    )
    postgres.set(statement_timeout="500ms")


def test_a_statement_time_out_makes_chunks_smaller(postgres):
    numbers(postgres, 100)
    slow_target(postgres, 0.007)
    summary = ba.run(pipeline(chunk_size=100, control=ba.Control(parallel=1)), postgres.url)
    assert (summary.rows.rejected, written(postgres)) == (0, list(range(1, 101)))
    assert postgres.value("select chunks from ba_batches") >= 4


def test_a_row_that_takes_too_long_by_itself_fails_its_batch(postgres, monkeypatch):
    monkeypatch.setattr(session, "PATIENCE_SECONDS", 0)
    numbers(postgres, 2)
    slow_target(postgres, 2)
    with pytest.raises(ba.LoadFailed, match="statement timeout.*raise it for this user"):
        ba.run(pipeline(chunk_size=2, control=ba.Control(parallel=1)), postgres.url)
