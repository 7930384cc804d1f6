"""A table that changes under a load is noticed before anything that relied on its old columns commits."""

from decimal import Decimal

import pytest

import batch_assets as ba
from batch_assets_tests.support.paths import UNCHANGED, reasons
from batch_assets_tests.support.tables import pipeline


class AfterFirstChunk(ba.Analyzer):
    def __init__(self, db, statement):
        self.db, self.statements = db, [statement]

    def on_data(self, batch, data):
        while self.statements:
            self.db.execute(self.statements.pop())


def load(db, path, before, statement, values, **options):
    db.execute(*(f"create table {name} (id integer primary key, v {before})" for name in ("src", "dst")))
    db.insert("src", enumerate(values, 1))
    analysis = {"collector": lambda chunk: 1, "analyzer": AfterFirstChunk(db, statement)}
    declared = pipeline(process=UNCHANGED[path], chunk_size=2, control=ba.Control(parallel=1), **analysis)
    return ba.run(declared, db.url, **options)


def retype(db, table, type):
    return f"alter table {table} {'modify v' if db.kind == 'mariadb' else 'alter v type'} {type}"


@pytest.mark.parametrize("path", UNCHANGED)
@pytest.mark.parametrize(
    ("table", "before", "after"),
    [("dst", "bigint", "double precision"), ("src", "bigint", "double precision"), ("dst", "integer", "bigint")],
)
def test_another_type_keeps_every_value(postgres, path, table, before, after):
    values = [20000, 20001, 20002, 20003, 20004]
    assert load(postgres, path, before, retype(postgres, table, after), values).rows.written == 5
    assert postgres.column("select v from dst order by id") == values


@pytest.mark.parametrize("path", UNCHANGED)
def test_a_smaller_scale_rejects_what_it_would_round(served, path):
    values = list(map(Decimal, ["1.25", "2.5", "3.1234", "4.75"]))
    load(served, path, "numeric(12,4)", retype(served, "dst", "numeric(12,2)"), values)
    assert served.column("select v from dst order by id") == [values[0], values[1], values[3]]
    assert "would be rounded" in reasons(served)["3"]


@pytest.mark.parametrize("table", ["src", "dst"])
def test_a_column_that_is_renamed_stops_the_load(served, table):
    summary = load(
        served, "copy", "integer", f"alter table {table} rename column v to w", [1, 2, 3], raise_on_error=False
    )
    assert (summary.status, served.column("select id from dst order by id")) == ("FAILED", [1, 2])
    assert "was filling v" in summary.error


def test_a_column_that_the_source_gains_is_left_out(served):
    assert load(served, "rows", "integer", "alter table src add extra integer", [1, 2, 3]).rows.written == 3


@pytest.mark.parametrize(
    ("kind", "before", "after", "goes_on"),
    [
        ("mariadb", "integer", "varchar(9)", False),
        ("mariadb", "varchar(9) collate utf8mb4_bin", "varchar(9) collate utf8mb4_general_ci", False),
        ("mariadb", "integer", "decimal(9)", True),
        ("postgres", "integer", "text", False),
        ("postgres", 'text collate "C"', 'text collate "und-x-icu"', False),
        ("postgres", "varchar(9)", "text", True),
    ],
)
def test_the_key_must_keep_its_order(request, kind, before, after, goes_on):
    db = request.getfixturevalue(kind)
    db.execute(f"create table src (v {before} primary key)", "create table dst (v text)")
    db.insert("src", [(str(each),) for each in range(1, 13)])
    analysis = {"collector": lambda chunk: 1, "analyzer": AfterFirstChunk(db, retype(db, "src", after))}
    declared = pipeline(chunk_size=2, control=ba.Control(parallel=1), **analysis)
    if not goes_on:
        assert "is now sorted as text" in ba.run(declared, db.url, raise_on_error=False).error
        with pytest.raises(ba.ConfigurationError, match="lost or doubled"):
            ba.run(declared, db.url, moved=True)
        db.execute(retype(db, "src", before + " using v::integer" * ((kind, before) == ("postgres", "integer"))))
    ba.run(declared, db.url)
    assert sorted(map(int, db.column("select v from dst"))) == list(range(1, 13))


def test_a_column_that_both_tables_gain_is_named(postgres, caplog):
    load(postgres, "rows", "integer", "alter table src add w int default 1; alter table dst add w int", [1, 2, 3])
    assert postgres.column("select w from dst order by id") == [None, None, 1]
    assert "has gained w since planning" in caplog.text
