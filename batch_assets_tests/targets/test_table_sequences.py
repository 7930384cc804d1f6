"""The counters that number a target's rows."""

import pytest

from batch_assets_tests.support.paths import load, on_each_path
from batch_assets_tests.support.tables import numbers
from batch_assets_tests.targets.test_table_refusals import assert_fails_and_rejects_nothing

NUMBERED = "alter table dst alter id set default nextval('s')"


@pytest.mark.parametrize(
    ("kind", "sequence", "column", "words"),
    [
        ("postgres", "maxvalue 3", "int default nextval('s')", "reached maximum"),
        ("postgres", "", "int generated always as identity (maxvalue 3)", "reached maximum"),
        ("postgres", "start 32766", "smallint default nextval('s')", "TYPE bigint"),
        ("postgres", "start 98", "numeric(2) default nextval('s')", "TYPE bigint"),
        ("mariadb", "maxvalue 3", "int default nextval(s)", "has run out"),
        ("mariadb", "start 126", "tinyint default nextval(s)", "wider type"),
        ("mariadb", "", "tinyint auto_increment unique, auto_increment = 126", "wider type"),
    ],
)
def test_an_exhausted_counter_fails_the_batch(request, kind, sequence, column, words):
    db = request.getfixturevalue(kind)
    numbers(db, 6)
    db.execute(f"create sequence s {sequence}", f"alter table dst add n {column}", "alter table dst add check (id > 1)")
    assert_fails_and_rejects_nothing(db, db.url, words)


def test_a_value_out_of_range_is_still_the_rows_fault(served):
    numbers(served, 3)
    default = "nextval('s')" if served.kind == "postgresql" else "nextval(s)"
    served.execute(
        "create sequence s",
        f"alter table dst add n int default {default}, add big smallint generated always as (id * 15000) stored",
    )
    assert {counts for _, counts in on_each_path(served)} == {(2, 0, 1)}


@pytest.mark.parametrize(
    ("setup", "following"),
    [
        (["create sequence s owned by dst.id", NUMBERED], 501),
        (["create sequence s owned by dst.id", NUMBERED, "alter sequence s restart 1000000"], 1_000_000),
        (["create sequence s", NUMBERED], 501),
        (["create sequence s start 500", NUMBERED], 501),
        (["create sequence s", NUMBERED, "select setval('s', 501, false)"], 501),
        (["create sequence s", NUMBERED, "select setval('s', 700)"], 701),
        (["create sequence s start 3 increment 10", NUMBERED], 513),
        (["create sequence s increment -1 maxvalue 900 minvalue -9", NUMBERED], 0),
        (["create sequence s", "create domain d int default nextval('s')", "alter table dst alter id type d"], 501),
        (["create sequence s", "alter table dst alter id set default nextval('s') * 1000"], 1000),
        (["alter table dst alter id set not null, alter id add generated always as identity"], 501),
    ],
)
def test_a_sequence_moves_past_the_loaded_values_and_never_back(postgres, setup, following):
    numbers(postgres, 500)
    postgres.execute(*setup)
    load(postgres)
    assert postgres.value("insert into dst (name) values ('next') returning id") == following


@pytest.mark.parametrize(("start", "following"), [(1, 501), (1_000_000, 1_000_000)])
def test_a_sequence_on_mariadb(mariadb, start, following):
    numbers(mariadb, 500)
    mariadb.execute(
        "create sequence s", f"alter sequence s restart {start}", "alter table dst alter id set default nextval(s)"
    )
    load(mariadb)
    assert mariadb.value("insert into dst (name) values ('next') returning id") == following


@pytest.mark.parametrize(
    ("grant", "start", "warns", "following"),
    [
        ("usage", 1, True, 501),
        ("usage", 9000, True, 9000),
        ("usage, select", 9000, False, 9000),
        ("update", 1, False, 501),
        ("update", 9000, False, 9001),
    ],
)
def test_a_user_with_few_rights_on_the_sequence(postgres, caplog, grant, start, warns, following):
    numbers(postgres, 500)
    postgres.execute("create sequence s", NUMBERED, f"alter sequence s restart {start}")
    load(postgres.user("all on src, dst", f"{grant} on s")[1])
    statements = [each.partition("run: ")[2] for each in caplog.messages if "may not move it" in each]
    assert len(statements) == warns
    postgres.execute(*statements)
    assert postgres.value("select nextval('s')") == following
