"""A load in which anything lost or repeated shows: in the target, the archive, the analysis or the counts."""

import os
import signal
from pathlib import Path

import batch_assets as ba
from batch_assets.databases import Database
from batch_assets_tests.support.tables import archived, pipeline, written

COUNT = 24
KEPT = [id for id in range(1, COUNT + 1) if id % 5 and id % 7]
REJECTED = [id for id in range(1, COUNT + 1) if id % 5 == 0]
CHUNK = {"before chunk", "after chunk"}


def judge(row):
    if row["id"] % 5 == 0:
        raise ba.Reject("a fifth")
    return row if row["id"] % 7 else None


def judge_frame(frame):
    import polars as pl

    fifth = pl.col("id") % 5 == 0
    return frame.filter(fifth | (pl.col("id") % 7 != 0)).with_columns(_reject=pl.when(fifth).then(pl.lit("a fifth")))


JUDGE_SQL = """select id, name, case when id % 5 = 0 then 'a fifth' end as _reject from {chunk}
where id % 5 = 0 or id % 7 <> 0"""


def ids_of(chunk):
    return {"written": [row["id"] for row in chunk.written], "rejected": [each.row["id"] for each in chunk.rejects]}


class Tally(ba.Analyzer):
    def on_data(self, batch, data):
        for fate, ids in data.items():
            self.state[fate] = sorted(self.state.get(fate, []) + ids)

    def on_status(self, batch, status):
        if status == "COMPLETED":
            self.state["completed"] = sorted([*self.state.get("completed", []), batch.id])


class Diary(ba.Reducer):
    """Keeps its calls in a file, since they may be in different processes."""

    def __init__(self, folder):
        self.path = Path(folder, "diary")

    @property
    def calls(self):
        return self.path.read_text().splitlines()

    def _note(self, call):
        with self.path.open("a") as file:
            print(call, file=file)

    def begin(self):
        self._note("begin")

    def before_completion(self):
        self._note("before")

    def rollback(self):
        self._note("rollback")

    def after_completion(self, status):
        self._note(f"after {status}")


def witnessed(**options):
    control = ba.Control(parallel=2, max_batch_size=8)
    usual = {"process": judge, "control": control, "chunk_size": 3, "collector": ids_of, "analyzer": Tally()}
    return pipeline(**usual | {"totals": "id"} | options)


def assert_undisturbed(db, summary, kept=KEPT, rejected=REJECTED):
    assert summary.status == "COMPLETED"
    assert written(db) == kept
    assert [int(key) for (key,) in archived(db, "SOURCE_KEY")] == rejected
    assert db.value("select count(*) from DMS_ERRORMESSAGES") == 0
    rows = summary.rows
    assert (rows.written, rows.rejected, rows.pending, rows.drift) == (len(kept), len(rejected), 0, 0)
    assert rows.balanced
    assert summary.analysis == {"written": kept, "rejected": rejected, "completed": [1, 2, 3]}


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def watch_commits(watcher):
    """Tells `watcher` of the moments before and after each COMMIT of this process, as "before chunk"."""
    commit = Database.commit

    def watched(database, label):
        watcher(f"before {label}")
        commit(database, label)
        watcher(f"after {label}")

    Database.commit = watched
