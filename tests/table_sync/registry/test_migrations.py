"""The schema `rowferry`, as Alembic makes it."""

import importlib
import pkgutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from dagster_project.admin import tables as console_tables
from table_sync.model.errors import Refused
from table_sync.registry import tables
from table_sync.registry.migrating import migrate
from table_sync.registry.tables.columns import metadata
from table_sync.target.connection import open_target


@pytest.fixture
def engine(empty_target):
    opened = open_target(empty_target.url)
    yield opened
    opened.dispose()


def test_migrations_at_once_run_once_and_leave_the_applications_alembic_alone(engine, empty_target):
    empty_target.execute("CREATE TABLE alembic_version AS SELECT 'theirs' AS version_num")
    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(migrate, [engine] * 4)) == [False, False, False, True]
    assert empty_target.rows("SELECT * FROM public.alembic_version") == [("theirs",)]
    assert empty_target.value("SELECT count(*) FROM pg_tables WHERE schemaname = 'public'") == 1


def test_the_migrated_schema_is_the_one_the_code_expects(engine):
    for module in pkgutil.iter_modules(tables.__path__, f"{tables.__name__}."):
        importlib.import_module(module.name)
    assert console_tables.admins.metadata is metadata
    migrate(engine)
    with engine.connect() as connection:
        context = MigrationContext.configure(
            connection, opts={"include_schemas": True, "version_table_schema": "rowferry"}
        )
        assert compare_metadata(context, metadata) == []


def test_a_schema_from_a_newer_release_is_refused(engine, empty_target):
    migrate(engine)
    empty_target.execute("UPDATE rowferry.alembic_version SET version_num = 'later'")
    with pytest.raises(Refused, match="Upgrade rowferry"):
        migrate(engine)
