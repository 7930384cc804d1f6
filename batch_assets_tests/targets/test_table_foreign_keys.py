import pytest

import batch_assets as ba
from batch_assets_tests.support.paths import on_each_path
from batch_assets_tests.support.tables import archived, written


@pytest.mark.parametrize(
    ("kind", "mode", "when"),
    [
        ("sqlite", "insert", ""),
        ("sqlite", "upsert", "deferrable initially deferred"),
        ("mariadb", "insert", ""),
        ("postgres", "insert", ""),
    ],
)
def test_a_missing_parent_names_its_column(request, kind, mode, when):
    db = request.getfixturevalue(kind)
    columns = "id integer primary key, boss integer, shop integer, a integer, b integer"
    db.execute(
        "create table shops (id integer primary key)",
        "create table pairs (x integer, y integer, primary key (x, y))",
        f"create table src ({columns})",
        f"""create table dst ({columns}, foreign key (boss) references dst (id) on delete cascade {when},
            foreign key (shop) references shops {"(id)" * (kind != "sqlite")} {when},
            foreign key (a, b) references pairs (x, y) {when})""",
        "insert into shops values (1)",
        "insert into pairs values (1, 2)",
        "insert into src values (1, 2, 1, 1, 2), (2, null, null, 9, null), (3, 3, 9, 1, 2), (4, 3, 1, 1, 2), "
        "(5, 1, 1, 2, 1)",
    )
    for path, _ in on_each_path(db, target=ba.Table("dst", mode=mode), control=ba.Control(max_batch_size=9)):
        assert written(db) == [1, 2]
        assert dict(archived(db, "SOURCE_KEY, FIELD", path.upper())) == {"3": "shop", "4": "boss", "5": "a"}
