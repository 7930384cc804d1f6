"""Plans that a user declares for a table."""

from collections import defaultdict
from datetime import date

import pytest

import batch_assets as ba
from batch_assets_tests.support.paths import load, on_each_path, refused
from batch_assets_tests.support.tables import written

SHAPES = {
    "ranges": "id integer primary key",
    "stamped": "batchid integer, id integer primary key",
    "keyless": "batchid integer, id integer",
}
ROWS = [
    (1, "NL", 1),
    (2, None, 2),
    (3, "BE", 5),
    (4, "NL", None),
    (5, "NL", 9),
    (6, "BE", 5),
    (7, "NL", 4),
    (8, "X", 1),
]


def create(db, shape="ranges"):
    db.execute(f"create table src ({SHAPES[shape]}, land varchar(2), day date)", "create table dst (id integer)")
    db.insert("src (id, land, day)", [(id, land, day and f"2024-01-0{day}") for id, land, day in ROWS])


def batches(db, name, plan, size=None):
    """Each batch that had rows, as its properties and its ids."""
    found = defaultdict(list)
    properties = {}

    def process(row):
        batch = ba.current_batch()
        found[batch.id].append(row["id"])
        properties[batch.id] = batch.properties
        return row

    control = ba.Control(where="id < 8", max_batch_size=size)
    assert load(db, name, plan=plan, process=process, control=control, chunk_size=2) == (7, 0, 0)
    return [sorted(found[id]) for id in sorted(found)], [properties[id] for id in sorted(found)]


@pytest.mark.parametrize("shape", SHAPES)
def test_ranges_groups_and_lists(db, shape):
    create(db, shape)
    ids, properties = batches(db, "ranges", ba.Ranges("DAY", at=[date(2024, 1, 2), date(2024, 1, 5)]))
    assert ids == [[1], [2, 7], [3, 5, 6], [4]]
    assert properties[1] == {"column": "day", "from": date(2024, 1, 2), "below": date(2024, 1, 5)}

    ids, properties = batches(db, "groups", ba.Groups("land"))
    assert (ids, [each["value"] for each in properties]) == ([[3, 6], [1, 4, 5, 7], [2]], ["BE", "NL", None])

    ids, properties = batches(db, "cut", ba.Groups("land"), size=3)
    assert (list(map(len, ids)), [each["value"] for each in properties]) == ([2, 3, 1, 1], ["BE", "NL", "NL", None])

    listed = [
        ba.Batch({"team": "a"}, where="land like 'N%' or land is null"),
        ba.Batch(where="land = 'none'"),
        {"where": "WHERE land = 'BE';"},
    ]
    ids, properties = batches(db, "listed", lambda: listed)
    assert (ids, properties[0]) == ([[1, 2, 4, 5, 7], [3, 6]], {"team": "a"})


def test_a_plan_holds_on_each_path(postgres):
    create(postgres)
    for _ in on_each_path(postgres, plan=[{"where": "land like 'N%'"}, {"where": "coalesce(land, '') !~ '^N'"}]):
        assert written(postgres) == list(range(1, 9))


def test_a_plan_must_hold_each_row_once(db):
    create(db, "stamped")
    refused(db, "leave out 1 row", plan=[{"where": "land = 'NL'"}, {"where": "land <> 'NL'"}])
    refused(db, "overlap in 2 rows", plan=[{"where": "id <= 5"}, {"where": "id >= 4"}])
    refused(db, "leave out 1 row and overlap in 1", plan=[{"where": "id <= 4"}, {"where": "id between 4 and 7"}])
    refused(db, "Batch 2 of the plan does not say", plan=[{"where": "id < 4"}, {"team": "b"}])
    refused(db, "leave out 8 rows", plan=[])
    refused(db, "not ascending", plan=ba.Ranges("id", at=[6, 3]))
    refused(db, "no column country", plan=ba.Groups("country"))
    assert (written(db), db.value("select count(batchid) from src")) == ([], 0)


def test_stamps_cannot_select_the_rows_to_stamp(sqlite):
    create(sqlite, "stamped")
    refused(sqlite, "stamp=False", plan=ba.Groups("batchid"))
    refused(sqlite, "stamp=False", "scope", control=ba.Control(where="BATCHID is null"))
    assert load(sqlite, "free", source=ba.Table("src", stamp=False), plan=ba.Groups("batchid")) == (8, 0, 0)
