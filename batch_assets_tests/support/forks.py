"""Real processes that cost little: each is forked from a server that has already imported the product."""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import psutil

from batch_assets_tests.support.economies import collect_garbage_seldom

PRELOAD = [
    "batch_assets.engine.local",
    "batch_assets.databases.mariadb.database",
    "batch_assets.databases.postgresql.database",
    "batch_assets.databases.sqlite.database",
    "sqlalchemy.dialects.mysql.pymysql",
    "sqlalchemy.dialects.postgresql.psycopg",
    "sqlalchemy.dialects.sqlite",
    "batch_assets.processors.frame",
    "batch_assets.processors.sql",
    "hypothesis",
    "polars",
    "pytest",
    "sqlglot",
]
DIED = "died"


def wait_for(condition, seconds=120):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
    return value


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True


class Child:
    def __init__(self, pid, outcome):
        self.pid = pid
        self.process = psutil.Process(pid)
        self._outcome = outcome

    def signal(self, number):
        self.process.send_signal(number)

    def wait_until_frozen(self):
        wait_for(lambda: self.process.status() == psutil.STATUS_STOPPED)

    def result(self):
        """What the function returned, or DIED. Raises what it raised."""
        wait_for(lambda: has_ended(self.process))
        if not self._outcome.exists():
            return DIED
        value, trace = pickle.loads(self._outcome.read_bytes())
        if trace:
            value.add_note(trace)
            raise value
        return value


class ForkServer:
    def __init__(self):
        self._folder = tempfile.TemporaryDirectory()
        self._server = subprocess.Popen(
            [sys.executable, "-m", __name__],
            cwd=Path(__file__).parents[2],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        self._count = 0
        self._children = []

    def start(self, function, *arguments, **options):
        """Calls a module-level function in a new process."""
        self._count += 1
        outcome = Path(self._folder.name, str(self._count))
        pickle.dump((pickle.dumps((function, arguments, options)), outcome), self._server.stdin)
        self._server.stdin.flush()
        self._children.append(Child(int(self._server.stdout.readline()), outcome))
        return self._children[-1]

    def end_children(self):
        while self._children:
            with suppress(psutil.NoSuchProcess):
                self._children.pop().process.kill()

    def close(self):
        self._server.communicate()
        self._folder.cleanup()


def _serve():
    for name in PRELOAD:
        import_module(name)
    collect_garbage_seldom()
    # Children are never reaped, so that the id of one that has ended is not used again while a test looks at it.
    while sys.stdin.buffer.peek():
        call, outcome = pickle.load(sys.stdin.buffer)
        if pid := os.fork():
            print(pid, flush=True)
            continue
        os.dup2(2, 1)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            function, arguments, options = pickle.loads(call)
            ended = function(*arguments, **options), None
        except BaseException as error:
            ended = error, traceback.format_exc()
        try:
            outcome.write_bytes(pickle.dumps(ended))
        finally:
            os._exit(0)
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    _serve()
