"""A table that updates itself while an application changes it."""

import time
from contextlib import closing

import pytest

import batch_assets as ba
from batch_assets.databases.table_rows import TableRows
from batch_assets_tests.live.backfills import DOUBLING, backfill, double, double_frame
from batch_assets_tests.reports.helpers import command
from batch_assets_tests.support.application import Application, accounts
from batch_assets_tests.support.paths import replay

VISIT = "update accounts set visits = visits + 5 where id = 6"


def once(db, *statements):
    """A function that has another connection commit the statements, the first time that it is called."""
    waiting = [statements]
    return lambda: waiting and db.execute(*waiting.pop())


def disturbed(path, disturb):
    if path == "rows":
        return lambda row: (disturb(), double(row))[1]
    return ba.Frame(lambda frame: (disturb(), double_frame(frame))[1])


@pytest.mark.parametrize(("path", "mode"), [("rows", "update"), ("frame", "upsert")])
def test_changes_between_the_read_and_the_write(db, path, mode):
    accounts(db, 5)
    disturb = once(db, VISIT, "delete from accounts where id = 4", "update accounts set name = 'NAME 4' where id = 8")
    rows = ba.run(backfill(disturbed(path, disturb), mode), db.url).rows
    assert db.rows("select * from accounts order by id") == [
        (2, 0, 0, "name 1"),
        (6, 5, 10, "name 3"),
        (8, 0, 0, "NAME 4"),
        (10, 0, 0, "name 5"),
    ]
    assert (rows.written, rows.rejected, rows.drift, rows.balanced) == (4, 0, -1, True)


@pytest.mark.parametrize("path", [*DOUBLING, "copy"])
def test_beside_a_busy_application(db, path):
    accounts(db, 600)
    if path == "copy":
        db.execute("update accounts set doubled = 0")
    with Application(db, 600, pause=0.002 * (db.kind == "sqlite")) as application:
        summary = ba.run(backfill(DOUBLING.get(path), "upsert", chunk_size=100), db.url)
    assert set(application.damage().values()) == {0}, (application.damage(), application.errors)
    assert application.commits
    assert (summary.status, summary.rows.rejected, summary.rows.balanced) == ("COMPLETED", 0, True)


def test_a_row_that_is_taken_again_counts_once(sqlite):
    accounts(sqlite, 6)
    disturb, collected = once(sqlite, VISIT), []

    class Counting(ba.Processor):
        def open(self):
            self.seen = ba.current_batch().state.setdefault("seen", [])

        def process(self, row):
            self.seen.append(row["id"])
            if row["id"] == 8:
                disturb()
                raise ba.Reject("no")
            return double(row)

    def collector(chunk):
        collected.append(list(chunk.batch.state["seen"]))

    control = ba.Control(parallel=1)
    summary = ba.run(backfill(Counting, chunk_size=2, collector=collector, control=control), sqlite.url)
    assert collected == [[2, 4], [2, 4, 6, 8], [2, 4, 6, 8, 10, 12]]
    assert (summary.rows.written, summary.rows.rejected) == (5, 1)
    assert sqlite.column("select SOURCE_KEY from DMS_ERRORMESSAGES_P_ARCH") == ["8"]
    assert sqlite.value("select doubled from accounts where id = 6") == 10


def test_a_row_that_changes_and_changes_back(served):
    """The processor must not be left with what it read in between."""
    accounts(served, 3)
    served.execute(VISIT)
    back = once(served, "update accounts set visits = 0", VISIT.replace("5", "7"), VISIT.replace("5", "-7"))
    ba.run(backfill(disturbed("rows", back)), served.url)
    assert served.rows("select visits, doubled from accounts") == [(0, 0)] * 3


def test_a_replay_loses_no_commit(db):
    accounts(db, 4)

    def refusing(row):
        if row["id"] > 2:
            raise ba.Reject("not yet")
        return double(row)

    ba.run(backfill(refusing), db.url)
    disturb = once(db, VISIT, "delete from accounts where id = 4")
    summary = replay(db, backfill(disturbed("rows", disturb), "upsert"))
    assert db.rows("select id, visits, doubled from accounts order by id") == [(2, 0, 0), (6, 5, 10), (8, 0, 0)]
    assert (summary.rows.written, summary.rows.rejected) == (3, 1)


def test_a_key_of_two_columns_and_a_table_with_none(db):
    db.execute(
        "create table pairs (a varchar(5), b date, visits integer, doubled integer, primary key (a, b))",
        "create table loose (id integer, visits integer, doubled integer, batchid integer)",
        "insert into pairs values ('x', '2024-01-01', 1, null), ('x', '2024-01-02', 2, null)",
        "insert into loose (id, visits) values (1, 1), (2, 2)",
    )
    for name, key in [("pairs", None), ("loose", "id")]:
        process = disturbed("rows", once(db, f"update {name} set visits = 7 where visits = 2"))
        ba.run(
            backfill(process, name=name, source=ba.Table(name), target=ba.Table(name, mode="update", key=key)), db.url
        )
        assert db.rows(f"select visits, doubled from {name} order by 1") == [(1, 2), (7, 14)]


def test_a_partition_that_is_read_through_its_parent(postgres):
    postgres.execute(
        "create table accounts (id integer primary key, visits integer, doubled integer) partition by range (id)",
        "create table low partition of accounts for values from (0) to (100)",
        "insert into accounts values (6, 1, null)",
    )
    ba.run(backfill(disturbed("rows", once(postgres, VISIT)), target=ba.Table("low", mode="update")), postgres.url)
    assert postgres.rows("select * from accounts") == [(6, 6, 12)]


def test_a_row_that_is_left_alone_fires_its_trigger(sqlite):
    accounts(sqlite, 3)
    sqlite.execute(
        "create table fired (id integer)",
        "create trigger fire after update on accounts begin insert into fired values (new.id); end",
    )
    ba.run(backfill(None), sqlite.url)
    assert sqlite.column("select id from fired") == [2, 4, 6]


def test_a_row_that_row_security_keeps_from_an_update_is_rejected(postgres):
    accounts(postgres, 3)
    postgres.execute(
        "alter table accounts enable row level security",
        "create policy reading on accounts for select using (true)",
        "create policy writing on accounts for update using (id <> 4)",
    )
    rows = ba.run(backfill(), postgres.user("select, update on accounts")[1].url).rows
    assert (rows.written, rows.rejected, rows.drift) == (2, 1, 0)


def test_an_insert_that_refers_to_a_row_does_not_hold_it_up(postgres):
    accounts(postgres, 3)
    postgres.execute("create table orders (account integer references accounts)")
    with closing(postgres.connect()) as application, application.transaction():
        application.execute("insert into orders values (4)")
        assert ba.run(backfill(), postgres.url).rows.written == 3


def test_a_row_that_arrives_among_locked_ones(served, monkeypatch):
    accounts(served, 3)
    arrive = once(served, "insert into accounts values (3, 1, null, 'new')")
    disturb, visit = once(served, VISIT), once(served, "update accounts set visits = 4 where id = 3")
    lock = TableRows.locked
    monkeypatch.setattr(TableRows, "locked", lambda rows: (lock(rows), arrive())[0])

    def process(row):
        (visit if row["id"] == 3 else disturb)()
        return double(row)

    ba.run(backfill(process, control=ba.Control(parallel=1)), served.url)
    assert served.rows("select visits, doubled from accounts order by id") == [(0, 0), (4, 8), (0, 0), (5, 10)]


def test_the_same_table_under_another_url_gets_a_warning(postgres, caplog):
    accounts(postgres, 1)
    ba.run(backfill(source=ba.Table("accounts", url=f"{postgres.url}?connect_timeout=9")), postgres.url)
    assert "not protected" in caplog.text


@pytest.mark.parametrize("path", DOUBLING)
def test_a_replay_leaves_a_row_that_has_left_the_scope(sqlite, path):
    accounts(sqlite, 3)
    sqlite.execute("create trigger t before update on accounts when new.id > 2 begin select raise(abort, 'no'); end")
    declared = backfill(DOUBLING[path], control=ba.Control(where="doubled is null"), totals="visits")
    assert ba.run(declared, sqlite.url).rows.rejected == 2
    sqlite.execute("drop trigger t", "update accounts set doubled = 999 where id = 4")
    rows = replay(sqlite, declared).rows
    assert sqlite.column("select doubled from accounts order by id") == [0, 999, 0]
    assert (rows.written, rows.filtered, rows.rejected, rows.balanced) == (2, 1, 0, True)
    assert command(sqlite, "report", "p", pipelines=[declared]).data["verdict"] == "BALANCED"


def test_a_change_during_a_verification_is_no_difference(served):
    accounts(served, 3)
    pending = []

    def process(row):
        while pending:
            served.execute(pending.pop())
        return {"id": row["id"], "doubled": 2 * row["visits"]}

    declared = backfill(process)
    ba.run(declared, served.url)
    pending.append("update accounts set visits = 1, doubled = 2")
    result = ba.verify(declared, served.url)
    assert (result.verified, "changed while" in result.reason) == (None, True)
    assert ba.verify(declared, served.url).verified
    served.execute("update accounts set doubled = 3 where id = 4")
    assert ba.verify(declared, served.url).verified is False


def test_a_slow_frame_is_locked_in_small_chunks(sqlite):
    accounts(sqlite, 40)
    disturb, sizes = once(sqlite, VISIT), []

    def slow(frame):
        disturb()
        sizes.append(len(frame))
        time.sleep(0.5 * (len(sizes) == 1))
        return double_frame(frame)

    ba.run(backfill(ba.Frame(slow), control=ba.Control(parallel=1)), sqlite.url)
    assert (sizes[0], sum(sizes), sizes[1] <= 20) == (40, 80, True)
