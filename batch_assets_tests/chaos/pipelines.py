"""The load that is shaken."""

import os
import time

import batch_assets as ba

ROWS = 30_000
SHAKEN = "CHAOS_SHAKEN" in os.environ


def process(row):
    if row["id"] % 11 == 0:
        ba.warn("an eleventh")
    if row["id"] % 13 == 0:
        raise ba.Reject("a thirteenth")
    return row if row["id"] % 17 else None


def collector(chunk):
    if SHAKEN:
        time.sleep(0.01)  # with rows written and not committed, where a kill has most to break
    return len(chunk.written)


class Total(ba.Analyzer):
    def on_data(self, batch, data):
        self.state["written"] = self.state.get("written", 0) + data


def commit_rows_apart_from_the_checkpoint():
    """The fault that the whole design is there to prevent. With it, the check must fail."""
    from batch_assets.engine.chunk_loop import ChunkLoop

    record_messages = ChunkLoop._record_messages

    def commit_first(loop, outcome):
        loop.session.database.run("COMMIT")
        loop.session.database.run(loop.session.database.begin)
        record_messages(loop, outcome)

    ChunkLoop._record_messages = commit_first


if os.environ.get("CHAOS_SABOTAGE"):
    commit_rows_apart_from_the_checkpoint()

p = ba.Pipeline(
    "p",
    source=ba.Table("src"),
    process=process,
    target=ba.Table("dst"),
    control=ba.Control(parallel=3, max_loops=3),
    chunk_size=10 if SHAKEN else None,
    collector=collector,
    analyzer=Total(),
)
