"""The two ways to run the load: `batch-assets run`, and the same steps in forked processes with no Dagster."""

import json
import logging
import multiprocessing
import tempfile
from contextlib import suppress
from multiprocessing.connection import wait
from pathlib import Path
from uuid import uuid4

import psutil

from batch_assets.engine import accounts, iterations, liveness
from batch_assets.engine.iteration_end import end_iteration
from batch_assets.engine.processes import Process
from batch_assets.engine.session import Session
from batch_assets.engine.start import Start, started
from batch_assets.engine.worker import Worker
from batch_assets.errors import Fenced
from batch_assets.model.lineage import Lineage
from batch_assets.model.status import Driver, Status
from batch_assets_tests.chaos import pipelines
from batch_assets_tests.support.forks import has_ended, wait_for
from batch_assets_tests.support.running import Running


class WithDagster(Running):
    rows = 30_000

    def __init__(self, folder, forks, db, single_run, options):
        flags = ["--single-run"] * single_run
        flags += [f"--{name}={key}" for name, key in options.get("lineage", {}).items() if key]
        super().__init__(folder, pipelines.__file__, db, *flags, CHAOS=json.dumps(options))

    def has_process(self, pid):
        return pid in [each.pid for each in self.processes()]

    def kill_driver(self):
        self.main.kill()
        self.main.wait()

    def summary(self):
        return self.result()[1]


class Forked:
    rows = 3_600

    def __init__(self, folder, forks, db, single_run, options):
        self._log = Path(tempfile.mkdtemp(dir=folder), "log")
        self._log.touch()
        self._driver = forks.start(drive, db.url, single_run, options, self._log)
        self._orphans = []

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.kill()

    @property
    def has_ended(self):
        return has_ended(self._driver.process)

    @property
    def log(self):
        return self._log.read_text()

    def has_process(self, pid):
        with suppress(psutil.NoSuchProcess):
            return psutil.Process(pid).ppid() == self._driver.pid
        return False

    def kill_driver(self):
        with suppress(psutil.NoSuchProcess):
            self._driver.process.suspend()  # so that it forks no child that the list would miss
            self._orphans += self._driver.process.children()
            self._driver.process.kill()
        wait_for(lambda: self.has_ended)

    def kill(self):
        self.kill_driver()
        for process in self._orphans:
            with suppress(psutil.NoSuchProcess):
                process.kill()

    def summary(self):
        return self._driver.result()


def drive(url, single_run, options, log):
    logging.basicConfig(filename=log, format="%(process)d %(message)s")
    liveness.HEARTBEAT_SECONDS = 3600  # a thread must not be at work during a fork, and one machine needs none
    declared, keys = pipelines.declare(**options), options.get("lineage", {"load": "default", "since": None})
    start = Start(Driver.COMMAND, keys["load"], Process.local(), single_run=single_run, lineage=Lineage(keys["since"]))
    try:
        with Session(declared, url) as session, started(session, start) as load:
            step = iterations.Next.ITERATE if load.status is Status.RUNNING else iterations.Next.END
            while step is iterations.Next.ITERATE:
                with suppress(Fenced):
                    _run(session, iterations.begin(session, load, single_run=single_run, run_id=uuid4().hex))
                step, load = iterations.decide(session, load, run_is_over=True)
            return session.retry(lambda: accounts.summarize(session, load)).as_json()
    except Exception as error:
        logging.exception("The driver failed.")
        return {"status": "FAILED", "error": str(error)}


def _run(session, load):
    """As a Dagster run does it: a process for each range, and another in place of one that is killed."""
    session.databases.close()  # a SQLite connection must not cross a fork

    def launch(first, last):
        arguments = session.pipeline, session.databases.url, load, first, last
        process = multiprocessing.get_context("fork").Process(target=_work, args=arguments)
        process.start()
        running[process.sentinel] = process, first, last

    running = {}
    for each in load.iteration.ranges:
        launch(*each)
    while running:
        for ended in wait(list(running)):
            process, first, last = running.pop(ended)
            process.join()
            if process.exitcode < 0:
                launch(first, last)
    end_iteration(session, load)


def _work(declared, url, load, first, last):
    with Session(declared, url) as session, liveness.present(session, load):
        Worker(session, load).work(first, last)
