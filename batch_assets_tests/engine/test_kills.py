"""SIGKILL at every commit point, and the same call again."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import batch_assets as ba
from batch_assets_tests.engine.witnessed import (
    CHUNK,
    COUNT,
    JUDGE_SQL,
    KEPT,
    REJECTED,
    Diary,
    assert_undisturbed,
    die,
    judge_frame,
    watch_commits,
    witnessed,
)
from batch_assets_tests.support.db import Db
from batch_assets_tests.support.tables import archived, numbers, pipeline, written


def test_a_kill_at_every_commit_point(db, through_kills, tmp_path):
    numbers(db, COUNT, stamped=True)
    diary = Diary(tmp_path)
    summary, points = through_kills(witnessed(reducer=diary), db.url)
    assert_undisturbed(db, summary)
    places = [
        "start",
        "plan",
        "iteration begin",
        "claim",
        "batch end",
        "analysis",
        "archive",
        "iteration end",
        "reducer",
    ]
    assert points >= {f"{side} {place}" for side in ("before", "after") for place in places}
    # Every `begin` is closed before the next one, though a kill may repeat the closing calls.
    frames = r"((begin )?(before )?(rollback after FAILED )+)+begin before (after COMPLETED )+"
    assert re.fullmatch(frames, " ".join([*diary.calls, ""]))


@pytest.mark.parametrize("keyed", [True, False])
def test_kills_around_stamps_in_another_database(sqlite, postgres, through_kills, keyed):
    numbers(postgres, COUNT, stamped=True, keyed=keyed)
    numbers(sqlite, 0)
    stamping = {f"{side} {place}" for side in ("before", "after") for place in ("stamp counts", "stamps", "plan")}
    summary, points = through_kills(witnessed(source=ba.Table("src", url=postgres.url)), sqlite.url, stamping | CHUNK)
    assert points >= stamping
    assert (summary.status, written(sqlite), summary.analysis["rejected"]) == ("COMPLETED", KEPT, REJECTED)


@pytest.mark.parametrize("way", ["frame", "sql"])
def test_kills_on_the_bulk_paths(db, through_kills, way):
    numbers(db, COUNT)
    process = ba.Frame(judge_frame) if way == "frame" else ba.Sql(JUDGE_SQL)
    assert_undisturbed(db, through_kills(witnessed(process=process), db.url, CHUNK)[0])


def test_kills_while_copying_with_refused_rows(postgres, through_kills):
    numbers(postgres, COUNT)
    postgres.execute("alter table dst add check (id % 5 <> 0)")
    summary, _ = through_kills(witnessed(process=None), postgres.url, CHUNK)
    assert_undisturbed(postgres, summary, kept=[id for id in range(1, COUNT + 1) if id % 5])


def odd_only(row):
    if row["id"] % 2 == 0:
        raise ba.Reject("even")
    return row


def up_to_twenty(row):
    if row["id"] > 20:
        raise ba.Reject("too high")
    return row


def test_kills_in_a_replay(db, through_kills):
    numbers(db, COUNT)
    ba.run(witnessed(process=odd_only), db.url)
    only = () if db.kind == "sqlite" else CHUNK
    summary, _ = through_kills(witnessed(process=up_to_twenty), db.url, only, replay=True, single_run=True)
    assert written(db) == summary.analysis["written"] == [*range(1, 22), 23]
    assert (summary.status, summary.rows.written, summary.rows.rejected) == ("COMPLETED", 22, 2)
    still_open = [(key, text) for key, text, by in archived(db, "SOURCE_KEY, MESSAGE, REPLAYED_IN") if by is None]
    assert still_open == [("22", "too high"), ("24", "too high")]


def by_fate(row):
    if row["fate"] == "warn":
        ba.warn("odd")
    if row["fate"] == "reject":
        raise ba.Reject("bad", "worse")
    return None if row["fate"] == "filter" else row


def die_at_moment(moment, declared, url):
    left = iter(range(moment, -1, -1))
    watch_commits(lambda point: next(left) or die())
    return ba.run(declared, url)


FATES = st.sampled_from(["write", "write", "warn", "filter", "reject", "refuse", "outside"])
KEYS = {
    "a": st.tuples(st.integers(-(2**63), 2**63 - 1), st.just("")),
    "b": st.tuples(st.just(0), st.text("aAb ß'%", max_size=4)),
    ("b", "a"): st.tuples(st.integers(-2, 2), st.text("aA", max_size=2)),
}
TABLES = st.one_of(st.tuples(st.just(key), st.dictionaries(keys, FATES, max_size=20)) for key, keys in KEYS.items())


@settings(max_examples=15)
@given(
    table=TABLES,
    stamped=st.booleans(),
    batch_size=st.integers(1, 12),
    starts=st.lists(st.tuples(st.integers(6, 45), st.integers(1, 7), st.integers(1, 3)), min_size=1, max_size=3),
)
def test_any_load_ends_as_an_undisturbed_one(fork, tmp_path_factory, table, stamped, batch_size, starts):
    key, fates = table

    def prepared():
        db = Db(f"sqlite:///{tmp_path_factory.mktemp('load')}/test.db")
        db.execute(
            f"create table src (a integer, b text, fate text{', batchid integer' * stamped})",
            "create table dst (a integer, b text, fate text check (fate <> 'refuse'))",
        )
        db.insert("src (a, b, fate)", [(*each, fate) for each, fate in fates.items()])
        return db

    def declared(chunk_size, parallel):
        control = ba.Control(parallel=parallel, max_batch_size=batch_size, where="fate <> 'outside'")
        source = ba.Table("src", key=key)
        return pipeline(source=source, process=by_fate, control=control, chunk_size=chunk_size, max_rejects=99)

    def final_state(db):
        summary = ba.run(declared(100, 2), db.url)
        messages = archived(db, "BATCHID, ROW_NO, MSG_NO, SOURCE_KEY, MSG_TYPE, MESSAGE, ROW_DATA")
        batches = db.rows("select planned, found from ba_batches order by id")
        return sorted(db.rows("select * from dst")), batches, messages, summary.rows, summary.status

    calm, shaken = prepared(), prepared()
    for moment, chunk_size, parallel in starts:
        fork(die_at_moment, moment, declared(chunk_size, parallel), shaken.url).result()
    state = final_state(shaken)
    assert state == final_state(calm)
    target, batches, *_ = state
    assert target == sorted((*each, fate) for each, fate in fates.items() if fate in ("write", "warn"))
    assert all(0 < planned == found <= batch_size for planned, found in batches)
    assert sum(found for _, found in batches) == sum(fate != "outside" for fate in fates.values())
