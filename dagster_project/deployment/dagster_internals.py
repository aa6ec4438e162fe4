"""Every private name of Dagster's that rowferry imports.

`up` and `agent` need them to run Dagster's daemon and web server in one process, to launch runs in warm
processes, and to tune its storage. The definitions need none.
"""

from dagster._cli.api import _execute_run_command_body as execute_stored_run
from dagster._core.event_api import EventHandlerFn
from dagster._core.instance import RUNLESS_RUN_ID
from dagster._core.instance.ref import InstanceRef
from dagster._core.launcher import CheckRunHealthResult, LaunchRunContext, RunLauncher, WorkerStatus
from dagster._core.remote_origin import InProcessCodeLocationOrigin
from dagster._core.scheduler.instigation import InstigatorStatus
from dagster._core.storage.event_log import (
    ConsolidatedSqliteEventLogStorage,
    SqlEventLogStorage,
    SqlPollingEventWatcher,
)
from dagster._core.storage.event_log.schema import AssetEventTagsTable, SqlEventLogStorageTable
from dagster._core.storage.noop_compute_log_manager import NoOpComputeLogManager
from dagster._core.storage.runs import SqliteRunStorage
from dagster._core.storage.schedules import SqliteScheduleStorage
from dagster._core.storage.sqlite import create_db_conn_string
from dagster._core.types.loadable_target_origin import LoadableTargetOrigin
from dagster._core.workspace.context import WorkspaceProcessContext
from dagster._core.workspace.load_target import InProcessWorkspaceLoadTarget
from dagster._daemon.controller import DagsterDaemonController, create_daemons_from_instance
from dagster._serdes import ConfigurableClass, ConfigurableClassData
from dagster._utils.interrupts import capture_interrupts

__all__ = [
    "RUNLESS_RUN_ID",
    "AssetEventTagsTable",
    "CheckRunHealthResult",
    "ConfigurableClass",
    "ConfigurableClassData",
    "ConsolidatedSqliteEventLogStorage",
    "DagsterDaemonController",
    "EventHandlerFn",
    "InProcessCodeLocationOrigin",
    "InProcessWorkspaceLoadTarget",
    "InstanceRef",
    "InstigatorStatus",
    "LaunchRunContext",
    "LoadableTargetOrigin",
    "NoOpComputeLogManager",
    "RunLauncher",
    "SqlEventLogStorage",
    "SqlEventLogStorageTable",
    "SqlPollingEventWatcher",
    "SqliteRunStorage",
    "SqliteScheduleStorage",
    "WorkerStatus",
    "WorkspaceProcessContext",
    "capture_interrupts",
    "create_daemons_from_instance",
    "create_db_conn_string",
    "execute_stored_run",
]
