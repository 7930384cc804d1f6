"""Kills things while a load is writing, and compares the outcome with an undisturbed load's."""

import json
import os
import signal
import sqlite3
import time
from collections import Counter
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field

import psycopg
import pymysql

from batch_assets_tests.chaos import pipelines
from batch_assets_tests.support.running import Running
from batch_assets_tests.support.tables import archived, numbers

AT_WORK = "select w.process, b.id, b.chunks from ba_batches b join ba_workers w on w.tag = b.worker order by b.id"
STALL_SECONDS = 240
MOST_GIVEN_UP = 10


@dataclass
class Score:
    kills: Counter = field(default_factory=Counter)
    loads: int = 0
    lost: int = 0
    repeated: int = 0
    miscounted: int = 0
    """Loads whose counts or analysis differ from the undisturbed load's."""
    given_up: int = 0
    """Commands that ended with an error, though only a worker or the server was killed."""


class Load:
    def __init__(self, folder, db, stamped):
        self.folder = folder
        self.db = db
        numbers(db, pipelines.ROWS, stamped=stamped)
        db.execute("drop table dst", "create table dst (id integer, name varchar(50), check (id % 19 <> 0))")

    def start(self, *options, **environment):
        return Running(self.folder, pipelines.__file__, self.db, *options, **environment)

    def finish(self):
        """The rows of target and archive, and the figures."""
        with self.start("--single-run") as command:
            code, summary = command.result()
            assert code == 0, command.log
        assert self.db.value("select count(*) from DMS_ERRORMESSAGES") == 0
        messages = archived(self.db, "BATCHID, ROW_NO, MSG_NO, SOURCE_KEY, MSG_TYPE, MSG_ID, ROW_DATA")
        return Counter(self.db.rows("select * from dst") + messages), (summary["rows"], summary["analysis"])

    def writing_workers(self, command):
        """Waits for workers of the command to commit chunks, and gives their ids. None once the command has ended."""
        deadline, first = time.monotonic() + STALL_SECONDS, {}
        while not command.has_ended:
            assert time.monotonic() < deadline, f"The load has stalled:\n{command.log}"
            with suppress(sqlite3.Error, psycopg.Error, pymysql.Error):  # there is no ledger yet
                moved = [
                    json.loads(process)["pid"]
                    for process, batch, chunks in self.db.rows(AT_WORK)
                    if chunks > first.setdefault((process, batch), chunks)
                ]
                if moved and (own := sorted({each.pid for each in command.processes()}.intersection(moved))):
                    return own
            time.sleep(0.05)
        return None


def shake(load, server, kills, random, score, environment):
    """Takes kills off the list until it is empty or the load has completed."""
    with ExitStack() as commands:  # the workers of a killed run live on, and must be fenced
        command = None
        while kills:
            if command is None:
                options = ["--single-run"] * (random.random() < 0.5)
                command = commands.enter_context(load.start(*options, CHAOS_SHAKEN="1", **environment))
            if (workers := load.writing_workers(command)) is None:
                if command.main.returncode == 0:
                    return
                print(f"A command gave up:\n{command.log[-2000:]}", flush=True)
                score.given_up += 1
                assert score.given_up < MOST_GIVEN_UP
                command = None
                continue
            time.sleep(random.uniform(0, 0.03))
            kind = kills[-1]
            if kind == "worker":
                try:
                    os.kill(random.choice(workers), signal.SIGKILL)
                except ProcessLookupError:
                    continue
            elif kind == "server":
                server.kill()
                server.start()
            else:
                command.main.kill() if kind == "run" else command.kill()
                command.main.wait()
                command = None
            score.kills[kills.pop()] += 1


def deal(count, random, *, has_server):
    """Mostly workers, whose kills cost the least time, and at least one of every kind."""
    others = {"run": 0.06, "process tree": 0.06} | ({"server": 0.15} if has_server else {})
    kills = [kind for kind, share in others.items() for _ in range(max(1, round(count * share)))]
    kills += ["worker"] * max(1, count - len(kills))
    random.shuffle(kills)
    return kills


def shake_loads(folder, new_db, server, count, random, score, *, sabotage):
    stamped = random.random() < 0.5
    expected, figures = Load(folder, new_db(), stamped).finish()
    kills = deal(count, random, has_server=server is not None)
    while kills:
        load = Load(folder, new_db(), stamped)
        shake(load, server, kills, random, score, {"CHAOS_SABOTAGE": "1"} if sabotage else {})
        found, found_figures = load.finish()
        score.loads += 1
        score.lost += (expected - found).total()
        score.repeated += (found - expected).total()
        score.miscounted += found_figures != figures
