"""Connections that stay open, and carry nothing. The silences are shortened; test_celery.py waits for the real ones."""

import signal
import time
from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest

import batch_assets as ba
from batch_assets import limits
from batch_assets.databases import Databases
from batch_assets_tests.engine.crew import Gate
from batch_assets_tests.engine.witnessed import COUNT, KEPT, assert_undisturbed, witnessed
from batch_assets_tests.support.dagster import run_json
from batch_assets_tests.support.db import Db
from batch_assets_tests.support.forks import wait_for
from batch_assets_tests.support.network import Namespace
from batch_assets_tests.support.proxy import Cut, proxy
from batch_assets_tests.support.running import Running
from batch_assets_tests.support.tables import numbers, pipeline, written


@pytest.fixture(autouse=True)
def _short_silences(monkeypatch):
    monkeypatch.setattr(limits, "SILENCE_SECONDS", 0.2)


class Once:
    """Cuts the connection that first sends a text."""

    def __init__(self, text, cut):
        self.text, self.cut = text, cut

    def __call__(self, data):
        if self.text and self.text in data:
            self.text = None
            return self.cut
        return None


def test_a_transaction_that_fell_silent_is_ended_and_done_again(served, caplog):
    numbers(served, COUNT)
    served.execute("create unique index one on dst (id)")  # so that the old transaction's rows are in the way
    once = Once(b"a fifth", Cut.SILENCE)
    with proxy(served.url, once) as url:
        assert_undisturbed(served, ba.run(witnessed(), url))
    assert "The server stopped answering" in caplog.text


def test_a_copy_that_stalls_is_read_again(postgres, caplog):
    numbers(postgres, COUNT)
    with proxy(postgres.url, Once(b"TO STDOUT", Cut.STALL)) as url:
        ba.run(pipeline(), url)
    assert written(postgres) == list(range(1, COUNT + 1))
    assert "The server stopped answering" in caplog.text


@pytest.mark.parametrize(
    ("sql", "cut"),
    [("SELECT 'here', '{}'", Cut.SILENCE), ("SELECT 'here', repeat('x', 15000000)", Cut.STALL)],
    ids=["sending", "receiving"],
)
def test_a_statement_that_is_stuck_half_way_is_given_up(served, sql, cut):
    with proxy(served.url, Once(b"'here'", cut)) as url, Databases(url) as databases:
        with pytest.raises(Exception, match="stopped answering") as raised:
            databases.main.run(sql.format("x" * 15_000_000))  # more than the sockets' buffers take
        assert databases.main.is_transient(raised.value)


def test_a_lost_transaction_of_a_source_does_not_keep_its_locks(served, sqlite):
    numbers(served, 1)
    with proxy(served.url, Once(b"SELECT 77", Cut.SILENCE)) as url, Databases(sqlite.url) as databases:
        source = databases.at(url)
        with pytest.raises(Exception, match="stopped answering"), source.transaction("stamps"):  # noqa: PT012
            source.run("UPDATE src SET name = 'lost'")
            source.run("SELECT 77")
        with source.transaction("stamps"):
            source.run("UPDATE src SET name = concat(name, ' again')")
    assert served.value("select name from src") == "name 1 again"


def test_a_long_statement_and_a_long_pause_are_not_cut(served):
    with Databases(served.url) as databases, databases.main.transaction("long"):
        time.sleep(0.7)
        sleep = "pg_sleep" if served.kind == "postgresql" else "sleep"
        assert databases.main.run(f"SELECT 7, {sleep}(1.2)").fetchall()[0][0] == 7


def test_nor_is_one_whose_server_has_no_connection_left_to_be_asked_on(postgres):
    name, own = postgres.user()
    postgres.execute(f"alter user {name} connection limit 1")
    with Databases(own.url) as databases:
        assert databases.main.run("SELECT 7, pg_sleep(1.2)").fetchall()[0][0] == 7


def test_a_server_that_never_lets_us_in_is_given_up(served):
    refusal = pytest.raises(ba.ConfigurationError, match=r"Cannot connect .*(timeout|timed out)")
    with proxy(served.url, lambda data: Cut.SILENCE) as url, refusal:
        ba.run(pipeline(), f"{url}?connect_timeout=2")


PIPELINES = """
from batch_assets import limits
from batch_assets_tests.engine.crew import Gate
from batch_assets_tests.engine.witnessed import witnessed

limits.SILENCE_SECONDS = 1
p = witnessed(process=Gate(".", at=5))
"""


@pytest.mark.services
def test_stop_and_ctrl_c_work_while_packets_are_dropped(postgres, mariadb, tmp_path):
    def cut_off(db):
        folder = tmp_path / db.kind
        folder.mkdir()
        (folder / "pipelines.py").write_text(PIPELINES)
        numbers(db, COUNT)
        network = stack.enter_context(Namespace(urlsplit(db.url).port))
        hasty = Db(f"{db.url}?connect_timeout=2")
        return network, stack.enter_context(network.call(Running, folder, "pipelines.py", hasty)), Gate(folder, at=5)

    with ExitStack() as stack:
        both = (network, stopped, _), (_, interrupted, _) = cut_off(mariadb), cut_off(postgres)
        for each, _, gate in both:
            gate.wait_until_reached()
            each.cut()
            gate.open()

        interrupted.main.send_signal(signal.SIGINT)
        assert run_json(tmp_path / mariadb.kind, "stop", "p", "--db", mariadb.url)[0] == 0
        wait_for(lambda: "stopped answering" in stopped.log, 60)
        network.join()

        for command in (stopped, interrupted):
            code, summary = command.result()
            assert (code, summary["status"]) == (3, "STOPPED"), command.log
        assert "cannot be reached" in interrupted.log
        wait_for(lambda: not interrupted.processes(), 30)
        for db in (mariadb, postgres):
            assert len(written(db)) < len(KEPT)
            assert_undisturbed(db, ba.run(witnessed(), db.url))
