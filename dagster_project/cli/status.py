"""`rowferry status`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from dagster_project.cli.arguments import migrated_databases
from dagster_project.cli.output import JsonFlag, first_few, print_json, say
from dagster_project.wording import command, sentence, worded
from table_sync.model import counted

if TYPE_CHECKING:
    from table_sync.move import DatabaseStatus, WayBackStatus

_UNITS = (("days", 86_400), ("h", 3600), ("min", 60))


def status(as_json: JsonFlag = False) -> None:
    """Show how far each database is, what blocks its cut-over, and the next command."""
    from table_sync.move import database_statuses

    with migrated_databases() as databases:
        statuses = database_statuses(databases, asks_source=True)
    if as_json:
        print_json([dict(each) | {"next_step": _next_command(each)} for each in statuses])
    else:
        nothing = (
            "There is no worker yet. To add a database's tables, run `rowferry add-all DATABASE --create`."
        )
        say("\n\n".join(map(_described, statuses)) or nothing)


def duration(seconds: float) -> str:
    unit, size = next(((unit, size) for unit, size in _UNITS if seconds >= 2 * size), ("s", 1))
    return f"{max(0, seconds) / size:,.0f} {unit}"


def _next_command(status: "DatabaseStatus") -> str | None:
    if (step := status.next_step) is None:
        return None
    return command(step) if step.action else sentence(step)


def _described(status: "DatabaseStatus") -> str:
    name = f"{status.source_server}:{status.database}" if status.source_server else status.database
    return "\n".join([f"{name}: {status.state}", *(f"  {label:<11}{text}" for label, text in _lines(status))])


def _lines(status: "DatabaseStatus") -> Iterator[tuple[str, str]]:
    blocked = first_few([worded(each.message, each.remedies) for each in status.blockers], 10)
    for place, line in enumerate(blocked):
        yield "" if place else "Found" if status.stage in ("sealed", "finished") else "Blocked", line
    reasons = status.refusal.reasons if status.refusal else ()
    for place, line in enumerate(first_few([worded(each.message, each.remedies) for each in reasons], 10)):
        yield "" if place else "Refused", line
    if status.is_busy:
        yield "Running", "a rehearsal, a cut-over or an undo, or the schema is being completed"
    if status.way_back:
        yield "Way back", _way_back(status.way_back)
    if status.next_step:
        yield "Next", sentence(status.next_step)
    sealed = f", {status.tables_sealed:,} sealed" if status.tables_sealed else ""
    yield "Tables", f"{status.tables_loaded:,} of {status.tables:,} loaded{sealed}"
    total = (
        "" if status.rows is None else f" of {'about ' if status.stage == 'loading' else ''}{status.rows:,}"
    )
    left = "" if status.seconds_left is None else f", about {duration(status.seconds_left)} left"
    yield "Rows", f"{status.rows_loaded:,}{total} loaded{left}"
    if status.stage not in ("sealed", "finished"):
        stale = status.staleness_seconds
        yield "Staleness", "not every table has been checked yet" if stale is None else duration(stale)
        yield "Set aside", counted(status.rows_set_aside)
    counts = f"{status.objects_done} done, {status.objects_left} left, {status.objects_by_hand} by hand"
    waiting = f". The seal installs {status.objects_at_cutover} of those left" * bool(
        status.objects_at_cutover
    )
    yield "Schema", "no objects added yet" if status.objects_done is None else counts + waiting
    if status.routines:
        yield "Routines", str(status.routines)
    if excluded := status.excluded + status.excluded_objects:
        yield "Excluded", ", ".join(first_few(excluded, 10))
    yield "Last proof", _last_proof(status)


def _way_back(way_back: "WayBackStatus") -> str:
    lag = f"SQL Server is {duration(way_back.lag_seconds)} behind"
    if way_back.error:
        return worded(f"failing, and {lag}. {way_back.error}", way_back.remedies)
    return lag if way_back.has_login else f"nothing is written back, as {way_back.setting} is not set"


def _last_proof(status: "DatabaseStatus") -> str:
    if (proof := status.last_proof) is None:
        return "none"
    ago = f"{duration(status.proof_age_seconds or 0)} ago"
    if proof.is_check:
        return f"check for late writers {ago}: {'passed' if proof.outcome == 'sealed' else 'failed'}"
    downtime = proof.estimated_downtime_seconds
    estimate = f", with a downtime of about {duration(max(1, downtime))}" if downtime is not None else ""
    kind = "rehearsal" if proof.rehearsal else "cut-over"
    return f"{kind} {ago}: {proof.outcome}{estimate}"
