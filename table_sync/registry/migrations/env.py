"""Alembic's entry point. `migrate` hands it a connection whose transaction is already open."""

from alembic import context

from table_sync.registry.tables.columns import SCHEMA, metadata

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=metadata,
    version_table_schema=SCHEMA,
)
context.run_migrations()
