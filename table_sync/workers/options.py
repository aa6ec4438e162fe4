"""What someone asks to set on a worker, and the checks that need no database."""

from typing import Any

from pydantic import BaseModel, ConfigDict

from table_sync.model.errors import Refused
from table_sync.model.keys import LARGEST_KEY
from table_sync.model.workers import Dst, Gaps, Mode, WorkerSettings
from table_sync.values.times import find_zone

LONGEST_INTERVAL_SECONDS = 366 * 86_400
_LONGEST_NAME = 1000


class WorkerChanges(BaseModel):
    """Only the fields that were given count. None clears a setting that may be empty."""

    model_config = ConfigDict(frozen=True)

    source_database: str | None = None
    source_schema: str | None = None
    source_table: str | None = None
    target_schema: str | None = None
    target_table: str | None = None
    pk_column: str | None = None
    worker_enabled: bool | None = None
    interval_seconds: int | None = None
    owner_user_id: str | None = None
    notify_on_success: bool | None = None
    notify_on_error: bool | None = None
    mode: Mode | None = None
    skip_columns: tuple[str, ...] | None = None
    source_timezone: str | None = None
    from_key: int | None = None
    gaps: Gaps | None = None
    dst: Dst | None = None
    strip_nul: bool | None = None


def new_settings(changes: WorkerChanges, default_database: str | None) -> WorkerSettings:
    if not changes.source_table:
        raise Refused("Name the source table.", "source_table")
    database = changes.source_database or default_database
    if not database:
        raise Refused(
            "ROWFERRY_SOURCE_URL names no database, so write the table as database.schema.table.",
            "source_database",
        )
    return _settings(
        {"source_database": database, "target_table": changes.source_table, "pk_column": ""}, changes
    )


def changed_settings(settings: WorkerSettings, changes: WorkerChanges) -> WorkerSettings:
    return _settings(settings.model_dump(include=set(WorkerSettings.model_fields)), changes)


def differences(old: WorkerSettings, new: WorkerSettings) -> dict[str, object]:
    return {name: value for name, value in new.model_dump().items() if value != getattr(old, name)}


def _settings(base: dict[str, Any], changes: WorkerChanges) -> WorkerSettings:
    given = changes.model_dump(exclude_unset=True)
    for name, value in list(given.items()):
        texts = value if isinstance(value, tuple) else [value] if isinstance(value, str) else []
        if any("\0" in text or len(text) > _LONGEST_NAME or not _is_unicode(text) for text in texts):
            raise Refused(f"{name} must be text of at most {_LONGEST_NAME:,} characters, without NUL.", name)
        if name == "pk_column":
            given[name] = value or ""
        elif value is None or value == "":
            given[name] = None
            if WorkerSettings.model_fields[name].default is not None:
                del given[name]
    settings = WorkerSettings(**(base | given))
    if not 1 <= settings.interval_seconds <= LONGEST_INTERVAL_SECONDS:
        raise Refused("The interval must be at least 1 second, and at most a year.", "interval_seconds")
    if settings.from_key is not None and not -LARGEST_KEY - 1 <= settings.from_key <= LARGEST_KEY:
        raise Refused("The key to start from must fit a bigint.", "from_key")
    if given.get("source_timezone"):
        return settings.model_copy(update={"source_timezone": find_zone(given["source_timezone"]).key})
    return settings


def _is_unicode(text: str) -> bool:
    return text.encode(errors="replace").decode() == text
