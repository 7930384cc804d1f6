"""Creates the ledger, or brings an older one up to date."""

from pathlib import Path

import sqlalchemy as sa

from batch_assets.databases import Database
from batch_assets.databases.ddl import OPTIONS
from batch_assets.errors import ConfigurationError
from batch_assets.ledger import schema

REVISIONS = ("0001", "0002", "0003", "0004")
"""Oldest first. Listed here so that opening a current ledger need not import Alembic."""
VERSION_TABLE = "ba_version"
SCRIPTS = Path(__file__).with_name("migrations")

_version = sa.Table(VERSION_TABLE, sa.MetaData(), sa.Column("version_num", sa.String(32), primary_key=True), **OPTIONS)


def stored_version(database: Database) -> str | None:
    """None where there is no ledger yet. Refuses the ledger of a newer release."""
    if not database.exists() or database.catalog.describe(VERSION_TABLE, None) is None:
        return None
    version: str | None = database.execute(sa.select(_version.c.version_num)).scalar()
    if version is not None and version not in REVISIONS:
        raise ConfigurationError(
            f"The ledger in {database} has format {version}, from a newer release of batch_assets. "
            f"This release knows formats up to {REVISIONS[-1]}. Upgrade batch_assets."
        )
    return version


def prepare(database: Database) -> None:
    """Safe when several processes do it at once, and after a crash in the middle."""
    if stored_version(database) == REVISIONS[-1]:
        return
    with database.schema_lock():
        if (version := stored_version(database)) is not None:
            if version != REVISIONS[-1]:
                migrate(database)
            return
        for table in (*schema.metadata.sorted_tables, _version):
            create_if_missing(database, table)
        database.execute(_version.insert().values(version_num=REVISIONS[-1]))


def create_if_missing(database: Database, table: sa.Table) -> None:
    """Call it under the schema lock."""
    found = database.catalog.find(table.name, None)
    if found is None:
        table.create(database.connection)
    elif lacking := [column.name for column in table.columns if found.column(column.name) is None]:
        raise ConfigurationError(
            f"The table {found} is there already, but lacks the columns {', '.join(lacking)}. "
            "Add them, or rename that table so that we can create ours."
        )
    else:  # on MariaDB a crash can come between a table and its indexes
        for index in table.indexes:
            index.create(database.connection, checkfirst=True)


def migrate(database: Database) -> None:
    from alembic import command
    from alembic.config import Config

    if not database.connection.in_transaction():
        database.connection.begin()  # or Alembic would commit, and with that give up the schema lock
    config = Config(attributes={"connection": database.connection})
    config.set_main_option("script_location", str(SCRIPTS).replace("%", "%%"))
    command.upgrade(config, "head")
