"""The four ways in which rows get from a table to a table."""

import json

import pytest

import batch_assets as ba
from batch_assets.engine.local import run_here
from batch_assets.engine.processes import Process
from batch_assets.engine.start import Start
from batch_assets.model.status import Driver
from batch_assets_tests.support.tables import archived, pipeline

UNCHANGED = {
    "copy": None,
    "rows": lambda row: row,
    "frame": ba.Frame(lambda frame: frame),
    "sql": ba.Sql("select * from {chunk}"),
}
BETWEEN_DATABASES = ("copy", "rows", "frame")


def load(db, name="p", **options):
    """Runs a load, and gives its written, filtered and rejected counts."""
    return counts(ba.run(pipeline(name, **options), db.url))


def counts(summary):
    assert (summary.status, summary.rows.balanced, summary.rows.drift) == ("COMPLETED", True, 0)
    return summary.rows.written, summary.rows.filtered, summary.rows.rejected


def on_each_path(db, *reset, paths=UNCHANGED, prefix="", **options):
    """Runs the `reset` statements and a load that changes nothing, once for each path. Yields name and counts."""
    for path in paths:
        db.execute(*(reset or ["delete from dst"]))
        print("path:", path)  # shown when a test fails
        yield prefix + path, load(db, prefix + path, process=UNCHANGED[path], **options)


def refused(db, match, name="p", **options):
    """The load must be refused before any work."""
    with pytest.raises(ba.ConfigurationError, match=match):
        load(db, name, **options)


def fails(db, match, name="p", **options):
    with pytest.raises(ba.LoadFailed, match=match):
        load(db, name, **options)


def reasons(db, name="p"):
    return dict(archived(db, name=name.upper()))


def row_data(db, name="p"):
    return {key: json.loads(data) for key, data in archived(db, "SOURCE_KEY, ROW_DATA", name.upper())}


def replay(db, declared, corrections=None):
    start = Start(Driver.PYTHON, process=Process.local(), replay=True, single_run=True, corrections=corrections or {})
    return run_here(declared, db.url, start)
