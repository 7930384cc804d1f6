"""Dagster's `run_retries`, with the real daemon. The project has a lazy `defs`, as `dg` writes it."""

import os
import signal

import pytest

from batch_assets_tests.support.dagster import dev_server, eventually, run_json
from batch_assets_tests.support.db import Db
from batch_assets_tests.support.tables import numbers

pytestmark = [pytest.mark.services, pytest.mark.timeout(600)]

PROJECT = """
import multiprocessing, os, time
from pathlib import Path
import dagster as dg
import batch_assets as ba
from batch_assets.orchestration import BatchControlResource, build_definitions

def process(row):
    key = ba.load_key()
    if row["id"] == 2 and not Path(f"{key}.pids").exists():
        Path("pids").with_suffix(f".{key}").write_text(f"{multiprocessing.parent_process().pid} {os.getpid()}")
        Path("pids").with_suffix(f".{key}").rename(f"{key}.pids")
        while not Path(f"{key}.go").exists():
            time.sleep(0.05)
        if "failed" in key:
            raise RuntimeError("once")
    return {**row, "name": key}

class Strict(ba.Analyzer):
    def on_data(self, batch, data):
        if data == ["aborted", 2]:
            raise ba.Abort("enough")

@dg.definitions
def defs():
    p = ba.Pipeline(
        "p", source=ba.Table("src"), process=process, target=ba.Table("dst"), chunk_size=1, analyzer=Strict(),
        control=ba.Control(parallel=1, max_loops=1), collector=lambda chunk: [ba.load_key(), chunk.written[0]["id"]],
    )
    ledger = BatchControlResource(url=dg.EnvVar("BATCH_ASSETS_DB"))
    return dg.Definitions.merge(build_definitions([p]), dg.Definitions(resources={"batch_control": ledger}))
"""
INSTANCE = """
telemetry: {enabled: false}
run_queue: {dequeue_interval_seconds: 1}
run_retries: {enabled: true, max_retries: 1}
"""
# What happens during the second of four rows; and then the load's status, and the rows that it has written.
CASES = {
    "stopped": ("STOPPED", [1, 2]),
    "stopped-crashed": ("STOPPED", [1]),
    "stopped-failed": ("FAILED", [1]),
    "aborted": ("FAILED", [1, 2]),
    "crashed": ("COMPLETED", [1, 2, 3, 4]),
    "failed": ("COMPLETED", [1, 2, 3, 4]),
}


def test_a_retry_resumes_after_a_crash_or_failure_but_is_no_start_by_hand(tmp_path, monkeypatch):
    db = Db(f"sqlite:///{tmp_path}/test.db")
    numbers(db, 4)
    (tmp_path / "project.py").write_text(PROJECT)
    (tmp_path / "dagster.yaml").write_text(INSTANCE)
    monkeypatch.setenv("DAGSTER_HOME", str(tmp_path))

    def state(key):
        status = db.value(f"select status from ba_loads where load_key = '{key}'")
        return status, db.column(f"select id from dst where name = '{key}' order by id")

    def have_ended(count):
        statuses = list(dev.runs("p").values())
        return len(statuses) == count and set(statuses) <= {"SUCCESS", "FAILURE"}

    with dev_server(tmp_path, "-f", "project.py", "--db", db.url) as dev:
        runs = {key: dev.launch("p", key) for key in CASES}
        for key in CASES:
            eventually((tmp_path / f"{key}.pids").exists)
            if "stopped" in key:
                assert run_json(tmp_path, "stop", "p", "--load", key, "--db", db.url)[0] == 0
            if "crashed" in key:
                for pid in (tmp_path / f"{key}.pids").read_text().split():
                    os.kill(int(pid), signal.SIGKILL)
            (tmp_path / f"{key}.go").touch()
        eventually(lambda: have_ended(2 * len(CASES)))
        assert {key: state(key) for key in CASES} == CASES

        dev.reexecute(runs["stopped"])
        eventually(lambda: have_ended(2 * len(CASES) + 1))
        assert state("stopped") == ("COMPLETED", [1, 2, 3, 4])
