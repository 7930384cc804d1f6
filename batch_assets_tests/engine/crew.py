"""The steps of a run, for tests that give each worker a process of its own."""

import os
import signal
from contextlib import contextmanager
from pathlib import Path

from batch_assets.engine import accounts, iterations, liveness
from batch_assets.engine.iteration_end import end_iteration
from batch_assets.engine.processes import Process
from batch_assets.engine.session import Session
from batch_assets.engine.start import Start, started
from batch_assets.engine.worker import Worker
from batch_assets.model.status import Driver
from batch_assets_tests.engine.witnessed import judge
from batch_assets_tests.support.forks import wait_for


@contextmanager
def begun(declared, db, *, single_run=False):
    with Session(declared, db.url) as session, started(session, Start(Driver.COMMAND, process=Process.local())) as load:
        yield session, iterations.begin(session, load, single_run=single_run)


def work(declared, url, index):
    with Session(declared, url) as session:
        load = session.ledger.loads.latest(declared.name, "default")
        with liveness.present(session, load):
            Worker(session, load).work(*load.iteration.ranges[index])


def finish(session, load):
    return accounts.summarize(session, end_iteration(session, load))


class Gate:
    """`judge`, except that the first process to come to one row waits there until the gate is opened."""

    def __init__(self, folder, at, *, freezes=False):
        self.reached, self.opened = Path(folder, f"reached {at}"), Path(folder, f"opened {at}")
        self.at = at
        self.freezes = freezes

    def __call__(self, row):
        if row["id"] == self.at:
            self.pause()
        return judge(row)

    def pause(self):
        if not self.reached.exists():
            self.reached.touch()
            if self.freezes:
                os.kill(os.getpid(), signal.SIGSTOP)
            else:
                wait_for(self.opened.exists)

    def wait_until_reached(self):
        wait_for(self.reached.exists)

    def open(self):
        self.opened.touch()
