"""Who holds a load or a batch: rivals, the frozen, the slow and the dead."""

import signal
from dataclasses import replace
from functools import partial

import pytest

import batch_assets as ba
from batch_assets.databases import Database
from batch_assets.databases.mariadb.database import MariaDB
from batch_assets.databases.postgresql.database import PostgreSQL
from batch_assets.engine import iterations, liveness, session
from batch_assets.engine.local import run_here
from batch_assets.engine.processes import Process
from batch_assets.engine.session import Session
from batch_assets.engine.start import Start
from batch_assets.engine.stop import abandon_load, stop_load
from batch_assets.limits import MAX_DEATHS, MAX_RECOVERIES
from batch_assets.model.status import Driver
from batch_assets_tests.engine.crew import Gate, begun, finish, work
from batch_assets_tests.engine.witnessed import COUNT, Diary, assert_undisturbed, die, ids_of, judge, witnessed
from batch_assets_tests.support.forks import DIED, has_ended, wait_for
from batch_assets_tests.support.tables import archived, numbers, written


@pytest.fixture
def no_lease(monkeypatch):
    monkeypatch.setattr(liveness, "LEASE_SECONDS", 0)


def pause_in_transaction(gate, chunk):
    data = ids_of(chunk)
    if gate.at in data["written"]:
        gate.pause()
    return data


def test_of_several_starts_at_once_one_works(db, fork, tmp_path):
    numbers(db, COUNT, stamped=True)
    gate, diary = Gate(tmp_path, at=1), Diary(tmp_path)
    starts = [fork(ba.run, witnessed(process=gate, reducer=diary), db.url) for _ in range(4)]
    wait_for(lambda: sum(has_ended(each.process) for each in starts) >= 3)
    (winner,) = [each for each in starts if not has_ended(each.process)]
    for loser in set(starts) - {winner}:
        with pytest.raises(ba.LoadHeld, match=f"is held by process {winner.pid} "):
            loser.result()
    gate.open()
    assert_undisturbed(db, winner.result())
    assert diary.calls == ["begin", "before", "after COMPLETED"]


def test_a_slow_worker_is_not_taken_for_dead(sqlite, fork, tmp_path, no_lease):
    numbers(sqlite, COUNT)
    gate = Gate(tmp_path, at=5)
    declared = witnessed(process=gate)
    with begun(declared, sqlite, single_run=True) as (driver, load):
        slow = fork(work, declared, sqlite.url, 0)
        gate.wait_until_reached()
        work(declared, sqlite.url, 1)
        with pytest.raises(ba.LoadHeld):
            ba.run(declared, sqlite.url)
        gate.open()
        slow.result()
        assert_undisturbed(sqlite, finish(driver, load))
    assert sqlite.column("select attempt from ba_batches") == [1, 1, 1]


def run_as_if_elsewhere(declared, url):
    liveness.HEARTBEAT_SECONDS = 0.02
    return run_here(declared, url, Start(Driver.PYTHON, process=replace(Process.local(), host="elsewhere")))


def test_on_another_machine_heartbeats_decide(db, fork, tmp_path):
    numbers(db, COUNT)
    gate = Gate(tmp_path, at=5)
    declared = witnessed(process=gate)
    child = fork(run_as_if_elsewhere, declared, db.url)
    gate.wait_until_reached()
    silence = ["update ba_loads set seen_at = 0", "update ba_workers set seen_at = 0"]
    db.execute(*silence)
    wait_for(lambda: db.value("select seen_at from ba_workers"))
    child.signal(signal.SIGKILL)
    child.result()
    with pytest.raises(ba.LoadHeld, match="on elsewhere"):
        ba.run(declared, db.url)
    db.execute(*silence)
    assert_undisturbed(db, ba.run(declared, db.url))


def test_a_start_that_froze_in_its_transaction_is_replaced(served, fork, tmp_path, monkeypatch):
    numbers(served, COUNT)
    served.execute("create unique index one on dst (id)")  # so that its uncommitted rows are in the way
    declared = witnessed(collector=partial(pause_in_transaction, Gate(tmp_path, at=4, freezes=True)))
    frozen = fork(ba.run, declared, served.url)
    frozen.wait_until_frozen()
    monkeypatch.setattr(liveness, "LEASE_SECONDS", 600)
    with pytest.raises(ba.LoadHeld, match="it is frozen"):
        ba.run(declared, served.url)
    monkeypatch.setattr(liveness, "LEASE_SECONDS", 0)
    assert_undisturbed(served, ba.run(declared, served.url))
    frozen.signal(signal.SIGCONT)
    assert_undisturbed(served, frozen.result())


def test_the_fence_alone_refuses_a_woken_worker(served, fork, tmp_path, no_lease, monkeypatch):
    """Its connection is left open, as when it belongs to another database user, and its successor is still at work."""
    for kind in (PostgreSQL, MariaDB):
        monkeypatch.setattr(kind, "end_sessions", Database.end_sessions)
    numbers(served, COUNT)
    frozen = fork(ba.run, witnessed(process=Gate(tmp_path, at=5, freezes=True)), served.url)
    frozen.wait_until_frozen()

    def process(row):
        if row["id"] == 4:
            frozen.signal(signal.SIGCONT)
            with pytest.raises(ba.LoadHeld, match="taken over"):
                frozen.result()
            assert written(served) == [1, 2, 3]
        return judge(row)

    assert_undisturbed(served, ba.run(witnessed(process=process), served.url))


def test_another_worker_takes_over_from_a_frozen_one(served, fork, tmp_path, no_lease):
    numbers(served, COUNT)
    declared = witnessed(collector=partial(pause_in_transaction, Gate(tmp_path, at=4, freezes=True)))
    with begun(declared, served, single_run=True) as (driver, load):
        frozen = fork(work, declared, served.url, 0)
        frozen.wait_until_frozen()
        work(declared, served.url, 1)
        assert served.value("select count(*) from ba_batches where status = 'COMPLETED'") == 3
        frozen.signal(signal.SIGCONT)
        frozen.result()
        assert_undisturbed(served, finish(driver, load))


def test_a_woken_worker_is_known_again_before_it_claims(postgres, fork, tmp_path, no_lease):
    numbers(postgres, COUNT)
    again = Gate(tmp_path, at=6)
    declared = witnessed(process=again, collector=partial(pause_in_transaction, Gate(tmp_path, at=1, freezes=True)))
    with begun(declared, postgres, single_run=True) as (driver, load):
        frozen = fork(work, declared, postgres.url, 0)
        frozen.wait_until_frozen()
        liveness.reap(driver, load)
        frozen.signal(signal.SIGCONT)
        again.wait_until_reached()
        liveness.reap(driver, load)
        assert postgres.value("select status from ba_batches where id = 1") == "RUNNING"
        again.open()
        frozen.result()
        assert_undisturbed(postgres, finish(driver, load))


def test_on_sqlite_a_frozen_holder_is_named(sqlite, fork, tmp_path, no_lease, monkeypatch):
    numbers(sqlite, COUNT)
    declared = witnessed(collector=partial(pause_in_transaction, Gate(tmp_path, at=4, freezes=True)))
    frozen = fork(ba.run, declared, sqlite.url)
    frozen.wait_until_frozen()
    with pytest.raises(ba.LoadHeld, match=f"held by process {frozen.pid} .*frozen"):
        ba.run(declared, sqlite.url)
    monkeypatch.setattr(session, "PATIENCE_SECONDS", 0)
    monkeypatch.setattr(
        "batch_assets.databases.sqlite.database.SQLite.prepare_session", lambda db: db.run("PRAGMA busy_timeout = 0")
    )
    with pytest.raises(ba.ConfigurationError, match=f"Frozen, and likely to hold the lock: process {frozen.pid} "):
        ba.run(declared, sqlite.url, load="another")
    frozen.signal(signal.SIGCONT)
    assert_undisturbed(sqlite, frozen.result())


def die_at_five(row):
    return die() if row["id"] == 5 else row


def test_a_batch_that_kills_every_worker_fails(sqlite, fork):
    numbers(sqlite, COUNT)
    declared = witnessed(process=die_at_five)
    with begun(declared, sqlite, single_run=True) as (driver, load):
        ends = [fork(work, declared, sqlite.url, 0).result() for _ in range(MAX_DEATHS + 1)]
        summary = finish(driver, load)
    assert ends == [DIED] * MAX_DEATHS + [None]
    assert (summary.status, summary.batches.completed) == ("FAILED", 2)
    assert f"Batch 1 failed: Its worker died or was killed {MAX_DEATHS} times in a row, after 3 rows" in summary.error


def test_runs_that_end_early_are_recovered_a_bounded_number_of_times(sqlite):
    numbers(sqlite, COUNT)
    with begun(witnessed(), sqlite) as (driver, load):
        steps = []
        while load.status == "RUNNING":
            load = iterations.begin(driver, load, single_run=False)
            step, load = iterations.decide(driver, load, run_is_over=True)
            steps.append(step.name)
    assert (steps, load.status) == (["ITERATE"] * MAX_RECOVERIES + ["END"], "FAILED")


def assert_stopped_after_two_chunks(db):
    assert (db.value("select status from ba_loads"), written(db)) == ("STOPPED", [1, 2, 3, 4, 6])
    assert archived(db, "SOURCE_KEY") == [("5",)]


def test_ctrl_c_waits_for_the_chunk_and_then_interrupts(sqlite, fork, tmp_path):
    numbers(sqlite, COUNT)
    gate, diary = Gate(tmp_path, at=5), Diary(tmp_path)
    child = fork(ba.run, witnessed(process=gate, reducer=diary), sqlite.url)
    gate.wait_until_reached()
    child.signal(signal.SIGINT)
    gate.open()
    with pytest.raises(KeyboardInterrupt):
        child.result()
    assert_stopped_after_two_chunks(sqlite)
    assert diary.calls == ["begin", "rollback", "after STOPPED"]
    assert_undisturbed(sqlite, ba.run(witnessed(), sqlite.url))


def test_sigterm_waits_for_the_chunk_and_then_ends_the_process(sqlite, fork, tmp_path):
    numbers(sqlite, COUNT)
    gate = Gate(tmp_path, at=5)
    child = fork(ba.run, witnessed(process=gate), sqlite.url)
    gate.wait_until_reached()
    child.signal(signal.SIGTERM)
    gate.open()
    assert child.result() == DIED
    assert_stopped_after_two_chunks(sqlite)


def test_a_second_signal_gives_up_the_chunk(sqlite, fork, tmp_path):
    numbers(sqlite, COUNT)
    gate = Gate(tmp_path, at=5)
    child = fork(ba.run, witnessed(process=gate), sqlite.url)
    gate.wait_until_reached()
    child.signal(signal.SIGINT)
    child.signal(signal.SIGTERM)
    with pytest.raises(KeyboardInterrupt):
        child.result()
    assert (sqlite.value("select status from ba_loads"), written(sqlite)) == ("STOPPED", [1, 2, 3])
    assert_undisturbed(sqlite, ba.run(witnessed(), sqlite.url))


def test_a_process_that_was_interrupted_while_starting_can_start_again(sqlite):
    class Interrupted(ba.Reducer):
        def begin(self):
            raise KeyboardInterrupt

    numbers(sqlite, COUNT)
    with pytest.raises(KeyboardInterrupt):
        ba.run(witnessed(reducer=Interrupted()), sqlite.url)
    assert_undisturbed(sqlite, ba.run(witnessed(), sqlite.url))


def steer(action, db):
    with Session(witnessed(), db.url) as operator:
        return action(operator, operator.ledger.loads.latest("p", "default")).status


def test_stop(db, fork, tmp_path):
    numbers(db, COUNT)
    gate = Gate(tmp_path, at=5)
    child = fork(ba.run, witnessed(process=gate), db.url)
    gate.wait_until_reached()
    with pytest.raises(ba.LoadHeld, match="Stop it first"):
        steer(abandon_load, db)
    assert steer(stop_load, db) == "RUNNING"
    gate.open()
    assert child.result().error == "It was stopped by the operator."
    assert_stopped_after_two_chunks(db)
    assert_undisturbed(db, ba.run(witnessed(), db.url))
    assert steer(stop_load, db) == "COMPLETED"
    with pytest.raises(ba.ConfigurationError, match="nothing to abandon"):
        steer(abandon_load, db)


def die_at_eight(row):
    return die() if row["id"] == 8 else judge(row)


def test_stopping_a_load_whose_process_died(sqlite, fork):
    numbers(sqlite, COUNT)
    fork(ba.run, witnessed(process=die_at_eight), sqlite.url).result()
    assert steer(stop_load, sqlite) == "STOPPED"
    assert_stopped_after_two_chunks(sqlite)


class SlowRollback(Diary):
    def rollback(self):
        super().rollback()
        Gate(self.path.parent, at="rollback").pause()


@pytest.mark.parametrize(("again", "status"), [(False, "FAILED"), (True, "STOPPED")])
def test_only_the_start_that_holds_the_load_closes_a_killed_one(sqlite, fork, tmp_path, again, status):
    numbers(sqlite, COUNT)
    gate, diary = Gate(tmp_path, at="rollback"), SlowRollback(tmp_path)
    fork(ba.run, witnessed(process=die_at_eight, reducer=diary), sqlite.url).result()
    winner = fork(ba.run, witnessed(reducer=diary), sqlite.url, again=again, force=again)
    gate.wait_until_reached()
    with pytest.raises(ba.LoadHeld):
        ba.run(witnessed(reducer=diary), sqlite.url)
    gate.open()
    assert winner.result().status == "COMPLETED"
    assert diary.calls == ["begin", "rollback", f"after {status}", "begin", "before", "after COMPLETED"]


def test_a_replay_with_no_rejects_does_not_resume_a_killed_load(sqlite, fork):
    numbers(sqlite, COUNT)
    fork(ba.run, witnessed(process=die_at_five), sqlite.url).result()
    with pytest.raises(ba.LoadHeld, match="no open rejects, and has not ended"):
        run_here(witnessed(), sqlite.url, Start(Driver.PYTHON, replay=True, single_run=True))
    assert written(sqlite) == [1, 2, 3]


def test_abandoning_archives_and_frees_the_stamps(sqlite, fork):
    numbers(sqlite, COUNT, stamped=True)
    fork(ba.run, witnessed(process=die_at_eight), sqlite.url).result()
    with pytest.raises(ba.LoadHeld, match="holds the stamps"):
        ba.run(witnessed(), sqlite.url, load="next")
    assert steer(abandon_load, sqlite) == "ABANDONED"
    assert archived(sqlite, "SOURCE_KEY") == [("5",)]
    with pytest.raises(ba.ConfigurationError, match="was abandoned"):
        ba.run(witnessed(), sqlite.url)
    assert ba.run(witnessed(), sqlite.url, load="next").status == "COMPLETED"
