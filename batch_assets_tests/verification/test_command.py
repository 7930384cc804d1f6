"""`batch-assets verify`, which is a Dagster run."""

import json
import subprocess
import sys
from pathlib import Path

import dagster as dg
import pytest

import batch_assets as ba
from batch_assets.orchestration import BatchControlResource, build_definitions
from batch_assets_tests.support.tables import numbers, pipeline

FILE = """
import os, pathlib, signal
import batch_assets as ba

def process(row):
    if pathlib.Path("kill").exists() and row["id"] == 7:
        os.remove("kill")
        os.kill(os.getpid(), signal.SIGKILL)
    return row

tables = {"source": ba.Table("src"), "chunk_size": 2}
p = ba.Pipeline("p", target=ba.Table("dst"), process=process, **tables)
q = ba.Pipeline("q", target=ba.Table("dst2"), **tables)
"""


def test_the_job_gives_the_asset_a_check(sqlite):
    numbers(sqlite, 6)
    ba.run(pipeline(), sqlite.url)
    resources = dg.Definitions(resources={"batch_control": BatchControlResource(url=sqlite.url)})
    job = dg.Definitions.merge(build_definitions([pipeline()]), resources).resolve_job_def("p_load_verify")
    for damage, verdict in [("select 1", "VERIFIED"), ("delete from dst where id = 2", "FAILED")]:
        sqlite.execute(damage)
        result = job.execute_in_process(raise_on_error=False)
        [check] = result.get_asset_check_evaluations()
        assert (check.check_name, check.passed, result.success) == ("verified", *[verdict == "VERIFIED"] * 2)
        assert verdict in check.description
        assert sum("verify_batches[" in event.step_key for event in result.get_step_success_events()) == 2


@pytest.mark.services
def test_several_loads_and_a_killed_step(sqlite, tmp_path):
    numbers(sqlite, 10)
    sqlite.execute("create table dst2 (id integer primary key, name text)")
    (tmp_path / "p.py").write_text(FILE)
    ba.run(pipeline(), sqlite.url)
    ba.run(pipeline("q", target=ba.Table("dst2")), sqlite.url)
    sqlite.execute("update dst2 set name = 'other' where id = 3")

    def verify(*names):
        command = [Path(sys.executable).with_name("batch-assets"), "verify", *names, "-f", "p.py", "--json"]
        ended = subprocess.run([*command, "--db", sqlite.url], cwd=tmp_path, capture_output=True, text=True)
        return ended.returncode, json.loads(ended.stdout)

    (tmp_path / "kill").touch()
    code, found = verify("p")
    assert (code, found["verified"], found["compared"], (tmp_path / "kill").exists()) == (0, True, 10, False)
    code, found = verify("p", "q")
    assert (code, found["verified"], [each["verified"] for each in found["pipelines"]]) == (1, False, [True, False])
    assert found["examples"] == [
        {"kind": "changed", "key": "3", "column": "name", "expected": "name 3", "found": "other", "pipeline": "q"}
    ]
