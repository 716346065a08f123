"""Alembic's entry point. The caller holds the transaction and the lock."""

from alembic import context

from ponder.store.schema import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
