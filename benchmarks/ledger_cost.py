"""What a chunk's commit costs on PostgreSQL with 2, 16 and 64 worker processes, and whether they queue on a row.

Each worker is the engine's own, with no Dagster, and copies one row a chunk. The baseline is as many plain psycopg
processes that commit one inserted row each time. Exits 1 if a row was lost or repeated.
"""

import argparse
import multiprocessing
import os
import time
from collections import Counter
from contextlib import closing
from dataclasses import dataclass, field

import psutil

import batch_assets as ba
from batch_assets.engine import iterations, liveness
from batch_assets.engine.iteration_end import end_iteration
from batch_assets.engine.processes import Process
from batch_assets.engine.session import Session
from batch_assets.engine.start import Start, started
from batch_assets.engine.worker import Worker
from batch_assets.model.status import Driver
from batch_assets_tests.support.db import Db
from batch_assets_tests.support.servers import PostgresServer

FORK = multiprocessing.get_context("fork")
WARM_UP_SECONDS, SAMPLE_SECONDS = 0.5, 0.05
ROWS = 200_000  # more than the workers get through

# A wait for another's row shows as a lock on its transaction or on the tuple. The two views are read a moment
# apart, so now and then a wait is put down to the statement before.
STATES = r"""
    select case
        when l.locktype in ('transactionid', 'tuple') then 'ROW LOCK in ' || coalesce(substring(a.query, 'ba_\w+'), '?')
        when l.locktype is not null then 'lock: ' || l.locktype
        when a.wait_event_type = 'Client' then 'waiting for the worker'
        when a.wait_event ilike 'wal%' then 'WAL'
        else coalesce(a.wait_event_type, 'running') end
    from pg_stat_activity a left join pg_locks l on l.pid = a.pid and not l.granted
    where a.datname = current_database() and a.backend_type = 'client backend' and a.pid <> pg_backend_pid()"""


@dataclass
class Window:
    seconds: float = 0
    commits: int = 0
    worker_cpu: float = 0
    server_cpu: float = 0
    states: Counter = field(default_factory=Counter)


def cpu_seconds(processes):
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def watch(db, children, seconds):
    """A window in which every process is at work: none connects, claims or ends."""
    with closing(db.connect()) as connection:

        def value(query):
            return connection.execute(query).fetchone()[0]

        while value(f"select count(distinct (id - 1) / {-(-ROWS // len(children))}) from dst") < len(children):
            if not all(child.is_alive() for child in children):
                raise RuntimeError("A process ended before the measurement began.")
            time.sleep(0.2)
        time.sleep(WARM_UP_SECONDS)
        workers = [psutil.Process(child.pid) for child in children]
        oldest = f"""select pid from pg_stat_activity where datname = current_database() and pid <> pg_backend_pid()
            and backend_type = 'client backend' order by backend_start limit {len(children)}"""
        backends = [psutil.Process(pid) for (pid,) in connection.execute(oldest)]

        def reading():
            return time.monotonic(), value("select count(*) from dst"), cpu_seconds(workers), cpu_seconds(backends)

        states, before = Counter(), reading()
        while time.monotonic() < before[0] + seconds:
            states.update(state for (state,) in connection.execute(STATES))
            time.sleep(SAMPLE_SECONDS)
        return Window(*(late - early for early, late in zip(before, reading(), strict=True)), states)


def prepare(server):
    db = Db(server.new_database())
    db.execute(
        f"create table src as select generate_series(1, {ROWS}) as id",
        "alter table src add primary key (id)",
        "analyze src",
        "create table dst (id integer)",
    )
    return db


def start_all(target, arguments):
    children = [FORK.Process(target=target, args=each, daemon=True) for each in arguments]
    for child in children:
        child.start()
    return children


def engine(db, count, seconds, hooks):
    control = ba.Control(parallel=count, max_loops=1)
    pipeline = ba.Pipeline(
        "cost", source=ba.Table("src"), target=ba.Table("dst"), control=control, chunk_size=1, **hooks
    )

    def work(first, last):
        with Session(pipeline, db.url) as own, liveness.present(own, load):
            Worker(own, load).work(first, last)

    with Session(pipeline, db.url) as session:
        with started(session, Start(Driver.PYTHON, process=Process.local())) as load:
            load = iterations.begin(session, load, single_run=False)
        session.databases.close()  # before the fork
        children = start_all(work, load.iteration.ranges)
        try:
            window = watch(db, children, seconds)
        finally:
            session.ledger.loads.request_stop(load, ba.Status.STOPPED, "It is measured.")
            for child in children:
                child.join()
        written = session.ledger.batches.counts(end_iteration(session, load))[1].written
    if db.rows("select count(*), count(distinct id) from dst") != [(written, written)]:
        raise RuntimeError("The target does not hold the rows that the ledger counts.")
    return window


def baseline(db, count, seconds):
    def work(first):
        with closing(db.connect()) as connection:
            while True:
                with connection.transaction():
                    connection.execute("insert into dst values (%s)", [first])

    children = start_all(work, [(1 + n * -(-ROWS // count),) for n in range(count)])
    try:
        return watch(db, children, seconds)
    finally:
        for child in children:
            child.kill()
            child.join()


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.ledger_cost", description=__doc__)
    parser.add_argument("--workers", type=int, nargs="+", default=[2, 16, 64])
    parser.add_argument("--seconds", type=float, default=5, help="of each measurement")
    parser.add_argument("--analyzer", action="store_true", help="add one, whose state is a row that all do queue on")
    options = parser.parse_args()
    hooks = {"collector": lambda chunk: 1, "analyzer": ba.Analyzer()} if options.analyzer else {}
    notes = []
    with PostgresServer(fsync="on", max_connections=2 * max(options.workers) + 20) as server:
        print(f"PostgreSQL {server.admin.value('show server_version')}, fsync on, {os.cpu_count()} cores\n")
        print(
            "| Workers | Chunks a second | CPU a chunk: worker | CPU a chunk: server | Waits for a row "
            "| Bare commits a second | CPU a bare commit: server |\n|---|---|---|---|---|---|---|"
        )
        for count in options.workers:
            ours = engine(prepare(server), count, options.seconds, hooks)
            bare = baseline(prepare(server), count, options.seconds / 4)
            waits = sum(n for state, n in ours.states.items() if state.startswith("ROW LOCK"))
            print(
                f"| {count} | {ours.commits / ours.seconds:,.0f} | {1000 * ours.worker_cpu / ours.commits:.2f} ms "
                f"| {1000 * ours.server_cpu / ours.commits:.2f} ms | {waits} of {ours.states.total():,} samples "
                f"| {bare.commits / bare.seconds:,.0f} | {1000 * bare.server_cpu / bare.commits:.2f} ms |",
                flush=True,
            )
            shares = (f"{state} {n / ours.states.total():.1%}" for state, n in ours.states.most_common())
            notes.append(f"Connections of {count} workers: {', '.join(shares)}")
    print("", *notes, sep="\n")


if __name__ == "__main__":
    main()
