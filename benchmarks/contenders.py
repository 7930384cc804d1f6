"""Who runs, on how many rows. Each of ours follows its peer, so that the two meet the same conditions."""

import sys
from dataclasses import dataclass
from pathlib import Path

from benchmarks.workload import Job

PIPELINES = Path(__file__).with_name("pipelines.py")


@dataclass(frozen=True)
class Contender:
    name: str
    label: str
    command: tuple
    """The database's URL is added at the end."""
    job: Job = Job.CLEAN
    share: float = 1
    """The part of `--rows` that it loads."""
    sqlite: bool = False
    fewest: int = 1000
    after: str | None = None
    """The contender whose load it finds in the database. That one must stand just before it."""

    def rows(self, rows):
        return max(round(rows * self.share), self.fewest) if self.share else 0


def module(name):
    return (sys.executable, "-m", f"benchmarks.{name}")


def ours(pipeline, *, loop=False):
    mode = () if loop else ("--single-run",)
    return (Path(sys.executable).with_name("batch-assets"), "run", pipeline, "-f", PIPELINES, *mode, "--json", "--db")


def verifying(name, pipeline, **options):
    command = (Path(sys.executable).with_name("batch-assets"), "verify", pipeline, "-f", PIPELINES, "--json", "--db")
    return Contender(f"verify_{name}", "ours: verify that load", command, after=f"ba_{name}", **options)


CONTENDERS = {
    each.name: each
    for each in (
        Contender("pipe", "binary COPY pipe, no rule", module("peers.pipe"), Job.COPY),
        Contender("ba_copy", "ours: no processor", ours("copy"), Job.COPY),
        verifying("copy", "copy", job=Job.COPY),
        Contender("chunked_sql", "chunked SQL", module("peers.chunked_sql")),
        Contender("ba_sql", "ours: ba.Sql", ours("sql")),
        verifying("sql", "sql"),
        Contender("polars_csv", "Polars loop, COPY csv", module("peers.polars_csv")),
        Contender("polars_adbc", "Polars loop, ADBC", module("peers.polars_adbc")),
        Contender("ba_frame", "ours: ba.Frame", ours("frame")),
        verifying("frame", "frame"),
        Contender("dlt", "dlt: connectorx, Polars, Parquet", module("peers.dlt_parquet")),
        Contender("psycopg", "psycopg loop on dicts", module("peers.psycopg_rows")),
        Contender("ba_rows", "ours: row function", ours("rows")),
        verifying("rows", "rows"),
        Contender("executemany", "SQLAlchemy executemany, without start-up", module("peers.executemany"), share=0.02),
        Contender("sqlite", "SQLite loop on dicts", module("peers.sqlite_rows"), sqlite=True),
        Contender("ba_sqlite", "ours: row function on SQLite", ours("rows"), sqlite=True),
        verifying("sqlite", "rows", sqlite=True),
        Contender("ba_tenth", "ours: ba.Frame, a tenth of the rows", ours("frame"), share=0.1),
        Contender("ba_50", "ours: 50 batches", ours("loops_25"), share=0.002),
        Contender("ba_500", "ours: 500 batches", ours("loops_250"), share=0.02),
        Contender("ba_clean", "ours: copy in process, none refused", module("in_process"), Job.COPY, 0.02),
        Contender("ba_refused", "ours: copy in process, 1% refused", module("in_process"), Job.REFUSED, 0.02),
        Contender("ba_slow_1", "ours: 1 process, 50 ms a call", ours("posted_1"), Job.POSTED, 0.00025, fewest=10),
        Contender("ba_slow_20", "ours: 20 processes, 50 ms a call", ours("posted_20"), Job.POSTED, 0.005, fewest=200),
        Contender(
            "ba_concurrent",
            "ours: 1 process, 20 calls of 50 ms at once",
            ours("concurrent_20"),
            Job.POSTED,
            0.005,
            fewest=200,
        ),
        Contender("import", "import dagster", (sys.executable, "-c", "import dagster"), Job.NOTHING, 0),
        Contender("ba_empty", "ours: an empty load", ours("rows"), share=0),
        Contender("ba_once", "ours: a loop of 1 iteration", ours("loops_1", loop=True), share=0.0002),
        Contender("ba_four", "ours: a loop of 4 iterations", ours("loops_4", loop=True), share=0.0002),
    )
}
