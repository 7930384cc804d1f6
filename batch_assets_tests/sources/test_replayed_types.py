"""ba.Frame sees a file's columns in the same types in every chunk, and in a replay."""

from datetime import UTC, date, datetime
from decimal import Decimal

import openpyxl
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

import batch_assets as ba
from batch_assets_tests.support.paths import replay
from batch_assets_tests.support.tables import pipeline


def frames_seen(db, path):
    """Of a first pass in chunks of one row, which rejects them all, and of its replay."""
    seen = []

    def reject(frame):
        seen.append(frame.drop("_row"))
        return frame.with_columns(_reject=pl.lit("no"))

    db.execute("create table dst (id integer, code text)")
    options = {"source": ba.Files(path), "process": ba.Frame(reject), "max_rejects": 9}
    ba.run(pipeline(chunk_size=1, **options), db.url)
    replay(db, pipeline(**options))
    *first, replayed = seen
    return pl.concat(first), replayed


def test_a_workbook(sqlite, tmp_path):
    book = openpyxl.Workbook()
    for row in [("id", "code", "amount", "day"), (1, 22, 1, date(2024, 1, 2)), (2, "C3", 1.5, None)]:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    first, replayed = frames_seen(sqlite, tmp_path / "a.xlsx")
    assert first.dtypes == replayed.dtypes == [pl.Int64, pl.String, pl.Float64, pl.Date]
    assert first.rows() == replayed.rows() == [(1, "22", 1.0, date(2024, 1, 2)), (2, "C3", 1.5, None)]


def test_parquet(sqlite, tmp_path):
    columns = {
        "id": pa.array([1, 2], pa.int16()),
        "code": pa.array(["a", "b"]).dictionary_encode(),
        "empty": pa.array([None, None], pa.int32()),
        "amount": pa.array([Decimal("1.50"), None], pa.decimal128(9, 2)),
        "ratio": pa.array([0.1, 2], pa.float32()),
        "at": pa.array([datetime(2024, 1, 2, tzinfo=UTC), None], pa.timestamp("ms", "UTC")),
        "fine": pa.array([1_700_000_000_000_000_001, 0], pa.timestamp("ns")),
        "tags": pa.array([["x"], []]),
    }
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    first, replayed = frames_seen(sqlite, tmp_path / "a.parquet")
    assert replayed.schema == first.schema
    assert replayed.equals(pl.read_parquet(tmp_path / "a.parquet").cast({"code": pl.String}))
