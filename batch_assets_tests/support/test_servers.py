import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from batch_assets_tests.support.db import Db


def test_sql_and_values_pass_unchanged(db):
    table = db.quote('odd "100%" `name`')
    db.execute(f"create table {table} (id integer, note text)", f"insert into {table} values (1, '%s :x ?')")
    db.insert(table, [(2, "Zoë 🙂"), (3, ""), (4, None)])

    assert db.column(f"select note from {table} order by id") == ["%s :x ?", "Zoë 🙂", "", None]


@pytest.mark.parametrize("installed", ["postgres_server", "mariadb_server"])
def test_a_killed_server_comes_back_with_its_data(installed, request):
    with type(request.getfixturevalue(installed))() as server:
        db = Db(server.new_database())
        db.execute("create table kept (id integer)", "insert into kept values (7)")
        server.kill()
        server.start()

        assert db.value("select id from kept") == 7


@pytest.mark.usefixtures("postgres_server")
def test_a_server_ends_with_its_killed_owner():
    script = (
        "import os; from batch_assets_tests.support.servers import PostgresServer;"
        "server = PostgresServer().start(); print(server.pid, server.folder, flush=True); os.kill(os.getpid(), 9)"
    )
    owner = subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[2], capture_output=True)
    pid, folder = owner.stdout.decode().split()

    while Path(folder).exists():
        time.sleep(0.1)
    assert not psutil.pid_exists(int(pid)) or psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
