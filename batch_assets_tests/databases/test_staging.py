import pytest
import sqlalchemy as sa

from batch_assets.databases import Databases
from batch_assets_tests.support.tables import numbers, written


def test_staging_leaves_a_transaction_open(db):
    numbers(db, 3)

    def chunk(database):
        with database.transaction("chunk"):
            database.run("insert into dst values (1, 'undone')")
            for query, column in [("*", "id"), ("*", "id"), ("name as other", "other")]:
                database.staging.create("ba_chunk", sa.text(f"select {query} from src"))
                database.staging.index("ba_chunk", column)
                assert database.run(f"select count({column}) from ba_chunk").fetchall()[0][0] == 3
            raise KeyError

    with Databases(db.url) as databases, pytest.raises(KeyError):
        chunk(databases.main)
    assert written(db) == []


def test_a_staged_table_has_its_index_in_a_transaction(mariadb):
    mariadb.execute(
        "create table src (`a%` text, b varbinary(4000), c integer)", "insert into src values ('a', 'b', 1)"
    )
    with Databases(mariadb.url) as databases, (database := databases.main).transaction("chunk"):
        for _ in range(2):
            database.staging.create("ba_chunk", sa.text("select * from src"))
            database.staging.index("ba_chunk", "a%", "b", "c")
            assert [each[4] for each in database.run("show index from ba_chunk").fetchall()] == ["a%", "b", "c"]
            assert list(database.run("select * from ba_chunk").fetchall()) == [("a", b"b", 1)]
