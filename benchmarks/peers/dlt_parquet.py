"""dlt at its fastest: connectorx and Polars in two threads, then Parquet files through two ADBC loaders."""

import os
import sys
import tempfile

import connectorx
import dlt
import polars as pl

from benchmarks.peers.frames import MONEY, judged, to_arrow
from benchmarks.peers.workers import WORKERS, postgres_queries

SETTINGS = {
    "RUNTIME__DLTHUB_TELEMETRY": "false",
    "EXTRACT__WORKERS": WORKERS,
    "EXTRACT__MAX_PARALLEL_ITEMS": 2 * WORKERS,
    "LOAD__WORKERS": WORKERS,
    "DATA_WRITER__COMPRESSION": "none",
    "DATA_WRITER__DISABLE_COMPRESSION": "true",
    "DATA_WRITER__FILE_MAX_ITEMS": 90_000,  # several files, or only one loader would work
}


def main(url):
    os.environ.update({key: str(value) for key, value in SETTINGS.items()})

    @dlt.defer
    def read(query):
        frame = pl.from_arrow(connectorx.read_sql(url, query, return_type="arrow"))
        return judged(frame.with_columns(pl.col("balance").cast(MONEY)))

    @dlt.resource(selected=False)
    def chunks():
        yield from map(read, postgres_queries(url, 100_000))

    def table(name):
        def rows(tables):
            yield to_arrow(tables[name])

        return dlt.transformer(rows, name=name, data_from=chunks)

    with tempfile.TemporaryDirectory() as folder:
        destination = dlt.destinations.postgres(url.replace("@", ":unused@"))  # dlt insists on a password
        pipeline = dlt.pipeline("customers", pipelines_dir=folder, destination=destination, dataset_name="public")
        source = dlt.source(lambda: [table("customers"), table("rejects")], name="raw")
        pipeline.run(source(), loader_file_format="parquet")


if __name__ == "__main__":
    main(sys.argv[1])
