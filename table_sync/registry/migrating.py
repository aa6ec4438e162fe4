"""Brings the schema `rowferry` to the newest shipped revision."""

import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from table_sync.registry.gate import SCRIPTS, refuse_newer, stored_revision
from table_sync.registry.locks import Lock, hold
from table_sync.registry.tables.columns import SCHEMA


def migrate(engine: sa.Engine) -> bool:
    """Migrates in one transaction, waiting for any other migration. Returns whether anything changed."""
    with engine.begin() as connection:
        hold(connection, Lock.MIGRATION)
        before = stored_revision(connection)
        refuse_newer(before)
        # Even IF NOT EXISTS needs the right to create, which a role that was given the schema may lack.
        if not sa.inspect(connection).has_schema(SCHEMA):
            connection.execute(sa.schema.CreateSchema(SCHEMA))
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(SCRIPTS).replace("%", "%%"))
        command.upgrade(config, "head")
        return stored_revision(connection) != before
