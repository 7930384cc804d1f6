"""Under --json a command prints one object, whatever the user's code or the command line does."""

import pytest

from batch_assets_tests.support.dagster import run_json
from batch_assets_tests.support.tables import numbers, written

PIPELINE = "p = ba.Pipeline('p', source=ba.Table('src'), target=ba.Table('dst'), process=process)\n"
NOISY = f"""
import atexit, ctypes, os, subprocess
import batch_assets as ba

def process(row):
    os.write(1, b"descriptor\\n")
    subprocess.run(["echo", "child"])
    ctypes.CDLL(None).puts(b"buffered in C")
    return row

process(None)
atexit.register(process, None)
{PIPELINE}"""
DEFINITIONS = """
import dagster as dg
import batch_assets as ba
from batch_assets.orchestration import BatchControlResource, build_definitions

def declare(name):
    return ba.Pipeline(name, source=ba.Table("src"), target=ba.Table("dst"))

outer, spec = declare("outer"), dg.AssetSpec("a_record")
assets_only = dg.Definitions(assets=build_definitions([declare("picked")]).assets)

@dg.definitions
def defs():
    ledger = dg.Definitions(resources={"batch_control": BatchControlResource(url=dg.EnvVar("BATCH_ASSETS_DB"))})
    return dg.Definitions.merge(build_definitions([declare("outer"), declare("inner")]), ledger)
"""


@pytest.fixture
def command(sqlite, tmp_path):
    numbers(sqlite, 2)

    def command(text, *arguments):
        (tmp_path / "project.py").write_text(text)
        return run_json(tmp_path, *arguments, "-f", "project.py", "--db", sqlite.url)

    return command


@pytest.mark.parametrize("arguments", [["plan", "p", "--sample", "1"], ["status"], ["control", "p"]])
def test_what_is_written_to_descriptor_1_goes_to_standard_error(command, arguments):
    code, _, log = command(NOISY, *arguments)
    assert code == 0
    assert {"descriptor", "child", "buffered in C"} <= set(log.splitlines())


@pytest.mark.parametrize(
    ("text", "arguments", "expected", "cause"),
    [
        ("import sys; sys.exit(0)", ["run", "p"], 2, "could not be imported: SystemExit: 0"),
        ("raise KeyboardInterrupt", ["plan", "p"], 1, "interrupted"),
        ("", ["run", "p", "--force"], 2, "--force goes with --again"),
        ("", ["status", "-m", "other"], 2, "not both"),
        ("", ["replay", "p", "--from", "nonesuch.xlsx"], 2, "does not exist"),
        ("", ["report", "--nonesuch"], 2, "No such option"),
        ("", ["nonesuch"], 2, "No such command"),
    ],
)
def test_any_failure_gives_an_object_and_no_exit_0(command, text, arguments, expected, cause):
    code, summary, log = command(text, *arguments)
    assert (code, summary["status"]) == (expected, "FAILED")
    assert cause in summary["error"]
    assert cause in log


def test_an_exit_in_a_sampled_row_is_a_refusal(command):
    text = f"import batch_assets as ba\nprocess = lambda row: exit(0)\n{PIPELINE}"
    code, plan, _ = command(text, "plan", "p", "--sample=1")
    assert (code, "SystemExit" in plan["refusals"][0]) == (2, True)


@pytest.mark.services
def test_pipelines_are_found_inside_definitions(command, sqlite):
    assert command(DEFINITIONS, "status")[1]["pipelines"] == ["inner", "outer", "picked"]
    code, _, log = command(DEFINITIONS, "run", "inner", "--single-run")
    assert (code, written(sqlite)) == (0, [1, 2]), log
