"""Run on the last release, whose own test helpers it uses."""

import multiprocessing
import os
import signal
import subprocess
import sys
from pathlib import Path

from project import PIPELINES, calls, faults

from batch_assets_tests.reports.helpers import editing, load, replay, report
from batch_assets_tests.support.db import Db

db = Db(sys.argv[2])


def correct(name, id, column, value):
    with editing(path := report(PIPELINES[name], db, Path(f"{name}.xlsx"))) as sheet:
        headers = [cell.value for cell in sheet[1]]
        [row] = [row for row in sheet.rows if str(row[headers.index("id")].value) == str(id)]
        row[headers.index(column)].value = value
    return path


for name in ("stamped", "xlsx"):
    stop = [sys.executable, "-m", "batch_assets.cli", "stop", name, "--db", db.url]
    faults[13] = lambda: subprocess.run(stop, check=True)  # noqa: B023
    load(PIPELINES[name], db)
    faults.clear()
    replay(PIPELINES[name], db, correct(name, 5, "amount", 77))  # stays rejected, and keeps this correction

faults[13] = lambda: os.kill(os.getpid(), signal.SIGKILL)
for pipeline in (PIPELINES["table"], PIPELINES["csv"], calls):
    process = multiprocessing.get_context("fork").Process(target=load, args=[pipeline, db])
    process.start()
    process.join()

for name in PIPELINES:
    correct(name, 5, "name", "corrected")
