from dataclasses import replace

import pytest

import batch_assets as ba
from batch_assets_tests.reports.helpers import command, load, replay, report, type_in
from batch_assets_tests.support.tables import numbers, pipeline


def check(row):
    if row["name"] == "crash":
        raise RuntimeError("broken")
    if not row["name"].startswith("name"):
        raise ba.Reject(*row["name"].split("+"), field="name")
    return row


def name(db, **ids):
    for text, those in ids.items():
        db.execute(f"update src set name = '{text}' where id in ({', '.join(map(str, those))})")


def compared(db, p, *keys):
    return command(db, "compare", "p", *(keys or ("m1", "m2")), pipelines=[p])


@pytest.mark.services
@pytest.mark.parametrize("keep_keys", [False, True])
def test_each_reject_is_new_fixed_persisting_or_gone(db, tmp_path, keep_keys):
    numbers(db, 12)
    p = pipeline(process=check, keep_keys=keep_keys)
    name(db, long=[1, 2, 3, 4, 5, 6], odd=[7, 8])
    load(p, db, load="m1")
    replay(p, db, type_in(report(p, db, tmp_path / "r.xlsx", "m1"), {"8": {"name": "name"}}), "m1")
    name(db, name=[1], odd=[2, 9])
    db.execute(
        "delete from dst", "delete from src where id = 3", "update CT_DEF_BATCH_CONTROL set WHERE_CLAUSE = 'id <> 4'"
    )
    load(p, db, load="m2")
    replay(p, db, type_in(report(p, db, tmp_path / "r.xlsx", "m2"), {"5": {"name": "name"}}), "m2")

    result = compared(db, p)
    data = result.data
    assert result.exit_code == 0
    assert {change: keys for change, keys in data["examples"].items() if keys} == {
        "new": ["8", "9"],
        "fixed": ["1", "5"],
        "persisting": ["2", "6", "7"],
        "gone": ["3", "4"],
    }
    counts = ["new", "fixed", "persisting", "gone", "returned", "replayed", "other_reason", "notes"]
    assert [data[each] for each in counts] == [2, 2, 3, 2, 1, 1, 1, []]
    assert [tuple(each.values()) for each in data["reasons"]] == [
        ("odd", "name", 1, 4, 2, 0, 2),
        ("long", "name", 6, 1, 0, 2, 1),
    ]
    assert "7 in m1, and 5 in m2" in result.stderr


@pytest.mark.parametrize("keep_keys", [False, True])
def test_a_row_that_was_not_reached_is_not_fixed(sqlite, keep_keys):
    numbers(sqlite, 6)
    p = pipeline(process=check, chunk_size=2, keep_keys=keep_keys, plan=[{}])
    name(sqlite, long=[1, 5])
    load(p, sqlite, load="m1")
    name(sqlite, name=[1, 5], crash=[3])
    sqlite.execute("delete from dst")
    load(p, sqlite, load="m2")
    data = compared(sqlite, p).data
    assert (data["examples"]["fixed"], data["examples"]["pending"]) == (["1"], ["5"])
    assert "m2 of p is FAILED" in data["notes"][0]


def test_without_the_source_it_is_unknown_what_was_fixed(sqlite):
    numbers(sqlite, 3)
    p = pipeline(process=check)
    name(sqlite, long=[1, 2])
    load(p, sqlite, load="m1")
    name(sqlite, name=[1])
    load(p, sqlite, load="m2")
    sqlite.execute("drop table src")
    data = compared(sqlite, p).data
    assert (data["fixed"], data["unknown"], data["persisting"]) == (0, 1, 1)
    assert "keep_keys=True" in data["notes"][0]


def test_loads_that_cannot_be_compared_are_refused(sqlite, tmp_path):
    numbers(sqlite, 3)
    (tmp_path / "a.csv").write_text("id,name\n1,a\n")
    load(p := pipeline(), sqlite, load="m1")
    load(replace(p, source=ba.Table("src", key="name")), sqlite, load="named")
    load(replace(p, source=ba.Files(str(tmp_path / "a.csv"))), sqlite, load="file")
    for other, words in [("m9", "has no load m9"), ("named", "m1 by id and named by name"), ("file", "positions")]:
        result = compared(sqlite, p, "m1", other)
        assert (result.exit_code, words in result.data["error"]) == (2, True)
