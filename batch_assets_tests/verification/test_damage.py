"""Whatever is done to a target, `verify` reports exactly that, and nothing on a clean load."""

import itertools
from collections import Counter
from decimal import Decimal

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import batch_assets as ba
from batch_assets.targets.table.comparison import digests
from batch_assets.values import fitting
from batch_assets_tests.support.paths import UNCHANGED
from batch_assets_tests.support.tables import failing_once_at, numbers, pipeline
from batch_assets_tests.verification.checks import findings, report

DAMAGES = ["value", "deleted", "doubled", "swapped", "space", "null", "added"]
NUMBERS = itertools.count()


def damage(db, table, kind, id, keyed):
    """Gives the findings that it must cause. Only the rows `id` and `id + 1` are touched."""
    name = f"name {id}"
    change = {
        "value": [f"update {table} set amount = amount + 0.01 where name = '{name}'"],
        "deleted": [f"delete from {table} where name = '{name}'"],
        "doubled": [f"insert into {table} select * from {table} where name = '{name}'"],
        "swapped": [
            f"update {table} set amount = {2 * id + 1}.5 - amount + 0.5 where name in ('{name}', 'name {id + 1}')"
        ],
        "space": [f"update {table} set name = '{name} ' where name = '{name}'"],
        "null": [f"update {table} set note = null where name = '{name}'"],
        "added": [f"insert into {table} (id, name) values ({id + 1000}, 'stray')"],
    }
    db.execute(*change[kind])
    column = {"value": "amount", "swapped": "amount", "space": "name", "null": "note"}.get(kind)
    if column is None:
        key = str(id) if kind != "added" else str(id + 1000) if keyed else None
        return [({"deleted": "missing", "added": "extra"}.get(kind, kind), key, None)]
    ids = [id, id + 1] if kind == "swapped" else [id]
    if keyed:
        return [("changed", str(each), column) for each in ids]
    return [finding for each in ids for finding in [("missing", str(each), None), ("extra", None, None)]]


@settings(max_examples=10, phases=[Phase.generate])
@given(
    path=st.sampled_from(list(UNCHANGED)),
    key=st.sampled_from(["primary", "source's", "none"]),
    sizes=st.tuples(st.integers(3, 20), st.integers(1, 9)),
    damages=st.dictionaries(st.sampled_from([1, 3, 7, 11, 17]), st.sampled_from(DAMAGES), max_size=4),
)
def test_any_damage_to_any_load(db, path, key, sizes, damages):
    source, target = f"s{next(NUMBERS)}", f"t{next(NUMBERS)}"
    columns = "name varchar(20), note varchar(9), amount decimal(9,2)"
    db.execute(
        f"create table {source} ({'id' if key != 'none' else 'nr'} integer primary key, {columns})",
        f"create table {target} (id integer {'primary key' * (key == 'primary')}, {columns}, check (amount <> 5.5))",
    )
    db.insert(source, [(id, f"name {id}", "", f"{id}.5") for id in range(1, 21)])
    declared = pipeline(
        source,
        source=ba.Table(source),
        target=ba.Table(target),
        process=UNCHANGED[path],
        control=ba.Control(max_batch_size=sizes[0]),
        chunk_size=sizes[1],
    )
    assert ba.run(declared, db.url).rows.written == 19
    assert findings(declared, db) == []
    possible = {id: kind for id, kind in damages.items() if (kind, key) != ("doubled", "primary")}
    expected = [each for id, kind in possible.items() for each in damage(db, target, kind, id, key != "none")]
    result = ba.verify(declared, db.url)
    found = Counter((each.kind, each.key, each.column) for each in result.examples)
    assert found.keys() == set(expected)
    assert +Counter(result.differences) == Counter(kind for kind, _, _ in expected)
    assert result.verified is (not expected)


@pytest.mark.parametrize("path", UNCHANGED)
def test_a_finding_has_both_values(postgres, path):
    postgres.execute(*(f"create table {name} (id int primary key, v numeric, t text)" for name in ("src", "dst")))
    postgres.insert("src", [(id, "1.50", "a") for id in range(1, 6)])
    declared = pipeline(process=UNCHANGED[path])
    ba.run(declared, postgres.url)
    postgres.execute("update dst set v = 1.5", "update dst set v = 1.51, t = null where id = 4")
    result = ba.verify(declared, postgres.url).as_json()
    assert (result["verified"], result["differences"]) == (
        False,
        {"missing": 0, "doubled": 0, "changed": 1, "extra": 0},
    )
    assert result["examples"] == [
        {"kind": "changed", "key": "4", "column": "v", "expected": "1.5", "found": "1.51"},
        {"kind": "changed", "key": "4", "column": "t", "expected": "a", "found": None},
    ]


@pytest.mark.parametrize("key", ["primary key", ""])
def test_a_rounding_fault_in_the_writers_conversion_is_caught(postgres, tmp_path, monkeypatch, key):
    (tmp_path / "a.csv").write_text("id,amount\n1,1.005\n2,2.50\n")
    postgres.execute(f"create table dst (id integer {key}, amount numeric(5,2))")
    monkeypatch.setitem(fitting.CONVERTERS, fitting.Kind.DECIMAL, lambda value, *_: round(Decimal(value), 2))
    declared = pipeline(source=ba.Files(tmp_path / "a.csv"))
    assert ba.run(declared, postgres.url).rows.written == 2
    expected = [("changed", "a.csv:2", "amount")] if key else [("extra", None, None), ("missing", "a.csv:2", None)]
    assert findings(declared, postgres) == expected


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        (
            ["delete from dst where id in (1, 4)", "insert into dst select * from dst"],
            [("doubled", "2", None), ("doubled", "3", None), ("missing", "1", None), ("missing", "4", None)],
        ),
        (["update dst set id = 5 - id"], [("changed", str(id), "name") for id in range(1, 5)]),
    ],
)
def test_damage_that_keeps_the_count_and_the_sum(db, changes, expected):
    numbers(db, 4)
    declared = pipeline(totals="id")
    ba.run(declared, db.url)
    db.execute(*changes)
    assert report(declared, db).data["verdict"] == "BALANCED"
    assert findings(declared, db) == expected
    assert report(declared, db).data["verdict"] == "FAILED"


def test_findings_are_capped_and_counts_are_not(sqlite):
    numbers(sqlite, 3000)
    sqlite.execute("create unique index one on dst (id)")
    ba.run(pipeline(chunk_size=700), sqlite.url)
    sqlite.execute("delete from dst where id > 100")
    assert ba.verify(pipeline(chunk_size=700), sqlite.url).differences["missing"] == 2900
    assert sqlite.value("select count(*) from ba_findings") == 2500
    assert (
        sqlite.value("select count(*) from ba_kept_rows") + sqlite.value("select count(*) from ba_verified_batches")
        == 0
    )


@pytest.mark.parametrize("path", UNCHANGED)
def test_a_target_with_no_index_is_sorted_only_if_its_digest_differs(db, path, monkeypatch):
    monkeypatch.setattr(digests, "BULK_ROWS", 100)
    numbers(db, 600)
    db.execute("drop table dst", "create table dst (id integer, name varchar(20), check (id <> 7))")
    declared = pipeline(process=UNCHANGED[path], chunk_size=250)
    ba.run(declared, db.url)
    assert findings(declared, db) == []
    assert not db.value("select scans from ba_verifications")
    db.execute("update dst set id = 601 - id where id in (1, 600)")
    assert findings(declared, db) == [("changed", "1", "name"), ("changed", "600", "name")]
    assert db.value("select scans from ba_verifications")


def test_an_index_that_is_made_meanwhile_hides_nothing(postgres):
    numbers(postgres, 4)
    postgres.execute("insert into dst values (9, 'there before')")
    ba.run(pipeline(process=dict), postgres.url)
    postgres.execute("update dst set name = 'other' where id = 2")
    interrupted = failing_once_at(3, error=KeyboardInterrupt)
    with pytest.raises(KeyboardInterrupt):
        ba.verify(pipeline(process=interrupted, chunk_size=2), postgres.url)
    postgres.execute("create unique index one on dst (id)")
    assert findings(pipeline(process=dict), postgres) == [("changed", "2", "name")]
