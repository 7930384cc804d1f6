"""Reports written, edited and taken back, and commands called in this process."""

import json
import logging
import sys
from contextlib import contextmanager

import openpyxl
from click.testing import CliRunner

import batch_assets as ba
from batch_assets.cli import main
from batch_assets.engine.local import run_here
from batch_assets.engine.processes import Process
from batch_assets.engine.session import Session
from batch_assets.engine.start import Start
from batch_assets.model.status import Driver
from batch_assets.reports.corrections import read_corrections
from batch_assets.reports.reconciliation import reconcile
from batch_assets.reports.workbook import write_report

PIPELINES = []
"""What `-m` finds in this module."""


def refuse(row):
    raise ba.Reject("no")


def load(pipeline, db, **options):
    return ba.run(pipeline, db.url, raise_on_error=False, **options)


@contextmanager
def opened(pipeline, db, key="default"):
    with Session(pipeline, db.url) as session:
        yield session, session.ledger.loads.latest(pipeline.name, key)


def checks(pipeline, db, key="default"):
    with opened(pipeline, db, key) as both:
        return {check.name: check.passed for check in reconcile(*both, deep=True).checks}


def report(pipeline, db, path, key="default", **options):
    with opened(pipeline, db, key) as both:
        write_report(*both, path, **options)
    return path


def corrections(pipeline, db, path, key="default"):
    with opened(pipeline, db, key) as both:
        return read_corrections(*both, path)


def replay(pipeline, db, path=None, key="default"):
    changes = corrections(pipeline, db, path, key) if path else {}
    start = Start(Driver.PYTHON, key, Process.local(), replay=True, corrections=changes)
    return run_here(pipeline, db.url, start, raise_on_error=False)


@contextmanager
def editing(path, sheet="Rejects"):
    book = openpyxl.load_workbook(path)
    yield book[sheet]
    book.save(path)


def cell(sheet, key, header):
    headers = [each.value for each in sheet[1]]
    [row] = [row for row in sheet.rows if row[headers.index("SOURCE_KEY")].value == key]
    return row[headers.index(header)]


def type_in(path, changes):
    with editing(path) as sheet:
        for key, values in changes.items():
            for header, value in values.items():
                cell(sheet, key, header).value = value
    return path


def values(path, sheet):
    return list(openpyxl.load_workbook(path)[sheet].values)


def command(db, *arguments, pipelines=(), as_json=True):
    """The result, with its JSON as `.data`. With no `pipelines`, the command is given no code."""
    PIPELINES[:] = pipelines
    code = ["-m", __name__] if pipelines else []
    path, logger = sys.path[:], logging.getLogger("batch_assets")
    logged = logger.handlers, logger.propagate
    try:
        result = CliRunner().invoke(
            main, [*map(str, arguments), "--db", db.url, *["--json"] * as_json, *code], catch_exceptions=False
        )
    finally:
        sys.path[:] = path
        logger.handlers, logger.propagate = logged
    result.data = json.loads(result.stdout or "null") if as_json else None
    return result
