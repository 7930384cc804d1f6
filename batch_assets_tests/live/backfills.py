"""The backfill of `accounts`, on each path, and a load that goes on in the background."""

import threading
from concurrent.futures import Future
from contextlib import suppress

import pymysql

import batch_assets as ba
from batch_assets.engine.session import LedgerSession
from batch_assets.ledger import versions
from batch_assets.reports.status import standing


def double(row):
    return {**row, "doubled": 2 * row["visits"]}


def double_frame(frame):
    return frame.with_columns(doubled=2 * frame["visits"])


DOUBLING = {
    "rows": double,
    "frame": ba.Frame(double_frame),
    "sql": ba.Sql("select id, visits, 2 * visits as doubled, name from {chunk}"),
}


def backfill(process=double, mode="update", name="p", **options):
    tables = {"source": ba.Table("accounts"), "target": ba.Table("accounts", mode=mode)}
    return ba.Pipeline(name, process=process, **tables | options)


def in_background(declared, db):
    ended = Future()

    def run():
        try:
            ended.set_result(ba.run(declared, db.url, raise_on_error=False))
        except BaseException as error:
            ended.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return ended


def has_ledger(access):
    with suppress(pymysql.OperationalError):  # it is being made
        return versions.stored_version(access.database)


def paused(db):
    """What `status --json` says."""
    with LedgerSession(db.url) as access:
        load = access.ledger.loads.latest("p", "default") if has_ledger(access) else None
        return (load and standing(access, load).as_json()["paused"]) or ""


def request_stop(db):
    with LedgerSession(db.url) as access:
        access.ledger.loads.request_stop(access.ledger.loads.latest("p", "default"), ba.Status.STOPPED, "Stop.")
