"""SIGKILL at every commit point of a delta of documents, and a look at the target after each."""

import traceback

import pytest

import batch_assets as ba
from batch_assets_tests.chaos.orders import DELTA, FIRST, Orders, orders
from batch_assets_tests.engine.witnessed import CHUNK, die, watch_commits
from batch_assets_tests.support.forks import DIED


def die_at_a_new_point(record, only, url, lineage):
    """Each chunk is a point of its own, and so is each step of the search for the rows that are gone."""
    seen = record.read_text().splitlines()
    chunks = sum(each.startswith("after chunk") for each in seen)

    def watcher(point):
        steps = [frame.lineno for frame in traceback.extract_stack() if frame.name == "find_gone"]
        place = f"{point}: {chunks if point in CHUNK else steps}"
        if place not in seen and (not only or point in only):
            record.write_text("\n".join([*seen, place]))
            die()

    watch_commits(watcher)
    return ba.run(orders(chunk_size=4), url, **lineage).as_json()


SERVED = [pytest.param(each, marks=pytest.mark.services) for each in ("postgres", "mariadb")]


@pytest.mark.parametrize("db", ["sqlite", *SERVED], indirect=True)
def test_a_kill_at_every_commit_point_of_a_delta(db, fork, tmp_path):
    tables, record = Orders(db, 12), tmp_path / "kills"
    assert tables.wrong_in_the_end(ba.run(orders(), db.url, **tables.prepare(FIRST)).as_json()) == {}
    lineage = tables.prepare(DELTA)
    assert all(tables.counts[each] for each in ("updated", "unchanged", "rejected", "gone"))
    only = () if db.kind == "sqlite" else {*CHUNK, "before gone", "after gone"}
    record.touch()
    while (summary := fork(die_at_a_new_point, record, only, db.url, lineage).result()) == DIED:
        assert tables.wrong_now() == {}, record.read_text()
    assert tables.wrong_in_the_end(summary) == {}
    points = [each.partition(":")[0] for each in record.read_text().splitlines()]
    assert points.count("before gone") == points.count("after gone") == 3
    assert points.count("before chunk") == points.count("after chunk") >= 3
