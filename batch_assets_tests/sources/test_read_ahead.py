"""A chunk that is read while the one before it is processed."""

import logging
import threading
from concurrent.futures import wait
from contextlib import closing

import pytest

import batch_assets as ba
from batch_assets.databases.connection import Connection
from batch_assets.sources.table import read_ahead
from batch_assets_tests.engine.witnessed import COUNT, assert_undisturbed, judge_frame, witnessed
from batch_assets_tests.support.proxy import Cut, proxy
from batch_assets_tests.support.tables import numbers, pipeline

pytestmark = pytest.mark.services


@pytest.fixture(autouse=True)
def _small_chunks_too(monkeypatch):
    monkeypatch.setattr(read_ahead, "FEWEST_ROWS", 1)


@pytest.fixture
def reads(monkeypatch):
    """The thread and the future of each read ahead."""
    found, meanwhile = [], Connection.meanwhile

    def watched(connection, action):
        threads = []
        future = meanwhile(connection, lambda: threads.append(threading.current_thread()) or action())
        found.append((threads, future))
        return future

    monkeypatch.setattr(Connection, "meanwhile", watched)
    return found


def load_changing(db, reads, statement, **options):
    """Three chunks of two rows. The statement runs while the first is processed, once the second may have been read."""
    statements = [statement]

    def process(frame):
        wait([future for _, future in reads])
        while statements:
            db.execute(statements.pop())
        return frame

    numbers(db, 6)
    return ba.run(pipeline(process=ba.Frame(process), chunk_size=2, control=ba.Control(parallel=1), **options), db.url)


def test_just_one_chunk_is_read_ahead(postgres, reads):
    load_changing(postgres, reads, "update src set name = 'new'")
    assert postgres.column("select id from dst where name = 'new' order by id") == [5, 6]


def test_one_thread_does_all_the_reading_and_ends_with_the_load(postgres, reads):
    load_changing(postgres, reads, "select 1")
    [first], [second] = (threads for threads, _ in reads[:2])
    assert first is second
    first.join(10)
    assert not first.is_alive()


def test_one_that_has_waited_too_long_is_read_anew(postgres, reads, monkeypatch):
    monkeypatch.setattr(read_ahead, "FRESH_SECONDS", 0)
    load_changing(postgres, reads, "update src set name = 'new'")
    assert postgres.column("select id from dst where name = 'new' order by id") == [3, 4, 5, 6]


def test_a_backfill_keeps_a_change_to_its_next_chunk(postgres, reads):
    load_changing(postgres, reads, "update src set name = 'new' where id > 2", target=ba.Table("src", mode="update"))
    assert postgres.column("select id from src where name = 'new' order by id") == [3, 4, 5, 6]


def test_an_altered_table_is_noticed(postgres, reads):
    load_changing(postgres, reads, "alter table src alter id type bigint")
    assert postgres.rows("select * from dst order by id") == [(id, f"name {id}") for id in range(1, 7)]


def test_a_lock_that_it_meets_is_waited_out(postgres, sqlite, caplog):
    numbers(postgres, COUNT)
    numbers(sqlite, 0)
    with closing(postgres.connect()) as other:
        steps = ["commit", "begin; lock src"]

        def process(frame):
            if len(steps) == 2 and frame["id"][0] == 1:
                other.execute(steps.pop())
            return judge_frame(frame)

        class Release(logging.Handler):
            def emit(self, record):
                if steps and "lock timeout" in record.getMessage():
                    other.execute(steps.pop())

        logging.getLogger("batch_assets").addHandler(handler := Release())
        try:
            summary = ba.run(witnessed(process=ba.Frame(process), source=ba.Table("src", url=postgres.url)), sqlite.url)
        finally:
            logging.getLogger("batch_assets").removeHandler(handler)
    assert_undisturbed(sqlite, summary)
    assert not steps


def test_a_connection_that_is_lost_under_it(postgres):
    numbers(postgres, COUNT)
    cuts = [Cut.REPLY, None]

    with proxy(postgres.url, lambda data: cuts.pop() if cuts and b"string_agg" in data else None) as url:
        assert_undisturbed(postgres, ba.run(witnessed(process=ba.Frame(judge_frame)), url))
    assert postgres.column("select attempt from ba_batches order by id") == [2, 1, 1]
