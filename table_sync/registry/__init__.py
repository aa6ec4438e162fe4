"""The tables of the schema `rowferry`: workers and what is known about them."""

from typing import TYPE_CHECKING

from table_sync.lazy import on_first_use

if TYPE_CHECKING:
    from table_sync.registry.gate import (
        GateState,
        MigrationsPending,
        check_gate,
        head_revision,
        require_open_gate,
    )
    from table_sync.registry.history import (
        PASSES_KEPT_PER_WORKER,
        PastPass,
        mark_in_dagster,
        passes_not_in_dagster,
        recent_passes,
    )
    from table_sync.registry.leases import dead_passes, record_dead_passes, running_passes
    from table_sync.registry.load_ranges import workers_with_open_ranges
    from table_sync.registry.locks import Lock, hold
    from table_sync.registry.migrating import migrate
    from table_sync.registry.moves import rows_delivered
    from table_sync.registry.notifications import Notification, disown, mark_read, unread
    from table_sync.registry.read_only import ReadOnlyTarget, read_only_reason, require_writable
    from table_sync.registry.rows_set_aside import list_set_aside
    from table_sync.registry.synced_tables import (
        SourceTable,
        SyncedTable,
        list_synced_tables,
        synced_table_of,
    )
    from table_sync.registry.tables.columns import SCHEMA, Json, Moment, id_column, metadata, stamp_column
    from table_sync.registry.team_migrations import require_team_migrations
    from table_sync.registry.webhook import post_notification
    from table_sync.registry.workers import (
        find_worker,
        get_worker,
        list_workers,
        set_enabled,
        workers_with_ids,
    )
else:
    __getattr__ = on_first_use(__name__)

__all__ = [
    "PASSES_KEPT_PER_WORKER",
    "SCHEMA",
    "GateState",
    "Json",
    "Lock",
    "MigrationsPending",
    "Moment",
    "Notification",
    "PastPass",
    "ReadOnlyTarget",
    "SourceTable",
    "SyncedTable",
    "check_gate",
    "dead_passes",
    "disown",
    "find_worker",
    "get_worker",
    "head_revision",
    "hold",
    "id_column",
    "list_set_aside",
    "list_synced_tables",
    "list_workers",
    "mark_in_dagster",
    "mark_read",
    "metadata",
    "migrate",
    "passes_not_in_dagster",
    "post_notification",
    "read_only_reason",
    "recent_passes",
    "record_dead_passes",
    "require_open_gate",
    "require_team_migrations",
    "require_writable",
    "rows_delivered",
    "running_passes",
    "set_enabled",
    "stamp_column",
    "synced_table_of",
    "unread",
    "workers_with_ids",
    "workers_with_open_ranges",
]
