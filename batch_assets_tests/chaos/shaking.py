"""Breaks things while a load is writing, and counts what is wrong once it has completed."""

import json
import os
import signal
import sqlite3
import time
from collections import Counter
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from itertools import cycle

import psycopg
import pymysql

from batch_assets_tests.chaos.pipelines import PROCESSORS
from batch_assets_tests.chaos.tables import Tables

# A batch that has just lost a worker is spared, since it fails if it loses several with no commit in between.
AT_WORK = "select w.process, b.id, b.chunks from ba_batches b join ba_workers w on w.tag = b.worker where b.deaths = 0"
STALL_SECONDS = 240
MOST_GIVEN_UP = 10

# The rest are kills of workers, which cost the least time.
SHARES = {"run": 0.05, "process tree": 0.05, "alter": 0.15, "server": 0.02, "lost commits": 0.07, "replica": 0.03}
LACKING = {"sqlite": {"server", "lost commits", "replica"}, "mariadb": {"replica"}, "postgres": set()}
FAULTS = ["worker", *SHARES]


@dataclass
class Score:
    faults: Counter = field(default_factory=Counter)
    wrong: Counter = field(default_factory=Counter)
    """Rows that are lost, repeated or changed, and loads that are miscounted."""
    loads: int = 0
    given_up: int = 0
    """Commands that ended with an error, though they were not killed."""


def deal(count, random, database, chosen):
    """At least one of every kind. With no workers to kill, the others share the count."""
    shares = {kind: share for kind, share in SHARES.items() if kind in chosen and kind not in LACKING[database]}
    whole = 1 if "worker" in chosen else sum(shares.values())
    faults = [kind for kind, share in shares.items() for _ in range(max(1, round(count * share / whole)))]
    faults += ["worker"] * max(1, count - len(faults)) * ("worker" in chosen)
    random.shuffle(faults)
    return faults


class Shaker:
    """For one database server. `launch` takes a database, whether it is a single run, and the pipeline's options."""

    def __init__(self, server, launch, faults, random, sabotage):
        self.server = server
        self.launch = launch
        self.faults = faults
        self.random = random
        self.sabotage = sabotage
        self.score = Score()
        self.tables = self.command = None

    def shake_loads(self, new_db, rows):
        processors = cycle(self.random.sample(list(PROCESSORS), len(PROCESSORS)))
        while self.faults:
            db, processor = new_db(), next(processors)
            self.tables = Tables(db, rows, stamped=self.random.random() < 0.5)
            self._shake({"processor": processor, "shaken": True, "sabotage": self.sabotage})
            with self.launch(db, True, {"processor": processor}) as command:
                summary = command.summary()
                assert summary["status"] == "COMPLETED", f"{summary}\n{command.log}"
            if wrong := +self.tables.compare(processor, summary["rows"], summary["analysis"]):
                print(f"A load on {db.kind} through {processor} is wrong: {dict(wrong)}", flush=True)
            self.score.wrong += wrong
            self.score.loads += 1
            if self.server:
                self.server.drop_database(db.url)
        return self.score

    def _shake(self, options):
        """Takes faults off the list until it is empty or the load has completed."""
        with ExitStack() as commands:  # the workers of a killed run live on, and must be fenced
            self.command = None
            while self.faults:
                if self.command is None:
                    single_run = self.random.random() < 0.5
                    self.command = commands.enter_context(self.launch(self.tables.db, single_run, options))
                if (workers := self._writing_workers()) is not None:
                    time.sleep(self.random.uniform(0, 0.12))  # longer than a chunk, so that it may land anywhere in one
                    if self._strike(self.faults[-1], workers):
                        self.score.faults[self.faults.pop()] += 1
                elif (summary := self.command.summary())["status"] == "COMPLETED":
                    return
                else:
                    print(f"A command gave up: {summary['error']}\n{self.command.log[-2000:]}", flush=True)
                    self.score.given_up += 1
                    assert self.score.given_up < MOST_GIVEN_UP
                    self.command = None
            if self.command is not None:
                self._writing_workers()  # the last fault too must be survived

    def _writing_workers(self):
        """Waits for a chunk of the command to commit, and gives its workers' ids. None once it has ended."""
        deadline, first = time.monotonic() + STALL_SECONDS, {}
        with closing(self.tables.db.connect()) as connection:
            while not self.command.has_ended:
                assert time.monotonic() < deadline, f"The load has stalled:\n{self.command.log}"
                with suppress(sqlite3.Error, psycopg.Error, pymysql.Error):  # there is no ledger yet
                    cursor = connection.cursor()
                    cursor.execute(AT_WORK)
                    found = [((json.loads(process)["pid"], id), chunks) for process, id, chunks in cursor.fetchall()]
                    own = {claim: chunks for claim, chunks in found if self.command.has_process(claim[0])}
                    if sum(chunks - first.setdefault(claim, chunks) for claim, chunks in own.items()) > 0:
                        return sorted(pid for pid, _ in own)
                time.sleep(0.03)
        return None

    def _strike(self, fault, workers):
        """Returns whether it came about."""
        match fault:
            case "worker":
                try:
                    os.kill(self.random.choice(workers), signal.SIGKILL)
                except ProcessLookupError:
                    return False
            case "run" | "process tree":
                self.command.kill_driver() if fault == "run" else self.command.kill()
                self.command = None
            case "alter":
                self.tables.alter(self.random)
            case "server":
                self.server.keep_commits_in_memory()  # so that the tables themselves are on disk
                self._restart()
            case "lost commits":
                return self._lose_commits(self.server.keep_commits_in_memory, self._restart)
            case "replica":
                return self._lose_commits(self.server.make_replica, self.server.fail_over)
        return True

    def _restart(self):
        self.server.kill()
        self.server.start()

    def _lose_commits(self, keep, lose):
        """It counts only if a mark is gone, after which workers were seen to commit chunks."""
        db = self.tables.db
        keep()
        db.execute("insert into marks values (1)")
        marks = db.value("select count(*) from marks")
        workers = self._writing_workers()
        lose()
        return workers is not None and db.value("select count(*) from marks") < marks
