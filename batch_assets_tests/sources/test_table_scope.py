"""A table that shows fewer rows than it has, or more: row security and inheritance."""

import pytest

import batch_assets as ba
from batch_assets_tests.reports.helpers import command
from batch_assets_tests.support.paths import fails, load, on_each_path, refused
from batch_assets_tests.support.tables import failing_once_at, numbers, pipeline, written
from batch_assets_tests.targets.test_table_warnings import times_said
from batch_assets_tests.verification.checks import findings, report

HIDDEN = "Row security on public.src may hide rows"
SECURED = ["alter table src enable row level security", "create policy some_rows on src using (id <= 6)"]
ONLY = ba.Table("src", only=True)


def test_row_security_is_named_by_plan_start_and_report(postgres, caplog):
    numbers(postgres, 9)
    postgres.execute(*SECURED)
    _, user = postgres.user("all on src, dst")
    assert times_said(user, caplog, HIDDEN) == [1, 1, 1, 1]
    assert written(postgres) == [1, 2, 3, 4, 5, 6]
    for reader in (user, postgres):
        result = report(pipeline(), reader)
        assert [check["passed"] for check in result.data["checks"] if HIDDEN in check["sentence"]] == [None]
        assert HIDDEN in " ".join(result.stderr.partition("Verdict")[2].split())
    postgres.execute(next(each for each in caplog.messages if HIDDEN in each).partition("run: ")[2])
    caplog.clear()
    assert (load(user, "all"), HIDDEN in caplog.text) == ((9, 0, 0), False)


@pytest.mark.parametrize(
    ("setup", "source"),
    [
        ([], "src"),
        (["create policy every on src for select using (true)"], "src"),
        (["create policy every on src using (true)", "create policy r on src as restrictive using (id < 3)"], "src"),
        (["create policy every on src to postgres using (true)"], "src"),
        (["alter table src owner to {user}"], "src"),
        (["alter table src owner to {user}, force row level security"], "src"),
        ([], "seen"),
        (["alter view seen set (security_invoker = on)"], "seen"),
        (["alter view seen owner to {user}"], "seen"),
    ],
)
def test_it_is_said_just_where_rows_are_hidden(postgres, sqlite, setup, source):
    numbers(postgres, 9)
    numbers(sqlite, 0)
    postgres.execute(*SECURED, "create view seen as select * from src")
    name, user = postgres.user("all on src, seen")
    postgres.execute(*(each.format(user=name) for each in setup))
    notes = command(sqlite, "plan", "p", pipelines=[pipeline(source=ba.Table(source, key="id", url=user.url))]).data[
        "notes"
    ]
    assert any(HIDDEN in note for note in notes) == (user.value(f"select count(*) from {source}") < 9)


def family(db, **options):
    numbers(db, 6, **options)
    db.execute("create table child () inherits (src)", "insert into child (id, name) values (7, 'c'), (8, 'c')")


def test_a_parent_is_not_read_with_its_children_in_silence(postgres, caplog):
    family(postgres)
    refused(postgres, "public.child by inheritance.*only=True")
    assert times_said(postgres, caplog, "public.child by inheritance", source=ba.Table("src", key="id")) == [1] * 4
    assert written(postgres) == list(range(1, 9))
    postgres.execute("update child set id = 1")
    refused(postgres, "1 repeats.*only=True", "repeated", source=ba.Table("src", key="id"))
    postgres.execute("drop table child")
    assert load(postgres, "childless") == (6, 0, 0)


@pytest.mark.parametrize(("stamped", "keyed"), [(False, True), (True, True), (True, False)])
def test_only_reads_the_parent_alone(postgres, caplog, stamped, keyed):
    family(postgres, stamped=stamped, keyed=keyed)
    postgres.execute("insert into child (id, name) values (2, 'c')")
    options = {"source": ONLY, "totals": "id", "control": ba.Control(max_batch_size=4, where="src.id > 0")}
    for _, counts in on_each_path(postgres, **options):
        assert (counts, written(postgres)) == ((6, 0, 0), [1, 2, 3, 4, 5, 6])
    assert findings(pipeline("sql", **options), postgres) == []
    assert report(pipeline("sql", **options), postgres).data["verdict"] == "VERIFIED"
    assert "inheritance" not in caplog.text
    assert not stamped or postgres.value("select count(batchid) from child") == 0


@pytest.mark.parametrize("mode", ["update", "upsert"])
def test_only_writes_to_the_parent_alone(postgres, mode):
    family(postgres)
    postgres.execute("update child set id = id - 6")
    options = {"source": ONLY, "process": lambda row: row | {"name": "new"}}
    refused(postgres, "inheritance.*only=True", target=ba.Table("src", mode=mode), **options)
    assert load(postgres, target=ba.Table("src", mode=mode, only=True), **options) == (6, 0, 0)
    assert postgres.column("select name from src order by name") == ["c"] * 2 + ["new"] * 6


def test_only_is_kept_by_a_resume(postgres):
    family(postgres)
    fails(postgres, "broken", source=ONLY, process=failing_once_at(3))
    refused(postgres, "planned with only=True", source=ba.Table("src", key="id"))
    assert load(postgres, source=ONLY) == (6, 0, 0)


def test_only_where_nothing_inherits(db):
    numbers(db, 3)
    assert load(db, source=ONLY, target=ba.Table("dst", only=True)) == (3, 0, 0)


def test_only_is_refused_where_it_would_read_nothing(postgres):
    postgres.execute("create table src (id int primary key) partition by hash (id)", "create table dst (id int)")
    refused(postgres, "is partitioned", source=ONLY)
    with pytest.raises(ba.ConfigurationError, match="only is True or False"):
        ba.Table("src", only="no")


def test_verify_with_few_rights(postgres):
    numbers(postgres, 3)
    postgres.execute(
        "create schema hidden", "alter table src set schema hidden", "create view seen as table hidden.src"
    )
    postgres.insert("dst", [(id, "") for id in (1, 2, 3)])
    _, user = postgres.user("all on seen, dst")
    declared = pipeline(source=ba.Table("seen", key="id"), target=ba.Table("dst", key="id", mode="update"))
    ba.run(declared, user.url)
    assert findings(declared, user) == []
    postgres.execute("alter table dst enable row level security", "create policy few on dst using (id < 3)")
    assert "Row security on public.dst" in ba.verify(declared, user.url).reason
