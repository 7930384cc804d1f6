"""Runs docs/tutorial.md as its reader would. Each `text` block must appear in what the block before it printed."""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import openpyxl
import pytest

pytestmark = pytest.mark.services

TUTORIAL = Path(__file__).parents[1] / "docs" / "tutorial.md"


def shell(script, environment):
    """Its output. Whatever it leaves in the background is ended."""
    with subprocess.Popen(
        ["bash", "-ec", script],
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            output = process.communicate(timeout=200)[0]
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    assert process.returncode == 0, f"{script}\n{output}"
    return output


def test_the_whole_cycle(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    names, exports, output = {}, "", ""
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", TUTORIAL.read_text(), re.MULTILINE | re.DOTALL):
        if language == "python":
            exec(block, names)
        elif language == "sh":
            output = shell(exports + block, environment)
            exports += "".join(re.findall(r"^export .*\n", block, re.MULTILINE))
        else:
            parts = (re.escape(" ".join(part.split())) for part in block.split("...\n"))
            assert re.search(".*".join(parts), " ".join(output.split())), f"{block}\nis not in\n{output}"

    assert ": VERIFIED." in output
    assert openpyxl.load_workbook("final.xlsx")["Rejects"].max_row == 1
