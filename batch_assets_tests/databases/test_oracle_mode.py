import pytest

import batch_assets as ba
from batch_assets_tests.support.paths import UNCHANGED, on_each_path, replay
from batch_assets_tests.support.tables import pipeline, written


@pytest.fixture
def oracle(mariadb):
    mariadb.execute("set global sql_mode = 'ORACLE'")
    yield mariadb
    mariadb.execute("set global sql_mode = default")


def test_a_load_with_stamps_is_verified_and_replayed(oracle):
    oracle.execute(
        "create table src (id int primary key, name varchar2(9), batchid int, "
        "changed timestamp default '2020-01-01' on update current_timestamp)",
        "create table dst (id int primary key, name varchar2(9), constraint no check (id <> 2))",
        "insert into src (id, name) values (1, ''), (2, 'b'), (3, null)",
    )
    for path, counts in on_each_path(oracle, paths=["copy", "sql"]):
        assert (counts, oracle.rows("select * from dst order by id")) == ((2, 0, 1), [(1, ""), (3, None)])
        assert ba.verify(pipeline(path, process=UNCHANGED[path]), oracle.url).verified
    assert oracle.rows("select distinct year(changed), batchid is null from src") == [(2020, 0)]
    oracle.execute("alter table dst drop constraint no")
    replay(oracle, pipeline("sql", process=UNCHANGED["sql"]))
    assert written(oracle) == [1, 2, 3]
