"""Wide rows are read from the ledger a few at a time."""

import pytest
import sqlalchemy as sa

import batch_assets as ba
from batch_assets.ledger import paging, rework
from batch_assets_tests.reports.helpers import command, load, refuse, replay, report, type_in, values
from batch_assets_tests.support.tables import pipeline

WIDE, COUNT = 10_000, 12


@pytest.fixture
def fetched(db, monkeypatch):
    """The characters in each result of a query on the ledger's stored rows."""
    db.execute("create table src (id integer primary key, name text)", "create table dst (id integer, name text)")
    db.insert("src", [(id, f"{id:x}" * WIDE) for id in range(1, COUNT + 1)])
    monkeypatch.setattr(paging, "PAGE_BYTES", 3 * WIDE)
    monkeypatch.setattr(rework, "CHUNK_BYTES", 3 * WIDE)
    sizes = []

    def measure(connection, cursor, statement, parameters, *_):
        if statement.startswith("SELECT") and any(name in statement.lower() for name in ("row_data", "changes")):
            cursor.execute(statement, parameters)
            sizes.append(sum(len(str(value)) for row in cursor.fetchall() for value in row))

    sa.event.listen(sa.Engine, "before_cursor_execute", measure)
    yield sizes
    sa.event.remove(sa.Engine, "before_cursor_execute", measure)


def test_rejects_and_their_corrections(db, fetched, tmp_path):
    def warn_and_refuse(row):
        ba.warn("each message repeats the row")
        refuse(row)

    strict, ids = pipeline(process=warn_and_refuse, control=ba.Control(parallel=1)), range(1, COUNT + 1)
    load(strict, db)
    for letter, declared in [("x", strict), ("y", pipeline())]:
        path = report(strict, db, tmp_path / "report.xlsx")
        replay(declared, db, type_in(path, {str(id): {"name": letter * 2 * WIDE} for id in ids}))
    assert db.rows("select id, name from dst order by id") == [(id, "y" * 2 * WIDE) for id in ids]
    assert WIDE < max(fetched) < 3 * WIDE


def test_calls_in_doubt(db, fetched, tmp_path):
    def time_out(rows):
        raise TimeoutError

    declared = pipeline(target=ba.Call(time_out, per="chunk"), control=ba.Control(parallel=1, max_loops=1))
    assert load(declared, db).rows.in_doubt == COUNT
    fetched.clear()
    assert len(command(db, "status", "p").data["calls_in_doubt"]) == COUNT
    listed = values(report(declared, db, tmp_path / "report.xlsx"), "In doubt")[1:]
    assert [(row[0], f"{id:x}" * WIDE in row[-1]) for id, row in enumerate(listed, 1)] == [
        (str(id), True) for id in range(1, COUNT + 1)
    ]
    assert command(db, "settle", "p", "--arrived", "--all", pipelines=[declared]).data["settled"] == COUNT
    assert WIDE < max(fetched) < 3 * WIDE
