"""A full disk gives one message and exit 1, and the same command resumes once there is room."""

import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest

from batch_assets_tests.support.dagster import run_json
from batch_assets_tests.support.db import Db
from batch_assets_tests.support.tables import numbers, written

pytestmark = pytest.mark.services

COUNT = 600
PROJECT = """
from pathlib import Path
import batch_assets as ba
from batch_assets_tests.cli.test_full_disk import fill

def process(row):
    if row["id"] == 150 and Path("fill").exists():
        fill(Path(Path("fill").read_text()))
    return row

control = ba.Control(parallel=1, max_loops=2)
p = ba.Pipeline("p", source=ba.Table("src"), process=process, target=ba.Table("dst"), control=control, chunk_size=100)
"""


def fill(disk):
    with suppress(OSError), (disk / "filler").open("ab", buffering=0) as file:
        while True:
            file.write(bytes(4096))


@pytest.fixture
def disk():
    with tempfile.TemporaryDirectory() as folder:
        mount = ["mount", "-t", "tmpfs", "-o", "size=24m,mode=1777", "tmpfs", folder]
        if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
            pytest.skip("this user may not mount a small tmpfs")
        yield Path(folder)
        subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.mark.parametrize("when", ["at the start", "mid-load"])
@pytest.mark.parametrize("under", ["home", "sqlite", "postgres"])
def test_a_full_disk(request, disk, tmp_path, under, when):
    variables = {"PYTHONPATH": Path(__file__).parents[2]}
    if under == "postgres":
        db, space = request.getfixturevalue("postgres"), disk / "space"
        space.mkdir()
        shutil.chown(space, "nobody")
        db.execute(
            f"create tablespace {disk.name} location '{space}'",
            f"alter database {db.url.rpartition('/')[2]} set default_tablespace = {disk.name}",
        )
    else:
        db = Db(f"sqlite:///{disk if under == 'sqlite' else tmp_path}/test.db")
        variables |= {"DAGSTER_HOME": disk} if under == "home" else {}
    numbers(db, COUNT)
    (tmp_path / "project.py").write_text(PROJECT)
    if when == "mid-load":
        (tmp_path / "fill").write_text(str(disk))
    else:
        fill(disk)
    command = ["run", "p", "-f", "project.py", "--db", db.url]

    code, summary, log = run_json(tmp_path, *command, **variables)
    assert (code, "Traceback" in log, log.count("Error:")) == (1, False, 1), log
    assert "room" in summary["error"]
    assert ("Dagster" if under == "home" else db.url) in summary["error"]

    (tmp_path / "fill").unlink(missing_ok=True)
    (disk / "filler").unlink()
    code, _, log = run_json(tmp_path, *command, **variables)
    assert (code, written(db)) == (0, list(range(1, COUNT + 1))), log
