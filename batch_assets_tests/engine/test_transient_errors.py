"""Faults of the database that go away by themselves."""

import logging
import re
import threading
from contextlib import closing

import pytest

import batch_assets as ba
from batch_assets.engine import session
from batch_assets.engine.local import run_here
from batch_assets.engine.processes import Process
from batch_assets.engine.session import LedgerSession
from batch_assets.engine.start import Start
from batch_assets.model.status import Driver
from batch_assets_tests.engine.witnessed import (
    COUNT,
    JUDGE_SQL,
    Diary,
    assert_undisturbed,
    ids_of,
    judge,
    judge_frame,
    witnessed,
)
from batch_assets_tests.support.forks import wait_for
from batch_assets_tests.support.proxy import Cut, proxy
from batch_assets_tests.support.tables import control, numbers, pipeline, written


class EachStatementOnce:
    """Cuts the connection at the first sight of each kind of statement, from the ledger's first on."""

    def __init__(self, cut, only):
        self.cut, self.only = cut, only
        self.seen, self.previous, self.armed = set(), None, False

    def __call__(self, packet):
        self.armed = self.armed or b"ba_loads" in packet
        words = tuple(re.findall(rb"[A-Z]{4,}|\b(?:ba_|DMS_|CT_)\w+|\bsrc\b|\bdst\b", packet)[:12])
        kind = (self.previous, words) if b"COMMIT" in words else words
        self.previous = words
        if not self.armed or kind in self.seen or not words or (self.only and self.only not in words):
            return None
        self.seen.add(kind)
        return self.cut


def load_through_cuts(db, tmp_path, cut, only=None, **options):
    numbers(db, COUNT, stamped=True)
    with LedgerSession(db.url) as access:
        access.prepare_ledger()
    cutter, diary = EachStatementOnce(cut, only), Diary(tmp_path)
    with proxy(db.url, cutter) as url:
        summary = ba.run(witnessed(reducer=diary, **options), url)
    assert len(cutter.seen) >= (8 if only else 30)
    assert_undisturbed(db, summary)
    assert diary.calls == ["begin", "before", "after COMPLETED"]
    assert (summary.iterations, control(db, "BATCHID"), control(db, "SQL_ERROR")) == (2, 5, None)


@pytest.mark.parametrize("cut", [Cut.REPLY, Cut.CLIENT])
def test_each_commit_is_cut_off(served, tmp_path, short_pauses, cut):
    """After Cut.CLIENT the server keeps the old connection's locks."""
    load_through_cuts(served, tmp_path, cut, b"COMMIT")


@pytest.mark.services
def test_the_connection_drops_at_each_statement(served, tmp_path, short_pauses):
    load_through_cuts(served, tmp_path, Cut.REQUEST)


@pytest.mark.services
@pytest.mark.parametrize("way", ["rows", "frame", "sql"])
def test_the_reply_to_each_statement_is_lost(served, tmp_path, short_pauses, way):
    process = {"rows": judge, "frame": ba.Frame(judge_frame), "sql": ba.Sql(JUDGE_SQL)}[way]
    load_through_cuts(served, tmp_path, Cut.REPLY, process=process)


def once_in_a_chunk(action, at=11):
    """A collector that does something once, after a chunk's rows are written and before they are committed."""
    waiting = [action]

    def collector(chunk):
        data = ids_of(chunk)
        if waiting and at in data["written"]:
            waiting.pop()()
        return data

    return collector


def test_the_server_is_killed_and_comes_back(served, request):
    numbers(served, COUNT)
    server = request.getfixturevalue("postgres_server" if served.kind == "postgresql" else "mariadb_server")
    revival = threading.Timer(0.3, server.start)
    try:
        summary = ba.run(witnessed(collector=once_in_a_chunk(lambda: (server.kill(), revival.start()))), served.url)
    finally:
        revival.join()
    assert_undisturbed(served, summary)
    assert served.column("select attempt from ba_batches order by id") == [1, 2, 1]


def test_a_deadlock(served):
    numbers(served, COUNT)
    served.execute("create unique index one on dst (id)", "create table ballast (n integer)")
    postgres = served.kind == "postgresql"

    with closing(served.connect()) as rival:
        ask = rival.cursor().execute

        def want_its_row():
            ask("insert into dst values (11, '')")
            ask("rollback")

        wanting = threading.Thread(target=want_its_row)

        def lock_crosswise():
            # PostgreSQL ends whoever looks for a deadlock first, and MariaDB whoever has written less.
            ask("set deadlock_timeout = '1h'" if postgres else "select 1")
            ask("begin")
            ask(f"insert into ballast values {', '.join(['(1)'] * 100)}")
            ask("update ba_batches set seconds = 1 where load_id = 1 and id = 2")
            wanting.start()
            if postgres:
                wait_for(lambda: served.value("select count(*) from pg_locks where not granted"))

        summary = ba.run(witnessed(collector=once_in_a_chunk(lock_crosswise)), served.url)
        wanting.join()
    assert_undisturbed(served, summary)
    assert served.column("select attempt from ba_batches order by id") == [1, 2, 1]


def test_a_serialization_failure_rejects_no_row(postgres, caplog):
    numbers(postgres, COUNT)
    postgres.execute(
        "create sequence calls",
        """create function clash() returns trigger language plpgsql as $$ begin
        if nextval('calls') in (2, 9) then raise serialization_failure; end if; return new; end $$""",
        "create trigger clash before insert on dst for each row execute function clash()",
    )
    assert_undisturbed(postgres, ba.run(witnessed(), postgres.url))
    assert caplog.text.count("will go on from its checkpoint") == 2


def test_a_busy_sqlite_file(sqlite, fork, tmp_path):
    numbers(sqlite, COUNT)
    child = fork(run_with_the_file_locked, sqlite)
    assert_undisturbed(sqlite, child.result())
    assert sqlite.column("select attempt from ba_batches order by id") == [1, 2, 1]


def run_with_the_file_locked(db):
    """The lock is let go only once the batch has given up waiting for it, and tries again."""
    other = db.connect()

    def process(row):
        if row["id"] == 11:
            other.execute("begin immediate" if ba.current_batch().attempt == 1 else "select 1")
        return judge(row)

    class Release(logging.Handler):
        def emit(self, record):
            if "database is locked" in record.getMessage():
                other.rollback()

    logging.getLogger("batch_assets").addHandler(Release())
    return ba.run(witnessed(process=process), db.url)


def test_a_fault_that_stays_fails_the_batch(postgres, monkeypatch):
    monkeypatch.setattr(session, "PATIENCE_SECONDS", 0.2)
    numbers(postgres, 3)
    postgres.execute(
        "create function clash() returns trigger language plpgsql as $$ begin raise deadlock_detected; end $$",
        "create trigger clash before insert on dst for each row execute function clash()",
    )
    summary = ba.run(pipeline(), postgres.url, raise_on_error=False)
    assert (summary.status, summary.rows.rejected, summary.rows.pending) == ("FAILED", 0, 3)
    assert "deadlock_detected" in summary.error


def test_too_few_connections(served):
    numbers(served, 250)
    start = Start(Driver.COMMAND, process=Process.local())
    with pytest.raises(ba.ConfigurationError, match="too few connections for BATCHID_INCR: 250 processes need"):
        run_here(pipeline(control=ba.Control(parallel=250, max_batch_size=1)), served.url, start)
    assert "too few connections" in control(served, "SQL_ERROR")
    assert (served.value("select status from ba_loads"), written(served)) == ("FAILED", [])
