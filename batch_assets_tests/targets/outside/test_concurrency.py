"""Several calls under way in one process."""

import random
import signal
import threading
import time
from collections import Counter
from functools import partial

import httpx
import pytest

import batch_assets as ba
from batch_assets_tests.support.forks import DIED, wait_for
from batch_assets_tests.support.tables import archived, numbers
from batch_assets_tests.targets.outside.loads import doubts, fates, result_keys, run, sending


@pytest.mark.parametrize(("per", "rows"), [("row", 4), ("chunk", 12)])
def test_so_many_calls_are_under_way_each_after_its_intent(sqlite, per, rows):
    numbers(sqlite, 3 * rows)
    intents, keys = [], set()
    together = threading.Barrier(4, lambda: intents.append(sqlite.value("select count(*) from ba_calls")))

    def create(given):
        keys.add((ba.idempotency_key(), ba.current_batch().id))
        together.wait(60)
        return given["id"] if per == "row" else [row["id"] for row in given]

    declared = sending(ba.Call(create, per=per, concurrency=4), chunk_size=3 if per == "chunk" else 4)
    assert fates(run(declared, sqlite)) == ("COMPLETED", 3 * rows, 0, 0)
    assert (intents, len(keys)) == ([rows, 2 * rows, 3 * rows], 12)
    assert result_keys(declared, sqlite) == [(str(id), str(id)) for id in range(1, 3 * rows + 1)]


def test_a_slow_call_does_not_hold_up_the_others_and_each_row_keeps_its_messages(sqlite):
    numbers(sqlite, 10)
    ended = []

    def create(row):
        ba.warn(f"of {row['id']}")
        if row["id"] == 3:
            wait_for(lambda: 10 in ended)
        ended.append(row["id"])

    assert fates(run(sending(ba.Call(create, concurrency=2)), sqlite)) == ("COMPLETED", 10, 0, 0)
    assert sorted(archived(sqlite, "SOURCE_KEY, MESSAGE")) == sorted((str(id), f"of {id}") for id in range(1, 11))


def post(url, row):
    httpx.post(url, json=row, timeout=120, verify=False)


@pytest.mark.services
def test_a_kill_leaves_only_the_calls_under_way_in_doubt(db, service, fork):
    numbers(db, 20)
    killed = threading.Event()
    service.respond = lambda request: request.id in (5, 7, 9, 10) and killed.wait(60) and None
    declared = sending(ba.Call(partial(post, service.url), concurrency=4))
    child = fork(ba.run, declared, db.url)
    wait_for(lambda: len(service.ids) == 10)
    child.signal(signal.SIGKILL)
    assert child.result() == DIED
    killed.set()

    assert fates(run(declared, db)) == ("STOPPED", 16, 0, 4)
    assert list(doubts(declared, db)) == ["5", "7", "9", "10"]
    assert sorted(service.ids) == list(range(1, 21))


def test_the_calls_beside_one_that_fails_the_batch_keep_their_answers(sqlite):
    numbers(sqlite, 8)
    ids, failed = [], threading.Event()

    def create(row):
        ids.append(row["id"])
        if row["id"] == 2:
            failed.set()
            raise KeyError
        failed.wait(60)
        time.sleep(0.05)

    declared = sending(ba.Call(create, concurrency=4))
    assert run(declared, sqlite).status == "FAILED"
    assert fates(run(declared, sqlite)) == ("STOPPED", 7, 0, 1)
    assert sorted(ids) == list(range(1, 9))


@pytest.mark.parametrize("idempotent", [False, True])
def test_an_outage_takes_no_more_rows_than_were_under_way(sqlite, idempotent):
    numbers(sqlite, 100)
    ids = set()

    def down(row):
        ids.add(row["id"])
        raise TimeoutError

    retry = ba.Retry(OSError, delay=0)
    assert run(sending(ba.Call(down, concurrency=5, idempotent=idempotent), retry=retry), sqlite).status == "FAILED"
    assert ids == {1, 2, 3, 4, 5}
    ended = run(sending(ba.Call(lambda row: None, concurrency=5, idempotent=idempotent)), sqlite)
    assert fates(ended) == (("COMPLETED", 100, 0, 0) if idempotent else ("STOPPED", 95, 0, 5))


def test_the_rate_holds(sqlite):
    numbers(sqlite, 20)
    moments, began = [], time.monotonic()

    def note(row):
        nonlocal began
        began = time.monotonic()
        return row

    target = ba.Call(lambda row: moments.append(time.monotonic() - began), concurrency=20, rate=40)
    assert fates(run(sending(target, process=note), sqlite)) == ("COMPLETED", 20, 0, 0)
    assert all(moment >= turn / 40 - 0.01 for turn, moment in enumerate(sorted(moments)))


@pytest.mark.parametrize("seed", range(4))
def test_whatever_becomes_of_the_calls_each_row_arrives_once(sqlite, seed):
    numbers(sqlite, 120)
    dice, records, tries = random.Random(seed), [], Counter()
    steps = {
        id: dice.choices(["fine", "lost", "unheard", "later", "crash"], [20, 4, 4, 4, 0.2], k=2) for id in range(121)
    }

    def create(rows):
        replies = []
        for id in (row["id"] for row in rows):
            step = [*steps[id], "fine"][min(tries[id], 2)]
            tries[id] += 1
            records.extend([id] * (step in ("fine", "unheard", "crash")))
            if step == "crash":
                raise KeyError
            replies.append({"fine": id, "later": ba.NOT_SENT}.get(step, ba.UNKNOWN))
        return replies

    def find(row):
        return row["id"] if row["id"] in records else None

    target = ba.Call(create, per="chunk", find=find, find_wait=0, concurrency=1 + seed)
    declared = sending(target, 60, chunk_size=7, retry=ba.Retry(OSError, attempts=9, delay=0))
    assert any(run(declared, sqlite).status == "COMPLETED" for _ in range(10))
    assert sorted(records) == list(range(1, 121))
    assert result_keys(declared, sqlite) == [(str(id), str(id)) for id in range(1, 121)]
