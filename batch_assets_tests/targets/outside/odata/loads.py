"""Pipelines whose rows a test gives as dicts."""

from copy import deepcopy

import batch_assets as ba
from batch_assets_tests.support.tables import archived


def giving(db, rows, target, **options):
    """The row with key 1 is `rows[0]` as it is when the load runs, and so on."""
    db.execute("drop table if exists numbers", "create table numbers (n integer primary key)")
    db.insert("numbers", [(n + 1,) for n in range(len(rows))])
    options = {"process": lambda row: deepcopy(rows[row["n"] - 1]), "control": ba.Control(parallel=1), **options}
    return ba.Pipeline("p", source=ba.Table("numbers"), target=target, **options)


def said(db, columns="SOURCE_KEY, FIELD, MESSAGE"):
    return sorted(archived(db, columns), key=str)


def key_map(db, name="p"):
    return dict(db.rows(f"select SOURCE_KEY, TARGET_KEY from DMS_KEYMAP where lower(MAPPING_NAME) = '{name}'"))


def findings(declared, db, **options):
    result = ba.verify(declared, db.url, **options)
    assert result.verified is (not result.examples), result.reason
    return sorted(((each.kind, each.key, each.column) for each in result.examples), key=str)
