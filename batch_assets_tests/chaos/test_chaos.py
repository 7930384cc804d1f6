import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.services


def chaos(*options):
    command = [sys.executable, "-m", "batch_assets_tests.chaos", *options]
    return subprocess.run(command, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE, text=True)


def test_no_row_is_lost_or_repeated():
    ended = chaos("--kills", "16", "--database", "postgres")
    assert ended.returncode == 0, ended.stdout
    assert "kills: 16 (worker 12, server 2, " in ended.stdout
    assert "lost rows: 0\nrepeated rows: 0\nloads with wrong counts: 0\ncommands that gave up: 0" in ended.stdout


def test_it_fails_when_rows_commit_apart_from_their_checkpoint():
    ended = chaos("--kills", "24", "--database", "postgres", "--sabotage")
    assert ended.returncode == 1
    assert re.search("repeated rows: [1-9]", ended.stdout)
