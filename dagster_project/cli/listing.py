"""The `list` command."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING

from dagster_project.cli.arguments import migrated_databases
from dagster_project.cli.output import JsonFlag, print_json, print_table, say, warn
from dagster_project.wording import worded

if TYPE_CHECKING:
    from table_sync.model import Worker

_HEADINGS = [
    "ID",
    "Source",
    "Target",
    "Mode",
    "Every",
    "Last pass",
    "Changes",
    "Source rows",
    "Target rows",
    "Freshness",
]
_UNITS = (("d", 86_400), ("h", 3600), ("min", 60))


def list_workers(as_json: JsonFlag = False) -> None:
    """Show the workers, their last passes, and how fresh their tables are."""
    from table_sync.registry import list_workers as stored_workers
    from table_sync.registry import read_only_reason, running_passes

    with migrated_databases() as databases:
        found = stored_workers(databases.target)
        running = {holder.worker_id for holder in running_passes(databases.target)}
        read_only = read_only_reason(databases.target)
    if as_json:
        print_json(found)
    elif not found:
        say("There are no workers yet. Add one with `rowferry add TABLE`.")
    else:
        print_table(_HEADINGS, (_row(each, each.id in running, bool(read_only)) for each in found))
        for worker in found:
            if worker.last_error:
                say(f"\nWorker {worker.id}: {worded(worker.last_error, worker.last_remedies)}")
    if read_only:
        warn(read_only)


def _row(worker: "Worker", is_running: bool, is_read_only: bool) -> list[object]:
    is_stopped = is_read_only and not worker.sealed_at
    age = f" (as of {worker.counts_as_of.astimezone():%m-%d %H:%M})" if worker.counts_as_of else ""
    counts = (worker.last_source_row_count, worker.last_target_row_count)
    source_rows, target_rows = ("" if count is None else f"{count:,}" for count in counts)
    return [
        worker.id,
        worker.source_name,
        worker.target_name,
        worker.mode,
        _schedule(worker),
        "stopped" if is_stopped else _last_pass(worker, is_running),
        _changes(worker),
        source_rows,
        target_rows + age,
        _freshness(worker, is_stopped),
    ]


def _schedule(worker: "Worker") -> str:
    if worker.sealed_at:
        return "cut over"
    return f"{worker.interval_seconds} s" if worker.worker_enabled else "paused"


def _last_pass(worker: "Worker", is_running: bool) -> str:
    finished = worker.last_run_finished_at
    if finished is None:
        return "loading" if is_running else "never"
    if worker.catching_up and worker.last_run_status == "ok":
        return "catching up" if worker.checked_as_of else "loading"
    return f"{worker.last_run_status} {finished.astimezone():%Y-%m-%d %H:%M:%S}"


def _changes(worker: "Worker") -> str:
    counts = {
        "inserted": worker.last_inserted_count,
        "updated": worker.last_updated_count,
        "deleted": worker.last_deleted_count,
        "set aside": worker.rows_set_aside,
        "waiting": worker.rows_waiting,
    }
    told = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
    return told or ("" if worker.last_inserted_count is None else "none")


def _freshness(worker: "Worker", is_stopped: bool) -> str:
    if worker.checked_as_of is None:
        return "not checked yet"
    seconds = max(0, int((datetime.now(UTC) - worker.checked_as_of).total_seconds()))
    age = next((f"{seconds // size} {unit}" for unit, size in _UNITS if seconds >= 2 * size), f"{seconds} s")
    verdict = f"{'up to date' if worker.up_to_date and not is_stopped else 'checked'} {age} ago"
    return verdict if worker.copying.follows_changes else f"inserts {verdict}"
