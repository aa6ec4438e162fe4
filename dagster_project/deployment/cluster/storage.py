"""Dagster's Postgres storage, in a schema of its own.

These classes read the URL from rowferry's settings. Dagster's own would take it from `dagster.yaml`, and
then show it in the UI, and pass it on in process arguments and Celery messages.
"""

from contextlib import closing
from functools import cache
from typing import Any, Self

import sqlalchemy as sa
from dagster_postgres import PostgresEventLogStorage, PostgresRunStorage, PostgresScheduleStorage

from dagster_project.deployment.dagster_internals import ConfigurableClassData
from dagster_project.deployment.runless_events import RunlessEvents
from dagster_project.settings import Settings, load_settings
from table_sync.model import Refused, RowferryError
from table_sync.registry import Lock, hold
from table_sync.target import open_target

SCHEMA = "rowferry_dagster"
_SETTING = "ROWFERRY_DAGSTER_STORAGE_URL"


class _FromSettings:
    _engine: sa.Engine

    @classmethod
    def config_type(cls) -> dict[str, Any]:
        return {}

    @classmethod
    def from_config_value(cls, inst_data: ConfigurableClassData | None, config_value: Any) -> Self:
        url = _storage_url(load_settings())
        storage = cls(url, should_autocreate_tables=False, inst_data=inst_data)  # type: ignore[call-arg]
        # Dagster would open a new connection for every statement.
        storage._engine = _pooled_engine(url)
        return storage


class RunStorage(_FromSettings, PostgresRunStorage):
    pass


class EventLogStorage(_FromSettings, RunlessEvents, PostgresEventLogStorage):
    pass


class ScheduleStorage(_FromSettings, PostgresScheduleStorage):
    pass


def prepare_storage(settings: Settings) -> None:
    """Makes the schema and Dagster's tables. Safe on several machines at once."""
    url = _storage_url(settings)
    try:
        with closing(_server(settings).connect()) as connection:
            with connection.begin():
                hold(connection, Lock.SETUP)
                if not sa.inspect(connection).has_schema(SCHEMA):
                    connection.execute(sa.schema.CreateSchema(SCHEMA))
            _require_own_schema(url)
            with connection.begin():
                hold(connection, Lock.SETUP)
                for storage in (PostgresRunStorage, PostgresEventLogStorage, PostgresScheduleStorage):
                    storage(url)
            connection.invalidate()
    except RowferryError as error:
        raise _about_storage(error, settings) from None


def _require_own_schema(url: str) -> None:
    """A pooler may refuse or drop the search path, and Dagster's tables would then land in `public`."""
    try:
        with _pooled_engine(url).connect() as connection:
            schema = connection.scalar(sa.select(sa.func.current_schema()))
    except sa.exc.OperationalError:
        schema = None
    if schema != SCHEMA:
        raise Refused(
            f"Dagster's storage can't choose the schema {SCHEMA} over this connection, which happens behind "
            f"a pooler. Set {_SETTING} to a direct connection to Postgres."
        )


@cache
def _server(settings: Settings) -> sa.Engine:
    url = settings.dagster_storage_url or settings.target_url
    try:
        return open_target(url.get_secret_value() if url else None)
    except Refused as error:
        raise _about_storage(error, settings) from None


def _about_storage(error: RowferryError, settings: Settings) -> RowferryError:
    if settings.dagster_storage_url is None:
        return error
    return type(error)(str(error).replace("ROWFERRY_TARGET_URL", _SETTING))


def _storage_url(settings: Settings) -> str:
    url = _server(settings).url.set(drivername="postgresql+psycopg2")
    options = f"{url.query.get('options', '')} --search_path={SCHEMA}".strip()
    return url.update_query_dict({"options": options}).render_as_string(hide_password=False)


@cache
def _pooled_engine(url: str) -> sa.Engine:
    return sa.create_engine(
        url, isolation_level="AUTOCOMMIT", pool_pre_ping=True, pool_size=2, max_overflow=-1
    )
