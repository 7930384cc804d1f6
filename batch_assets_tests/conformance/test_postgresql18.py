"""What is new in PostgreSQL 18, and copies between it and Debian's."""

import pytest

import batch_assets as ba
from batch_assets_tests.databases.test_values import ORDINARY, create, stored
from batch_assets_tests.support.paths import BETWEEN_DATABASES, UNCHANGED, on_each_path
from batch_assets_tests.support.tables import archived, pipeline, written

pytestmark = pytest.mark.services
ONE_BATCH = ba.Control(max_batch_size=1000)


@pytest.mark.parametrize("way", ["up", "down"])
def test_a_copy_between_versions(postgres, postgres18, way):
    source, target = (postgres, postgres18) if way == "up" else (postgres18, postgres)
    types, table = ORDINARY["postgresql"], ba.Table("src", url=source.url)
    create(source, types)
    create(target, types)
    for prefix, where, rejected in [("clean_", "id < 10", 0), ("", None, 4)]:
        options = {"source": table, "control": ba.Control(where=where, max_batch_size=8)}
        for name, counts in on_each_path(target, paths=BETWEEN_DATABASES, prefix=prefix, **options):
            assert (counts, stored(target, "dst", types)) == ((4, 0, rejected), stored(target, "src", types))
            declared = pipeline(name, process=UNCHANGED[name.removeprefix(prefix)], **options)
            assert ba.verify(declared, target.url).verified


def test_an_endless_interval_is_refused_by_an_older_server(postgres, postgres18):
    if postgres.value("show server_version_num") >= "170000":
        pytest.skip("this PostgreSQL has endless intervals too")
    postgres18.execute(
        "create table src (id int primary key, v interval)",
        "insert into src values (1, '1 day'), (2, 'infinity'), (3, '-infinity')",
    )
    postgres.execute("create table dst (id int, v interval)")
    for _, counts in on_each_path(postgres, paths=BETWEEN_DATABASES, source=ba.Table("src", url=postgres18.url)):
        assert (counts, written(postgres)) == ((1, 0, 2), [1])


@pytest.mark.parametrize("mode", ["insert", "upsert"])
def test_new_kinds_of_columns_and_constraints(postgres18, mode):
    postgres18.execute(
        "create table src (id int primary key, n int, name text, twice int generated always as (n * 2) virtual)",
        """create table dst (id int primary key, n int, name text, twice int generated always as (n * 2) virtual
            check (twice < 10), check (n > 1) not enforced)""",
        "alter table dst add constraint named not null name not valid",
        "insert into src values (1, 1, 'a'), (2, 5, 'b'), (3, 3, null)",
    )
    for path, _ in on_each_path(postgres18, target=ba.Table("dst", mode=mode), control=ONE_BATCH):
        assert postgres18.rows("select * from dst") == [(1, 1, "a", 2)]
        assert archived(postgres18, "SOURCE_KEY, FIELD", path.upper()) == [("2", None), ("3", "name")]


def test_restrict_and_overlap_cost_one_row(postgres18):
    postgres18.execute(
        "create table src (id int primary key, code int, room int4range, days int4range)",
        "create table dst (like src, primary key (id), unique (code), unique (room, days without overlaps))",
        "create table child (code int references dst (code) on update restrict)",
        "insert into src values (1, 7, '[1,2)', '[1,5)'), (2, 2, '[2,3)', '[1,5)'), (3, 3, '[2,3)', '[4,9)')",
        "insert into dst (id, code) values (1, 1)",
        "insert into child values (1)",
    )
    for _, counts in on_each_path(
        postgres18, "delete from dst where id > 1", target=ba.Table("dst", mode="upsert"), control=ONE_BATCH
    ):
        assert (counts, postgres18.rows("select id, code from dst order by id")) == ((1, 0, 2), [(1, 1), (2, 2)])


def test_a_null_from_before_its_constraint_is_no_key(postgres18):
    postgres18.execute(
        "create table src (id int unique)",
        "create table dst (id int)",
        "insert into src values (1), (null), (2)",
        "alter table src add not null id not valid",
    )
    with pytest.raises(ba.ConfigurationError, match="NULL|no key|key="):
        ba.run(pipeline(source=ba.Table("src", key="id")), postgres18.url)
    with pytest.raises(ba.ConfigurationError, match="NULL|no key|key="):
        ba.run(pipeline("q"), postgres18.url)
