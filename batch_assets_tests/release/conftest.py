import os
import subprocess
import sys
from pathlib import Path

import pytest

from batch_assets_tests.conftest import unavailable

RELEASE = "ff2fa48"
ROOT = Path(__file__).parents[2]
# Says which code it has, then runs a script as that code's user.
RUNNER = "import batch_assets, runpy, sys; print(batch_assets.__file__); runpy.run_path(sys.argv[1], {}, '__main__')"


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    """The folder with the last release's code and tests."""
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True)
    if archive.returncode:
        unavailable(f"this checkout lacks the commit {RELEASE} (git fetch --unshallow)")
    folder = tmp_path_factory.mktemp("release")
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
    return folder


def run_script(code, folder, script, *arguments):
    """Runs a script of this folder on the code in `code`."""
    command = [sys.executable, "-c", RUNNER, Path(__file__).with_name(script), *arguments]
    variables = os.environ | {"PYTHONPATH": str(code), "PYTHONDONTWRITEBYTECODE": ""}
    done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines()[0] == str(code / "batch_assets/__init__.py")
