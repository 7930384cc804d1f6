"""Alembic's entry point. `versions.migrate` supplies the connection and holds the lock."""

from alembic import context

from batch_assets.ledger.versions import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
