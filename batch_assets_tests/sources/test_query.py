"""A query as a source, and a table of which only some columns are read."""

import pytest

import batch_assets as ba
from batch_assets_tests.orchestration.test_component import built
from batch_assets_tests.support.paths import fails, load, on_each_path, reasons, refused, replay
from batch_assets_tests.support.tables import failing_once_at, numbers, pipeline, written

JOINED = """with late as (select * from src where id > 1 and name like 'n%')
select a.id, b.name, '{load}' as run, current_date from late a join src b on b.id = a.id - 1; -- the name before"""


def test_on_each_path(db):
    numbers(db, 6)
    options = {"source": ba.Query(JOINED, key="id"), "control": ba.Control(where="id < 6", max_batch_size=3)}
    for _, counts in on_each_path(db, totals="id", **options):
        assert (counts, db.rows("select * from dst order by id")) == (
            (4, 0, 0),
            [(n + 1, f"name {n}") for n in (1, 2, 3, 4)],
        )
    assert ba.verify(pipeline("sql", **options), db.url).verified


def test_values_are_those_of_a_table(served, sqlite):
    own = "enum('z', 'a'), u bigint unsigned, b blob, t timestamp(3)"
    own = own if served.kind == "mariadb" else "text, u numeric(20), b bytea, t timestamptz"
    served.execute(
        f"create table src (k {own}, d decimal(7, 2), f float4, c time)",
        f"insert into src values ('z', {2**64 - 1}, 'x', '2024-01-01 10:00:00.123', 1.5, 0.1, '10:00')",
        "insert into src (k) values ('a')",
    )
    sqlite.execute("create table dst (id integer)")
    seen = {"table": [], "query": []}
    sources = ba.Table("src", key="k", url=served.url), ba.Query("select * from src", key="k", url=served.url)
    for (name, rows), source in zip(seen.items(), sources, strict=True):
        load(sqlite, name, source=source, process=rows.append, chunk_size=1)
    assert (repr(seen["query"]), len(seen["query"])) == (repr(seen["table"]), 2)


def test_a_bad_query_is_refused(db):
    numbers(db, 3)
    for sql, said in [
        ("select 1 as id, name from src", "not unique: 1 repeats.*ba.Query"),
        ("select nullif(id, 2) as id from src", "is NULL in 1 row"),
        ("select name from src", "the query has no column id"),
        ("select a.id, b.id from src a, src b", "two columns named id|Duplicate column name 'id'"),
        ("select id frm src", "query cannot be read"),
        ("delete from src", "query cannot be read"),
        ("select * from src; delete from src", "second statement"),
    ]:
        refused(db, said, source=ba.Query(sql, key="id"))
    assert (written(db), db.value("select count(*) from src")) == ([], 3)
    with pytest.raises(ba.ConfigurationError, match="needs key="):
        ba.Query("select 1")


def test_a_changed_query_needs_moved_and_keeps_its_watermark(sqlite):
    numbers(sqlite, 5)
    sql = "select id, name from src where id < (select 5 - count(*) from dst)"
    options = {"process": failing_once_at(3), "chunk_size": 1}
    fails(sqlite, "broken", source=ba.Query(sql, key="id"), **options)
    changed = ba.Query(sql.replace("name", "upper(name) as name"), key="id")
    refused(sqlite, "query has changed", source=changed, **options)
    refused(sqlite, "planned for another source", **options)
    respelled = ba.Query(sql.replace("count(*)", "count(id)"), key="id")
    with pytest.raises(ba.ConfigurationError, match="was not fixed"):
        ba.run(pipeline(source=respelled, **options), sqlite.url, moved=True)
    ba.run(pipeline(source=changed, **options), sqlite.url, moved=True)
    assert sqlite.column("select name from dst order by id") == ["name 1", "name 2", "NAME 3", "NAME 4"]


def test_a_replay_and_a_query_that_reads_its_target(db, caplog):
    numbers(db, 3)
    source = ba.Query("select id, upper(name) as name from src", key="id")
    options = {"source": source, "target": ba.Table("src", mode="update"), "reject_on": [RuntimeError]}
    assert load(db, process=failing_once_at(2), **options) == (2, 0, 1)
    assert "not protected" in caplog.text
    assert replay(db, pipeline(**options)).rows.written == 3
    assert db.column("select name from src order by id") == ["NAME 1", "NAME 2", "NAME 3"]


def test_select_reads_with_rights_on_some_columns(postgres):
    numbers(postgres, 3, stamped=True)
    postgres.execute("alter table src add secret text")
    _, user = postgres.user("select (id, name) on src", "all on dst")
    for _, counts in on_each_path(user, source=ba.Table("src", select=["NAME"])):
        assert (counts, written(postgres)) == ((3, 0, 0), [1, 2, 3])


def test_select_reads_with_such_rights_on_mariadb(mariadb, sqlite):
    numbers(mariadb, 3, stamped=True)
    numbers(sqlite, 0)
    name = f"reader_{mariadb.url.rpartition('/')[2]}"
    mariadb.execute(f"create user {name}@'127.0.0.1'", f"grant select (id, name) on src to {name}@'127.0.0.1'")
    url = mariadb.url.replace("//root@", f"//{name}@")
    assert load(sqlite, source=ba.Table("src", select="name", url=url)) == (3, 0, 0)


@pytest.mark.parametrize("mode", ["update", "upsert"])
def test_a_table_updates_itself_with_select(db, mode):
    db.execute(
        "create table src (id int primary key, name text, other int not null)", "insert into src values (1, 'a', 7)"
    )
    options = {"source": ba.Table("src", select="name"), "target": ba.Table("src", mode=mode)}
    assert load(db, process=lambda row: row | {"name": ",".join(row)}, **options) == (1, 0, 0)
    assert db.rows("select * from src") == [(1, "id,name", 7)]


def test_select_is_refused_where_it_cannot_hold(sqlite):
    numbers(sqlite, 1)
    refused(sqlite, "select= names nmae", source=ba.Table("src", select=["nmae"]))
    refused(sqlite, "Add it to select=", source=ba.Table("src", select=["id"]), plan=ba.Groups("name"))
    refused(sqlite, "Give it to the source", target=ba.Table("dst", select=["id"]))
    refused(sqlite, "both source and target", source=ba.Table("src", select="name"), target=ba.Table("src"))


def test_in_yaml():
    assert built(source={"query": "select 1 as a", "key": "a"}).source == ba.Query("select 1 as a", key="a")
    assert built(source={"table": "t", "select": ["a"]}).source == ba.Table("t", select=["a"])


def test_a_replay_says_that_the_query_no_longer_gives_a_row(sqlite):
    numbers(sqlite, 2)
    source = ba.Query("select * from src where name <= (select max(name) from src)", key="id")
    options = {"source": source, "process": failing_once_at(2), "reject_on": [RuntimeError]}
    load(sqlite, **options)
    sqlite.execute("update src set name = 'z' where id = 2")
    assert replay(sqlite, pipeline(**options)).rows.rejected == 1
    assert "the query no longer gives the row" in str(reasons(sqlite))


@pytest.mark.services
def test_a_vector_is_copied_as_bytes(mariadb):
    if not mariadb.value("select version()").startswith("9."):
        pytest.skip("VECTOR needs --server mysql9")
    mariadb.execute("create table src (id int primary key, e vector(3))", "create table dst like src")
    mariadb.execute("insert into src values (1, string_to_vector('[1, 2, 3.5]')), (2, null)")
    for source in ba.Table("src"), ba.Query("select * from src", key="id"):
        for name, _ in on_each_path(mariadb, prefix=type(source).__name__, source=source):
            assert mariadb.column("select hex(e) from dst order by id") == ["0000803F0000004000006040", None]
            assert ba.verify(pipeline(name, source=source), mariadb.url).verified


def test_the_load_key_is_a_text_in_concat_and_a_number_beside_one(postgres):
    numbers(postgres, 2)
    source = ba.Query(
        "select id, concat(name, {load}, format('%s', '{load}')) name from src where id = {load}", key="id"
    )
    process = ba.Sql("select id, concat_ws('-', name, {load}) as name from {chunk}")
    ba.run(pipeline(source=source, process=process), postgres.url, load="2")
    assert postgres.rows("select * from dst") == [(2, "name 222-2")]


@pytest.mark.services
def test_an_upsert_by_a_temporal_key_is_refused(postgres):
    if int(postgres.value("show server_version_num")) < 180_000:
        pytest.skip("WITHOUT OVERLAPS needs --server postgres18")
    postgres.execute("create table src (a int4range, p daterange, primary key (a, p without overlaps))")
    postgres.execute("create table dst (like src including all)")
    refused(postgres, "WITHOUT OVERLAPS", target=ba.Table("dst", mode="upsert"))


def test_a_resume_takes_keywords_in_another_case_but_not_texts(sqlite):
    numbers(sqlite, 2)
    sql, options = "select id, upper('a') as name from src order by id", {"process": failing_once_at(2)}
    fails(sqlite, "broken", source=ba.Query(sql, key="id"), **options)
    refused(sqlite, "query has changed", source=ba.Query(sql.replace("'a'", "'A'"), key="id"), **options)
    source = ba.Query("SELECT id, UPPER('a') AS name FROM src ORDER  BY id", key="id")
    assert load(sqlite, source=source, **options) == (2, 0, 0)
