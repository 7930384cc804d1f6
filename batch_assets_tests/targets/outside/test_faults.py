"""Kills, takeovers, stops and faults of the database, around calls that a real server counts."""

import signal
import threading
from collections import Counter

import httpx
import pytest

import batch_assets as ba
from batch_assets.engine import iterations, liveness
from batch_assets.engine.iteration_end import end_iteration
from batch_assets.engine.processes import Process
from batch_assets.engine.session import Session
from batch_assets.engine.start import Start, started
from batch_assets.engine.stop import stop_load
from batch_assets.engine.worker import Worker
from batch_assets.model.status import Driver
from batch_assets.targets.outside import sender
from batch_assets_tests.support.db import Db
from batch_assets_tests.support.forks import DIED, wait_for
from batch_assets_tests.support.proxy import Cut, proxy
from batch_assets_tests.support.servers import PostgresServer
from batch_assets_tests.support.service import DROP, Reply
from batch_assets_tests.support.tables import archived, numbers
from batch_assets_tests.targets.outside.loads import arrived, doubts, fates, opened, result_keys, run, sending


def answer(request):
    said = [{"type": "W", "message": "noted"}] if request.id == 3 else []
    return Reply(422) if request.id == 2 else Reply(201, {"id": f"K{request.id}", "messages": said})


def work(declared, url, batch_id):
    """One of the parallel processes of a load that has begun."""
    with opened(declared, Db(url)) as (session, load), liveness.present(session, load):
        Worker(session, load).work(batch_id, batch_id)


@pytest.mark.parametrize("idempotent", [False, True])
def test_kills_during_calls(db, service, fork, idempotent):
    numbers(db, 12)
    declared, fatal, children = sending(ba.Http(service.url, idempotent=idempotent), 6), [4, 9], []

    def respond(request):
        if request.id not in fatal:
            return answer(request)
        fatal.remove(request.id)
        wait_for(lambda: children).pop().signal(signal.SIGKILL)
        return DROP

    service.respond = respond
    while fatal:
        children.append(child := fork(ba.run, declared, db.url))
        assert child.result() == DIED
    summary = run(declared, db)

    repeated = [id for id, times in Counter(service.ids).items() if times > 1]
    assert set(service.ids) == set(range(1, 13))
    assert len({request.key for request in service.requests}) == 12
    assert archived(db, "SOURCE_KEY, MSG_TYPE") == [("2", "E"), ("3", "W")]
    if idempotent:
        assert (fates(summary), repeated) == (("COMPLETED", 11, 1, 0), [4, 9])
    else:
        assert (fates(summary), repeated, list(doubts(declared, db))) == (("STOPPED", 9, 1, 2), [], ["4", "9"])
        arrived(declared, db, ["4", "9"], {"4": "K4", "9": "K9"})
        assert fates(run(declared, db)) == ("COMPLETED", 11, 1, 0)
    assert result_keys(declared, db) == [(str(id), f"K{id}") for id in range(1, 13) if id != 2]


def test_a_kill_while_throttled_leaves_no_doubt(sqlite, service, fork):
    numbers(sqlite, 3)
    service.script({3: [Reply(429, headers={"Retry-After": 80})]})
    declared = sending(ba.Http(service.url))
    child = fork(ba.run, declared, sqlite.url)
    wait_for(lambda: 3 in service.ids and not sqlite.value("select count(*) from ba_calls where state = 'sent'"))
    child.signal(signal.SIGKILL)
    assert child.result() == DIED

    assert fates(run(declared, sqlite)) == ("COMPLETED", 3, 0, 0)
    assert service.ids == [1, 2, 3, 3]


def test_a_stop_does_not_wait_for_a_throttled_call(sqlite, service, monkeypatch):
    monkeypatch.setattr(sender, "OVERDUE_SECONDS", 0)
    numbers(sqlite, 3)
    declared = sending(ba.Http(service.url))

    def respond(request):
        with opened(declared, sqlite) as (session, load):
            stop_load(session, load)
        service.respond = lambda request: None
        return Reply(429, headers={"Retry-After": 80})

    service.respond = respond
    assert fates(run(declared, sqlite)) == ("STOPPED", 0, 0, 0)
    assert service.ids == [1]
    assert fates(run(declared, sqlite)) == ("COMPLETED", 3, 0, 0)


def test_a_worker_that_lost_its_batch_calls_no_more_but_leaves_its_answer(db):
    numbers(db, 5)
    ids = []

    def call(row):
        ids.append((row["id"], ba.current_batch().attempt))
        if row["id"] == 3:
            db.execute("update ba_batches set attempt = attempt + 1, worker = 'another'")
        return row["id"]

    declared = sending(ba.Call(call))
    assert fates(run(declared, db)) == ("COMPLETED", 5, 0, 0)
    assert ids == [(1, 1), (2, 1), (3, 1), (4, 3), (5, 3)]


@pytest.mark.parametrize("cut", [Cut.REQUEST, Cut.REPLY, Cut.CLIENT])
@pytest.mark.parametrize("kind", ["postgres", "mariadb"])
def test_a_broken_commit_turns_no_answer_into_a_doubt(request, kind, cut):
    db = request.getfixturevalue(kind)
    numbers(db, 4)
    ids, armed = [], threading.Event()

    def call(row):
        ids.append(row["id"])
        armed.set()
        return row["id"]

    def decide(packet):
        if (b"COMMIT" in packet or b"WITH claim" in packet) and armed.is_set():
            armed.clear()
            return cut
        return None

    declared = sending(ba.Call(call))
    with proxy(db.url, decide) as url:
        assert fates(ba.run(declared, url)) == ("COMPLETED", 4, 0, 0)
    assert ids == [1, 2, 3, 4]
    assert len(result_keys(declared, db)) == 4


def test_the_rate_holds_across_processes(db, service, fork):
    numbers(db, 24)
    rate, together = 20, threading.Barrier(3)
    # Each process has its client ready before the count begins.
    service.respond = lambda request: together.wait(120) and None if request.id % 8 == 1 else None
    declared = sending(ba.Http(service.url, rate=rate), 8, 3)

    with Session(declared, db.url) as session, started(session, Start(Driver.PYTHON, process=Process.local())) as load:
        load = iterations.begin(session, load, single_run=False)
        children = [fork(work, declared, db.url, batch_id) for batch_id in (1, 2, 3)]
        assert [child.result() for child in children] == [None] * 3
        assert end_iteration(session, load).status == "COMPLETED"

    assert sorted(service.ids) == list(range(1, 25))
    # The other 21 turns were all taken after the third request came. A call can be late for its turn, but not early.
    began = service.requests[2].at
    assert all(request.at - began >= turn / rate - 0.01 for turn, request in enumerate(service.requests[3:]))


def test_a_dropped_connection_is_in_doubt_though_retry_names_its_class(sqlite, service):
    numbers(sqlite, 3)
    service.script({2: [DROP] * 3})
    with httpx.Client() as client:
        target = ba.Call(lambda row: client.post(service.url, json=row).status_code)
        assert fates(run(sending(target, retry=ba.Retry(httpx.TransportError)), sqlite)) == ("STOPPED", 2, 0, 1)
    assert service.ids == [1, 2, 3]


def test_rows_on_which_the_server_always_fails_do_not_hold_up_the_load(sqlite, service):
    numbers(sqlite, 8)
    service.respond = lambda request: Reply(500, "division by zero") if request.id in (1, 2, 3) else None
    declared = sending(ba.Http(service.url, idempotent=True))
    assert "answered 500 Internal Server Error: division by zero" in run(declared, sqlite).error
    assert fates(run(declared, sqlite)) == ("STOPPED", 5, 0, 3)


@pytest.mark.services
@pytest.mark.parametrize("lost_at", [9, 10])
@pytest.mark.usefixtures("postgres_server")
def test_a_journal_that_goes_back_stops_the_load(lost_at):
    """With the failover in the middle of a chunk, and at its end."""
    with PostgresServer() as server:
        db, ids = Db(server.new_database()), []
        numbers(db, 14)

        def call(row):
            ids.append(row["id"])
            if ids == [1, 2, 3]:
                server.make_replica()
            if len(ids) == lost_at:
                server.fail_over()
            return row["id"]

        declared = sending(ba.Call(call, idempotent=True), chunk_size=2)
        failed = run(declared, db)
        assert failed.status == "FAILED"
        assert f"forgotten at least {len(ids) - 3} rows that one process had sent, from the key 4 on" in failed.error
        assert fates(run(declared, db)) == ("COMPLETED", 14, 0, 0)
        assert ids == [1, 2, 3, *range(4, lost_at + 1), 3, *range(lost_at + 1, 15)]
