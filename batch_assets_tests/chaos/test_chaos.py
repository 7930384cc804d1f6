import re
import subprocess
import sys
from pathlib import Path

import pytest

from batch_assets_tests.chaos.orders import CHECKS
from batch_assets_tests.conftest import unavailable
from batch_assets_tests.support.pooler import Pooler

pytestmark = pytest.mark.services
CLEAN = "lost rows: 0\nrepeated rows: 0\nchanged rows: 0\nloads with wrong counts: 0\ncommands that gave up: 0"


def chaos(*options):
    command = [sys.executable, "-m", "batch_assets_tests.chaos", "--backfill-kills=0", "--migration-faults=0", *options]
    return subprocess.run(command, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE, text=True)


@pytest.mark.parametrize("options", ["--faults 16 --database postgres", "--faults 90 --no-dagster"])
def test_no_row_is_lost_repeated_or_changed(options):
    ended = chaos(*options.split())
    assert ended.returncode == 0, ended.stdout
    kinds = r"worker \d+, run \d+, process tree \d+, alter \d+, server \d+, lost commits \d+, replica \d+"
    assert re.search(rf"faults: {options.split()[1]} \({kinds}\)", ended.stdout)
    assert CLEAN in ended.stdout


def sabotaged(part, fault, count):
    ended = chaos("--no-dagster", "--database=postgres", f"--sabotage={part}", f"--only={fault}", f"--faults={count}")
    assert ended.returncode == 1
    return ended.stdout


def test_it_fails_when_rows_commit_apart_from_their_checkpoint():
    assert re.search("repeated rows: [1-9]", sabotaged("checkpoint", "worker", 40))


def test_it_fails_when_the_fence_overlooks_lost_commits():
    assert re.search("lost rows: [1-9]", sabotaged("fence", "lost commits", 10))


def migrations(*options):
    return chaos("--no-dagster", "--faults=0", *options)


def test_no_document_is_written_in_part_or_apart_from_its_key():
    ended = migrations("--migration-faults=30")
    assert ended.returncode == 0, ended.stdout
    assert "faults: 30 (" in ended.stdout
    assert "".join(f"{name}: 0\n" for name in [*CHECKS, "commands that gave up"]) in ended.stdout


def test_it_fails_when_documents_commit_apart_from_their_keys():
    ended = migrations("--migration-faults=6", "--database=postgres", "--only=worker", "--sabotage=keys")
    assert ended.returncode == 1
    assert re.search("documents with no key: [1-9]", ended.stdout)


def backfills(*options):
    if not Pooler.is_installed():
        unavailable("PgBouncer is not installed (Debian: apt-get install pgbouncer)")
    return chaos("--no-dagster", "--faults=0", "--database=postgres", *options)


def test_a_backfill_does_the_application_no_harm():
    ended = backfills("--backfill-kills=3", "--database=mariadb")
    assert ended.returncode == 0, ended.stdout
    assert "lost commits: 0\nstale values: 0\nwrong rows: 0\nerrors in the application: 0" in ended.stdout


def test_it_fails_when_stale_rows_are_written():
    assert re.search("lost commits: [1-9]", backfills("--backfill-kills=1", "--sabotage=guard").stdout)
