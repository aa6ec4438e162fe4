"""Dagster's SQLite storage, tuned for a run every few seconds.

As shipped, it makes a file of 130 KB for each run, compiles each statement anew, and reads its migration
scripts whenever a tick or a run opens it.
"""

from contextlib import AbstractContextManager
from functools import cache
from pathlib import Path
from typing import Any, Self

import sqlalchemy as sa

from dagster_project.deployment.dagster_internals import (
    ConfigurableClassData,
    ConsolidatedSqliteEventLogStorage,
    EventHandlerFn,
    SqliteRunStorage,
    SqliteScheduleStorage,
    SqlPollingEventWatcher,
    create_db_conn_string,
)
from dagster_project.deployment.runless_events import RunlessEvents

_BUSY_SECONDS = 60


class RunStorage(SqliteRunStorage):
    @classmethod
    def from_config_value(cls, inst_data: ConfigurableClassData | None, config_value: Any) -> Self:
        folder = config_value["base_dir"]
        if not Path(folder, "runs.db").exists():
            cls.from_local(folder)
        return cls(create_db_conn_string(folder, "runs"), inst_data)

    def connect(self) -> AbstractContextManager[sa.Connection]:  # type: ignore[override]
        return _engine(self._conn_string).begin()


class ScheduleStorage(SqliteScheduleStorage):
    @classmethod
    def from_config_value(cls, inst_data: ConfigurableClassData | None, config_value: Any) -> Self:
        folder = config_value["base_dir"]
        if not Path(folder, "schedules.db").exists():
            cls.from_local(folder)
        return cls(create_db_conn_string(folder, "schedules"), inst_data)

    def connect(self) -> AbstractContextManager[sa.Connection]:  # type: ignore[override]
        return _engine(self._conn_string).begin()


class EventLogStorage(RunlessEvents, ConsolidatedSqliteEventLogStorage):
    """One file for all runs. Open pages poll for new events, because a kept connection writes to the WAL."""

    _watcher: SqlPollingEventWatcher | None = None

    def _connect(self) -> AbstractContextManager[sa.Connection]:  # type: ignore[override]
        return _engine(self._conn_string).begin()

    def has_table(self, table_name: str) -> bool:
        with self._connect() as connection:
            return sa.inspect(connection).has_table(table_name)

    def watch(self, run_id: str, cursor: str | None, callback: EventHandlerFn) -> None:
        self._watcher = self._watcher or SqlPollingEventWatcher(self)
        self._watcher.watch_run(run_id, cursor, callback)

    def end_watch(self, run_id: str, handler: EventHandlerFn) -> None:
        if self._watcher:
            self._watcher.unwatch_run(run_id, handler)

    def dispose(self) -> None:
        if self._watcher:
            self._watcher.close()
            self._watcher = None


@cache
def _engine(url: str) -> sa.Engine:
    return sa.create_engine(url, connect_args={"timeout": _BUSY_SECONDS}, max_overflow=-1)
