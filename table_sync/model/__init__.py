"""Plain values: names, columns, keys, settings, plans, results and errors."""

from typing import TYPE_CHECKING

from table_sync.lazy import on_first_use

if TYPE_CHECKING:
    from table_sync.model.columns import TableName
    from table_sync.model.connecting import LoginRefused
    from table_sync.model.counts import counted, first_names
    from table_sync.model.errors import NotFound, PassRunning, Refused, RowferryError, Unreachable
    from table_sync.model.moves import is_loaded
    from table_sync.model.names import display_name, split_list, split_name
    from table_sync.model.progress import OverallProgress
    from table_sync.model.remedies import SEE_WORKERS, Remedy, by_action
    from table_sync.model.results import PassResult, Preview, Progress, Report
    from table_sync.model.routines import RoutineCounts
    from table_sync.model.servers import server_name, split_database, split_server, url_setting
    from table_sync.model.set_aside import SetAside
    from table_sync.model.settings import SETTINGS, Setting
    from table_sync.model.urls import split_url
    from table_sync.model.workers import Worker, WorkerSettings
    from table_sync.model.written import parse_interval, split_pairs, written_interval
else:
    __getattr__ = on_first_use(__name__)

__all__ = [
    "SEE_WORKERS",
    "SETTINGS",
    "LoginRefused",
    "NotFound",
    "OverallProgress",
    "PassResult",
    "PassRunning",
    "Preview",
    "Progress",
    "Refused",
    "Remedy",
    "Report",
    "RoutineCounts",
    "RowferryError",
    "SetAside",
    "Setting",
    "TableName",
    "Unreachable",
    "Worker",
    "WorkerSettings",
    "by_action",
    "counted",
    "display_name",
    "first_names",
    "is_loaded",
    "parse_interval",
    "server_name",
    "split_database",
    "split_list",
    "split_name",
    "split_pairs",
    "split_server",
    "split_url",
    "url_setting",
    "written_interval",
]
