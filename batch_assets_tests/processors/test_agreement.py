"""One rule as a row function, a Frame and Sql gives one result."""

from decimal import Decimal
from itertools import count

import polars as pl
from hypothesis import example, given, settings
from hypothesis import strategies as st

import batch_assets as ba
from batch_assets.engine.accounts import load_sums
from batch_assets.engine.session import LedgerSession
from batch_assets_tests.support.paths import UNCHANGED, counts, load, replay
from batch_assets_tests.support.tables import archived, pipeline, written


def by_row(row):
    if row["n"] is None:
        return None
    if row["n"] < 0:
        raise ba.Reject(f"below zero: {row['n']}")
    return {**row, "n": row["n"] * 2}


def by_frame(frame):
    n = pl.col("n")
    return frame.filter(n.is_not_null()).with_columns(
        n * 2, _reject=pl.when(n < 0).then(pl.format("below zero: {}", n))
    )


def rules(db, traced_by="_row"):
    text = "concat('below zero: ', n)" if db.kind == "mariadb" else "'below zero: ' || n"
    query = f"""select {traced_by}, name, amount, day, n * 2 as n, case when n < 0 then {text} end as _reject
        from {{chunk}} where n is not null order by id desc"""
    drop = [] if "_row" in traced_by else ["_row"]
    return {
        "rows": by_row,
        "frame": ba.Frame(lambda frame: by_frame(frame).drop(drop).reverse()),
        "sql": ba.Sql(query.replace("select _row", "select _row, id")),
    }


def create(db):
    columns = "n integer, name varchar(20), amount decimal(19,2), day date"
    db.execute(
        f"create table src (id bigint primary key, {columns})",
        f"create table dst (id bigint, {columns}, constraint small check (n < 14), constraint once unique (n))",
    )


VALUES = st.tuples(
    st.none() | st.integers(-3, 9),
    st.none() | st.text("aé😀 '\"\\%,\t\n\x1e\x1f", max_size=6),
    st.none() | st.decimals(-(10**9), 10**9, places=2).map(str),
    st.none() | st.dates().map(str),
)


def test_target_counts_and_archive_agree(db):
    create(db)
    numbers = count()

    @settings(max_examples=4)
    @example({id: (n, "a", "1.10", None) for id, n in enumerate([1, None, -1, 1, 8, 2])}, 6, "id")
    @given(
        st.dictionaries(st.integers(-(2**63), 2**63 - 1), VALUES, min_size=5, max_size=20),
        st.integers(4, 20),
        st.sampled_from(["_row", "id"]),
    )
    def check(rows, chunk_size, traced_by):
        db.execute("delete from src")
        db.insert("src", [(id, *values) for id, values in rows.items()])
        results = []
        for process in rules(db, traced_by).values():
            db.execute("delete from dst")
            name = f"P{next(numbers)}"
            declared = pipeline(name, process=process, chunk_size=chunk_size, control=ba.Control(max_batch_size=12))
            summary = ba.run(declared, db.url, raise_on_error=False)
            assert summary.rows.pending == 0, summary.error
            archive = archived(db, "SOURCE_KEY, MESSAGE, ROW_DATA", name)
            results.append((summary.rows, db.rows("select * from dst order by id"), archive))
        assert results[0] == results[1] == results[2]
        assert {n for _, n, *_ in results[0][1]} == {n * 2 for n, *_ in rows.values() if n in range(7)}

    check()


def test_totals_and_a_replay_on_each_path(db):
    create(db)
    big = Decimal("1234567890123.45" if db.kind == "sqlite" else "12345678901234567.89")
    rows = [(1, 1, big), (2, None, "0.10"), (3, -1, "0.20"), (4, 20, "0.40"), (5, 30, "0.80"), (6, 2, None)]
    for path, process in (rules(db, "id") | {"copy": None}).items():
        db.execute("delete from src", "delete from dst")
        db.insert("src (id, n, amount)", [(id, n, amount and str(amount)) for id, n, amount in rows])
        declared = pipeline(path, process=process, totals="amount", control=ba.Control(max_batch_size=6))

        def sums(declared=declared):
            with LedgerSession(db.url) as access:
                found = load_sums(access, access.ledger.loads.latest(declared.name, "default"))["amount"]
            return [found[term] for term in ("found", "written", "filtered", "rejected", "target")]

        total, filtered = big + Decimal("1.5"), Decimal("0.1" if process else 0)
        rejected = Decimal("1.4" if process else "1.2")
        assert counts(ba.run(declared, db.url)) == ((2, 1, 3) if process else (4, 0, 2))
        assert sums() == [total, total - filtered - rejected, filtered, rejected, total - filtered - rejected]

        db.execute("update src set n = 3 where id = 3")
        summary = replay(db, declared, {"4": {"n": "4" if path != "rows" else 4, "day": "2024-02-29"}})
        assert counts(summary) == ((4, 1, 1) if process else (5, 0, 1))
        assert written(db) == ([1, 3, 4, 6] if process else [1, 2, 3, 4, 6])
        assert db.rows("select n, count(day) from dst where id = 4 group by n") == [(8 if process else 4, 1)]
        assert sums()[3] == Decimal("0.8")


def test_a_collector_sees_the_same_on_each_path(postgres):
    create(postgres)
    postgres.execute("insert into src (id, n, amount) values (1, 1, 1.5), (2, 20, 2), (3, 3, null)")
    for path, process in UNCHANGED.items():
        postgres.execute("delete from dst")
        seen = []

        def collect(chunk, seen=seen):
            seen.append(([row["amount"] for row in chunk.written], [each.key for each in chunk.rejects]))

        load(postgres, path, process=process, collector=collect, control=ba.Control(max_batch_size=3))
        assert seen == [([Decimal("1.5"), None], ["2"])]
