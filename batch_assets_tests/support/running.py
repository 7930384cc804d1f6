"""A `batch-assets run` that goes on in the background while a test does things to it."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil

from batch_assets_tests.support.forks import has_ended


class Running:
    """Its processes have a session of their own, by which they are found even after their parent has died."""

    def __init__(self, folder, file, db, *options, **environment):
        self._out, self._err = (tempfile.TemporaryFile("a+", dir=folder) for _ in range(2))  # noqa: SIM115
        arguments = ["run", "p", "-f", str(file), "--db", db.url, "--json", *options]
        inherited = {name: value for name, value in os.environ.items() if name != "DAGSTER_HOME"}
        self.main = subprocess.Popen(
            [Path(sys.executable).with_name("batch-assets"), *arguments],
            cwd=folder,
            env=inherited | {"PYTHONPATH": str(Path(__file__).parents[2])} | environment,
            stdin=subprocess.DEVNULL,
            stdout=self._out,
            stderr=self._err,
            start_new_session=True,
        )

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.kill()
        self._out.close()
        self._err.close()

    @property
    def has_ended(self):
        return self.main.poll() is not None

    @property
    def log(self):
        self._err.seek(0)
        return self._err.read()

    def result(self):
        """The exit code and the JSON object."""
        code = self.main.wait(240)
        self._out.seek(0)
        printed = self._out.read()
        assert printed, self.log
        return code, json.loads(printed)

    def processes(self):
        found = []
        for pid in psutil.pids():
            with suppress(OSError, psutil.NoSuchProcess):
                if os.getsid(pid) == self.main.pid and not has_ended(process := psutil.Process(pid)):
                    found.append(process)
        return found

    def kill(self):
        """SIGKILL for the whole tree."""
        while processes := self.processes():
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        self.main.wait()
