"""Kills, freezes and signals, through the real command and real Dagster."""

import json
import os
import signal
from contextlib import ExitStack

import dagster as dg
import psutil
import pytest

from batch_assets_tests.engine.crew import Gate
from batch_assets_tests.engine.witnessed import COUNT, KEPT, REJECTED
from batch_assets_tests.support.forks import wait_for
from batch_assets_tests.support.running import Running
from batch_assets_tests.support.tables import archived, numbers, written

PIPELINES = """
import batch_assets as ba
from batch_assets_tests.engine.crew import Gate
from batch_assets_tests.engine.witnessed import Tally, die, judge, witnessed

gate = Gate(".", at=5)

def die_at_five(row):
    return die() if row["id"] == 5 else judge(row)

def late_at_ten(row):
    if row["id"] == 10:
        gate.wait_until_reached()
    return gate(row)

class Strict(Tally):
    def on_data(self, batch, data):
        super().on_data(batch, data)
        if 10 in data["rejected"]:
            raise ba.Abort("ten is bad")

p = witnessed(control=ba.Control(parallel=3, max_batch_size=8), {})
"""


@pytest.fixture
def gate(tmp_path):
    return Gate(tmp_path, at=5)


@pytest.fixture
def start(tmp_path):
    with ExitStack() as commands:

        def start(db, *options, keywords="process=gate"):
            (tmp_path / "pipelines.py").write_text(PIPELINES.format(keywords))
            return commands.enter_context(Running(tmp_path, "pipelines.py", db, *options))

        yield start


def wait_at(gate, command):
    wait_for(lambda: gate.reached.exists() or command.has_ended)
    assert not command.has_ended, command.log


def worker_at_the_gate(db):
    process = db.value("select process from ba_workers w join ba_batches b on b.worker = w.tag where b.id = 1")
    return psutil.Process(json.loads(process)["pid"])


def run_statuses(folder):
    with dg.DagsterInstance.from_config(str(folder / ".batch_assets" / "dagster")) as instance:
        return [run.status.value for run in reversed(instance.get_runs())]


def assert_completes(command, db):
    code, summary = command.result()
    assert (code, summary["status"]) == (0, "COMPLETED"), command.log
    assert written(db) == summary["analysis"]["written"] == KEPT
    assert [int(key) for (key,) in archived(db, "SOURCE_KEY")] == REJECTED


@pytest.mark.services
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_a_killed_or_frozen_worker_is_replaced(postgres, start, gate, number):
    numbers(postgres, COUNT)
    command = start(postgres)
    wait_at(gate, command)
    worker_at_the_gate(postgres).send_signal(number)
    assert_completes(command, postgres)
    wait_for(lambda: not command.processes(), 30)


@pytest.mark.services
@pytest.mark.parametrize("options", [[], ["--single-run"]], ids=["loop", "single run"])
def test_a_batch_that_kills_its_worker_every_time(sqlite, start, options):
    numbers(sqlite, COUNT)
    command = start(sqlite, *options, keywords="process=die_at_five")
    code, summary = command.result()
    assert (code, summary["status"], summary["batches"]) == (1, "FAILED", {"total": 3, "completed": 2, "failed": 1})
    assert "Batch 1 failed: Its worker died or was killed 3 times in a row" in command.log


def test_after_a_kill_of_the_whole_tree_the_same_command_resumes(sqlite, start, gate, tmp_path):
    numbers(sqlite, COUNT)
    command = start(sqlite)
    wait_at(gate, command)
    command.kill()
    assert run_statuses(tmp_path) == ["STARTED"]
    assert_completes(start(sqlite), sqlite)
    assert run_statuses(tmp_path) == ["FAILURE", "SUCCESS"]


@pytest.mark.services
def test_a_rival_is_refused_until_the_run_dies_and_then_its_workers_are_fenced(mariadb, start, gate):
    numbers(mariadb, COUNT)
    first = start(mariadb)
    wait_at(gate, first)
    rival = start(mariadb)
    assert rival.result()[0] == 1
    assert f"is held by process {first.main.pid} " in rival.log
    first.main.kill()
    assert_completes(second := start(mariadb), mariadb)
    gate.open()
    wait_for(lambda: not first.processes())
    assert_completes(second, mariadb)


@pytest.mark.services
@pytest.mark.parametrize(
    ("send", "number"),
    [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM), (os.killpg, signal.SIGTERM)],
    ids=["Ctrl-C", "SIGTERM", "SIGTERM to the group"],
)
def test_a_signal_stops_at_the_next_chunk(sqlite, start, gate, tmp_path, send, number):
    numbers(sqlite, COUNT)
    command = start(sqlite)
    wait_at(gate, command)
    send(command.main.pid, number)
    wait_for(lambda: sqlite.value("select halt from ba_loads"))
    gate.open()
    code, summary = command.result()
    assert (code, summary["status"]) == (3, "STOPPED"), command.log
    assert sqlite.rows("select status, found from ba_batches where id = 1") == [("STOPPED", 6)]
    assert (archived(sqlite, "SOURCE_KEY")[0], sqlite.value("select count(*) from DMS_ERRORMESSAGES")) == (("5",), 0)
    assert "STARTED" not in run_statuses(tmp_path)
    wait_for(lambda: not command.processes(), 30)


@pytest.mark.services
def test_an_abort_stops_a_slow_batch_in_another_step(postgres, start, gate, tmp_path):
    numbers(postgres, COUNT)
    command = start(postgres, keywords="process=late_at_ten, analyzer=Strict()")
    wait_at(gate, command)
    wait_for(lambda: postgres.value("select halt from ba_loads"))
    assert postgres.value("select status from ba_loads") == "RUNNING"
    gate.open()
    code, summary = command.result()
    assert (code, summary["error"]) == (1, "The analyzer aborted the load at batch 2: ten is bad")
    assert postgres.rows("select status, found from ba_batches where id < 3 order by id") == [
        ("STOPPED", 6),
        ("STOPPED", 3),
    ]
    assert archived(postgres, "SOURCE_KEY")[:2] == [("5",), ("10",)]
    assert run_statuses(tmp_path) == ["FAILURE"]
