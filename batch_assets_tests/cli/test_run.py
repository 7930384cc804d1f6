"""`batch-assets run` and `demo`, as real processes."""

import json
import os
import socket
import sys
from itertools import pairwise

import pytest

import batch_assets as ba
from batch_assets_tests.support.dagster import run_json, shell
from batch_assets_tests.support.tables import numbers, pipeline, written

HEAD = "import os, time\nfrom pathlib import Path\nimport batch_assets as ba\nprint('imported')\n"
TABLES = "source=ba.Table('src'), target=ba.Table('dst')"


def project(folder, text):
    (folder / "project.py").write_text(HEAD + text)
    return "-f", "project.py"


@pytest.mark.services
def test_processes_run_side_by_side_delay_apart_above_the_core_count(sqlite, tmp_path):
    count = min(os.cpu_count(), 4) + 2
    numbers(sqlite, count)
    file = project(
        tmp_path,
        f"""
def process(row):
    print("noise")
    Path(f"{{os.getpid()}}.start").write_text(str(time.time()))
    while len(list(Path().glob("*.start"))) < {count}:  # ends only if all run at once
        time.sleep(0.05)
    return row
p = ba.Pipeline("p", {TABLES}, process=process, control=ba.Control(parallel={count}, delay=1.5))
""",
    )
    code, summary, log = run_json(tmp_path, "run", "p", *file, "--db", sqlite.url, "--load", "mock-1")
    assert code == 0, log
    expected = {
        "pipeline": "p",
        "load": "mock-1",
        "status": "COMPLETED",
        "iterations": 1,
        "batches": {"total": count, "completed": count, "failed": 0},
        "rows": dict.fromkeys(["out_of_scope", "filtered", "rejected", "pending", "drift"], 0)
        | {"source": count, "written": count},
        "analysis": {},
    }
    assert {name: summary[name] for name in expected} == expected
    starts = sorted(float(path.read_text()) for path in tmp_path.glob("*.start"))
    assert all(later - earlier > 0.5 for earlier, later in pairwise(starts))
    assert "noise" in log
    assert "DEBUG" not in log


def test_a_users_exception_shows_batch_key_and_traceback(sqlite, tmp_path):
    numbers(sqlite, 4)
    file = project(
        tmp_path,
        f"def divide(row):\n    return row | {{'id': 1 // (4 - row['id'])}}\n"
        f"p = ba.Pipeline('p', {TABLES}, process=divide)",
    )
    code, summary, log = run_json(tmp_path, "run", "p", *file, "--db", sqlite.url, "--single-run")
    assert (code, summary["status"], summary["batches"]["failed"], summary["rows"]["pending"]) == (1, "FAILED", 1, 2)
    assert "Batch 2 failed: ZeroDivisionError at the row with key 4" in log
    assert 'project.py", line 6, in divide' in log


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["q", "-f", "project.py"], "There is no pipeline q"),
        (["p", "-f", "nonesuch.py"], "no Python file"),
        (["p", "-m", "nonesuch"], "no module nonesuch"),
        (["p", "-f", "project.py"], "there is no database"),
        (["p", "-f", "project.py", "--db", "postgresql://me:hunter2@127.0.0.1:{port}/x"], "Cannot connect"),
        (["p", "-f", "project.py", "--db", "me:hunter2"], "not a database URL"),
        (["p", "-f", "project.py", "--db", "postgresql://me:x@hunter2@127.0.0.1:{port}/x"], "percent-encoded"),
        (["p", "-f", "project.py", "--load", "a|b"], "cannot name a load"),
        (["out", "-f", "project.py"], "name the ledger's with --db"),
    ],
)
def test_bad_input_gets_one_message(tmp_path, arguments, words):
    project(
        tmp_path,
        f"p = ba.Pipeline('p', {TABLES})\nout = ba.Pipeline('out', source=ba.Table('src'), target=ba.Call(print))",
    )
    with socket.socket() as closed:  # ours, and not listening
        closed.bind(("127.0.0.1", 0))
        code, summary, log = run_json(
            tmp_path, "run", *(each.format(port=closed.getsockname()[1]) for each in arguments)
        )
    assert code == 2
    assert words in log
    assert words in summary["error"]
    assert "Traceback" not in log
    assert "hunter2" not in log + json.dumps(summary)
    assert not list(tmp_path.rglob("*.db"))


@pytest.mark.services
def test_one_sides_failure_lets_the_other_finish_and_holds_back_the_join(sqlite, tmp_path):
    numbers(sqlite, 2)
    file = project(
        tmp_path,
        f"""
one = ba.Control(parallel=1)
good = ba.Pipeline("good", {TABLES}, control=one)
bad = ba.Pipeline("bad", {TABLES}, control=one, process=lambda row: 1 / 0)
join = ba.Pipeline("join", {TABLES}, after=[good, bad])
""",
    )
    code, summary, log = run_json(tmp_path, "run", "join", "bad", "good", *file, "--db", sqlite.url)
    statuses = {each["pipeline"]: each["status"] for each in summary["pipelines"]}
    assert (code, statuses) == (1, {"good": "COMPLETED", "bad": "FAILED", "join": "FAILED"})
    assert "held back, because bad did not complete" in log
    assert (written(sqlite), sorted(sqlite.column("select pipeline from ba_loads"))) == ([1, 2], ["bad", "good"])


@pytest.mark.parametrize("command", [["demo"], ["run", "addresses"]])
def test_an_example_leaves_a_users_pipeline_of_its_name_alone(sqlite, tmp_path, command):
    numbers(sqlite, 2)
    ba.run(pipeline("addresses"), sqlite.url)
    code, _, log = run_json(tmp_path, *command, BATCH_ASSETS_DB=sqlite.url)
    assert (code, "a pipeline of your own" in log) == (2, True)
    assert sqlite.column("select name from sqlite_master where name like 'example%'") == []


@pytest.mark.parametrize("arguments", [["--help"], ["status"]])
def test_quick_commands_do_not_import_dagster(tmp_path, arguments):
    done = shell(tmp_path, sys.executable, "-X", "importtime", "-m", "batch_assets.cli", *arguments)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert (done.returncode, "click" in imported, "dagster" in imported) == (0, True, False)


@pytest.mark.services
def test_the_demo_runs_twice_and_so_do_the_other_examples(tmp_path):
    for _ in range(2):
        done = shell(tmp_path, "batch-assets", "demo")
        assert done.returncode == 0, done.stderr
        for words in ("COMPLETED", "4 iterations", "96,104  written", "the postcode is missing", "Try next"):
            assert words in done.stdout
    code, summary, _ = run_json(tmp_path, "run", "customers", "products", "orders", "postcodes", "--single-run")
    assert (code, sum(summary["analysis"]["postcodes"]["countries"].values())) == (0, 96_104)
    code, summary, _ = run_json(tmp_path, "run", "daily_payments", "--load", "2025-01-31")
    assert (code, summary["rows"]["written"] + summary["rows"]["rejected"]) == (0, 2_000)
