import shutil

import pytest
import sqlalchemy as sa
from alembic.script import ScriptDirectory

import batch_assets as ba
from batch_assets.engine.session import LedgerSession
from batch_assets.ledger import versions
from batch_assets_tests.engine.witnessed import die
from batch_assets_tests.support.forks import DIED, wait_for
from batch_assets_tests.support.tables import numbers, pipeline, written

NEXT_REVISION = f"""
import sqlalchemy as sa
from alembic import op

revision, down_revision = "next", "{versions.REVISIONS[-1]}"

def upgrade():
    op.add_column("ba_loads", sa.Column("added", sa.Integer))
"""


def shape(db):
    """All that the database says of its tables, as text."""
    with LedgerSession(db.url) as access:
        inspector = sa.inspect(access.database.connection)
        aspects = [inspector.get_columns, inspector.get_pk_constraint, inspector.get_indexes]
        if db.kind == "mariadb":
            aspects.append(inspector.get_table_options)
        tables = set(inspector.get_table_names()) - {versions.VERSION_TABLE}
        found = {name: [repr(aspect(name)) for aspect in aspects] for name in tables}
    if db.kind == "sqlite":
        found["counted"] = db.column("select name from sqlite_master where sql like '%AUTOINCREMENT%'")
    return found


def prepare(url):
    with LedgerSession(url) as access:
        access.prepare_ledger()


def test_a_fresh_schema_equals_the_migrated_one(db):
    with LedgerSession(db.url) as access, access.database.schema_lock():
        versions.migrate(access.database)
    migrated, version = shape(db), db.value("select * from ba_version")
    db.execute(*(f"drop table {name}" for name in {*migrated, "ba_version"} - {"counted"}))
    prepare(db.url)
    assert (shape(db), db.value("select * from ba_version")) == (migrated, version)


def test_the_listed_revisions_are_alembics():
    scripts = ScriptDirectory(str(versions.SCRIPTS)).walk_revisions()
    assert [script.revision for script in scripts][::-1] == list(versions.REVISIONS)


def prepare_on_signal(url, signal, scripts=None):
    if scripts:
        versions.SCRIPTS, versions.REVISIONS = scripts, (*versions.REVISIONS, "next")
    wait_for(signal.exists)
    prepare(url)


def test_several_processes_create_and_then_upgrade_at_once(db, fork, tmp_path):
    def at_once(signal, *scripts):
        children = [fork(prepare_on_signal, db.url, signal, *scripts) for _ in range(3)]
        signal.touch()
        assert [child.result() for child in children] == [None] * 3

    at_once(tmp_path / "create")
    numbers(db, 2)
    ba.run(pipeline(), db.url)
    scripts = shutil.copytree(versions.SCRIPTS, tmp_path / "migrations")
    (scripts / "versions" / "next.py").write_text(NEXT_REVISION)
    at_once(tmp_path / "upgrade", scripts)
    assert db.rows("select version_num, status, added from ba_version, ba_loads") == [("next", "COMPLETED", None)]

    with pytest.raises(ba.ConfigurationError, match=r"format next, from a newer release.*Upgrade batch_assets"):
        ba.run(pipeline(), db.url, load="another")
    assert written(db) == [1, 2]


def die_before_an_index(url):
    sa.event.listen(sa.Engine, "before_cursor_execute", lambda *call: "ba_events_by_load" in call[2] and die())
    prepare(url)


def test_a_kill_while_the_ledger_is_created(db, fork):
    assert fork(die_before_an_index, db.url).result() == DIED
    prepare(db.url)
    assert "ba_events_by_load" in shape(db)["ba_events"][2]


def test_another_table_of_our_name_is_left_alone(db):
    numbers(db, 1)
    db.execute("create table DMS_ERRORMESSAGES (MESSAGE varchar(9))")
    with pytest.raises(ba.ConfigurationError, match="lacks the columns MAPPING_NAME"):
        ba.run(pipeline(), db.url)
