"""Alembic migrations. `ponder.store.schema.REVISIONS` lists them."""
