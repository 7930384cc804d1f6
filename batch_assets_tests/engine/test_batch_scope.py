"""Users' own readers, processors, writers and plans."""

from dataclasses import replace

import pytest
import sqlalchemy as sa

import batch_assets as ba
from batch_assets_tests.engine.witnessed import CHUNK
from batch_assets_tests.support.tables import archived, failing_once_at, numbers, pipeline, written

SPANS = [{"first": 1, "last": 5}, {"first": 6, "last": 9}]


class Counting(ba.Reader):
    def open(self, checkpoint):
        self.next = checkpoint or self.batch.properties["first"]

    def read(self):
        self.next += 1
        return {"id": self.next - 1} if self.next <= self.batch.properties["last"] + 1 else None

    def checkpoint(self):
        return self.next


class Summing(ba.Processor):
    def process(self, row):
        self.batch.state["sum"] = self.batch.state.get("sum", 0) + row["id"]
        return row | {"name": str(self.batch.state["sum"])}


class Inserting(ba.Writer):
    transactional = True

    def write(self, rows, connection):
        refused = {index: ba.Reject("unlucky") for index, row in enumerate(rows) if row["id"] == 7}
        for row in rows:
            if row["id"] != 7:
                connection.execute(sa.text("insert into dst values (:id, :name)"), row)
        return refused


def own(**options):
    usual = {"source": Counting, "process": Summing, "target": Inserting, "plan": SPANS, "chunk_size": 2}
    return pipeline(**usual | options)


def test_checkpoint_state_and_rows_commit_together(db, through_kills):
    numbers(db, 0)
    summary, _ = through_kills(own(), db.url, CHUNK)
    sums = [(1, "1"), (2, "3"), (3, "6"), (4, "10"), (5, "15"), (6, "6"), (8, "21"), (9, "30")]
    assert db.rows("select * from dst order by id") == sums
    assert archived(db) == [("2:2", "unlucky")]
    assert (summary.rows.source, summary.rows.written, summary.rows.balanced) == (9, 8, True)


def test_each_attempt_has_instances_of_its_own_that_are_closed(sqlite):
    numbers(sqlite, 0)
    events, fail = [], failing_once_at(4)

    def noting(base):
        class Noting(base):
            def open(self, *checkpoint):
                assert self.batch is ba.current_batch()
                events.append((self.batch.id, self.batch.attempt, "open", *checkpoint))
                super().open(*checkpoint)

            def process(self, row):
                return fail(super().process(row))

            def close(self):
                events.append((self.batch.id, self.batch.attempt, "close"))

        return Noting

    declared = own(source=noting(Counting), process=noting(Summing), target=noting(Inserting))
    assert [ba.run(declared, sqlite.url, raise_on_error=False).status for _ in range(2)] == ["FAILED", "COMPLETED"]
    assert events == [
        (batch, attempt, *event)
        for batch, attempt, checkpoint in [(1, 1, None), (2, 1, None), (1, 2, 3)]
        for event in [["open"], ["open"], ["open", checkpoint], ["close"], ["close"], ["close"]]
    ]
    assert sqlite.value("select name from dst where id = 5") == "15"


@pytest.mark.parametrize("ending", ["commit", "rollback"])
def test_a_writer_may_not_end_the_transaction(db, ending):
    class Ending(Inserting):
        def write(self, rows, connection):
            super().write(rows, connection)
            getattr(connection, ending)()

    numbers(db, 0)
    with pytest.raises(ba.LoadFailed, match="may not commit or roll back"):
        ba.run(own(target=Ending), db.url)
    assert written(db) == []


class Catching(ba.Writer):
    transactional = True

    def write(self, rows, connection):
        refused = {}
        for index, row in enumerate(rows):
            try:
                with connection.begin_nested():
                    connection.execute(sa.text("insert into dst values (:id, :name)"), row)
            except Exception as error:
                refused[index] = ba.Reject(type(error).__name__)
        return refused


def test_a_writer_may_catch_a_refusal(db):
    numbers(db, 0)
    db.execute("drop table dst", "create table dst (id integer check (id <> 2), name varchar(9))")
    ba.run(own(target=Catching), db.url)
    assert (written(db), archived(db, "SOURCE_KEY")) == ([1, *range(3, 10)], [("1:2",)])


def test_a_deadlock_that_a_writer_catches_is_still_retried(mariadb):
    numbers(mariadb, 0)
    mariadb.execute(
        "create sequence calls",
        """create trigger clash before insert on dst for each row
        if nextval(calls) = 3 then signal sqlstate '40001' set mysql_errno = 1213; end if""",
    )
    ba.run(own(target=Catching), mariadb.url)
    assert (written(mariadb), archived(mariadb)) == (list(range(1, 10)), [])


def test_a_reader_with_no_checkpoint_is_refused(sqlite):
    class Forgetful(Counting):
        def checkpoint(self):
            return None

    numbers(sqlite, 0)
    with pytest.raises(ba.LoadFailed, match="checkpoint returned None"):
        ba.run(own(source=Forgetful), sqlite.url)
    assert written(sqlite) == []


def test_declared_row_counts_show_drift(sqlite):
    numbers(sqlite, 0)
    rows = ba.run(own(plan=[ba.Batch(span, rows=5) for span in SPANS]), sqlite.url).rows
    assert (rows.source, rows.drift, rows.balanced) == (10, -1, True)


def test_a_share_of_uncounted_rows_is_judged_at_the_end(sqlite):
    numbers(sqlite, 0)
    declared = own(plan=SPANS[::-1], max_rejects="12%", control=ba.Control(parallel=1))
    assert ba.run(declared, sqlite.url).rows.rejected == 1
    with pytest.raises(ba.LoadFailed, match="max_rejects"):
        ba.run(replace(declared, max_rejects="11%"), sqlite.url, load="strict")


def test_a_plan_function_is_called_once_for_each_load(sqlite):
    numbers(sqlite, 0)
    keys = []

    def plan():
        keys.append(ba.load_key())
        return [{"first": id, "last": id} for id in range(1, 4 if len(keys) == 1 else 8)]

    declared = own(plan=plan, process=failing_once_at(2), target=ba.Table("dst"))
    assert ba.run(declared, sqlite.url, load="may", raise_on_error=False).status == "FAILED"
    assert (ba.run(declared, sqlite.url, load="may").batches.total, written(sqlite), keys) == (3, [1, 2, 3], ["may"])
    with pytest.raises(ba.ConfigurationError, match="--force"):
        ba.run(declared, sqlite.url, load="may", again=True)
    sqlite.execute("delete from dst")
    assert (ba.run(declared, sqlite.url, load="may", again=True).batches.total, keys) == (7, ["may", "may"])


@pytest.mark.parametrize(
    ("plan", "words"),
    [
        (lambda: None, "must be a list"),
        ([1, 2], "must be a list"),
        ([{"it": object()}], "properties of batch 1"),
        ([{}] * 100_001, "the limit is 100,000"),
        (ba.Groups("id"), "is no table"),
    ],
    ids=range(5),
)
def test_a_bad_plan(sqlite, plan, words):
    numbers(sqlite, 0)
    with pytest.raises(ba.ConfigurationError, match=words):
        ba.run(own(plan=plan), sqlite.url)


def test_after_waits_for_the_load_of_the_same_key(sqlite):
    numbers(sqlite, 1)
    first = pipeline("first", process=failing_once_at(1))
    second = pipeline("second", after=first)
    with pytest.raises(ba.LoadHeld, match="second comes after first, whose load default has not been started"):
        ba.run(second, sqlite.url)
    ba.run(first, sqlite.url, raise_on_error=False)
    with pytest.raises(ba.LoadHeld, match="is FAILED"):
        ba.run(second, sqlite.url)
    ba.run(first, sqlite.url)
    assert ba.run(second, sqlite.url).status == "COMPLETED"
    with pytest.raises(ba.LoadHeld, match="whose load june"):
        ba.run(second, sqlite.url, load="june")
