"""Who is due, and parents before children."""

from typing import TYPE_CHECKING

from table_sync.lazy import on_first_use

if TYPE_CHECKING:
    from table_sync.scheduling.all_tables import sync_tables
    from table_sync.scheduling.due import (
        Schedule,
        Turn,
        due_at,
        is_loading,
        next_turn,
        read_schedule,
        workers_to_start,
    )
    from table_sync.scheduling.ordering import parents_first, parents_of, pass_each
else:
    __getattr__ = on_first_use(__name__)

__all__ = [
    "Schedule",
    "Turn",
    "due_at",
    "is_loading",
    "next_turn",
    "parents_first",
    "parents_of",
    "pass_each",
    "read_schedule",
    "sync_tables",
    "workers_to_start",
]
