"""Write-backs of whole databases: by hand or on the schedule, with what their state and the admins hear of them."""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime

import sqlalchemy as sa

from table_sync.model.errors import PassRunning, Refused, RowferryError
from table_sync.model.moves import DatabaseKey, Failure, Move
from table_sync.model.progress import Meter, OnProgress
from table_sync.model.remedies import by_action
from table_sync.model.servers import split_database, way_back_setting
from table_sync.model.workers import Worker
from table_sync.move.results import WayBackStatus
from table_sync.move.scope import Place, places_of
from table_sync.planning.databases import Databases
from table_sync.registry.gate import require_open_gate
from table_sync.registry.move_leases import MoveLease, held_moves, moves_leased
from table_sync.registry.moves import change_moves, read_move
from table_sync.registry.notifications import notify_of_error, notify_of_recovery
from table_sync.registry.reading import reading
from table_sync.registry.webhook import post_notification
from table_sync.registry.workers import read_workers
from table_sync.way_back.results import WriteBack
from table_sync.way_back.writing import Options, Writer, Written, session_for

AS_SCRIPT = by_action("To get the changes as T-SQL for a DBA", "write-back", None, "script=way-back.sql")
_STOPS_NAMED = 5


def with_way_back(databases: Databases, named: str | None = None) -> list[Place]:
    """The databases that have sealed tables and aren't finished, or the one of them that is named."""
    require_open_gate(databases.target)
    with databases.target.connect() as connection, reading(connection):
        workers = read_workers(connection)
        places = [place for place, _, _ in _open_ways(connection, workers)]
    if named is not None:
        server, database = split_database(named, databases.source_names)
        wanted = (server, database.casefold())
        workers = [worker for worker in workers if DatabaseKey.of(worker) == wanted]
        places = [place for place in places if place in places_of(workers)]
    if not places and any(worker.sealed_at for worker in workers):
        raise Refused("The cut-over is finished, so it has no way back any more.")
    if not places:
        raise Refused(
            f"No table{f' of {named}' if named else ''} is sealed, so there is nothing to write back."
        )
    return places


def write_back(
    databases: Databases,
    place: Place,
    on_progress: OnProgress = None,
    *,
    dry_run: bool = False,
    as_script: bool = False,
    overwrite: bool = False,
    leave: Sequence[str] = (),
) -> tuple[WriteBack, str | None]:
    """Also gives the script, where one was asked for and nothing stops it."""
    options = Options("count" if dry_run else "script" if as_script else "write", overwrite, leave)
    if options.how == "write" and databases.way_back_url(place.server) is None:
        raise Refused(
            f"{way_back_setting(place.server)} is not set, so rowferry can't write to SQL Server. "
            "Set it to a login that may.",
            None,
            AS_SCRIPT,
        )
    workers = _sealed_of(databases, place)
    with moves_leased(databases.target, workers, is_write_back=True) as lease, ExitStack() as stack:
        with _noting_errors(databases, workers, options):
            writer = stack.enter_context(writer_for(databases, place, lease, Meter(on_progress)))
        written = recorded(writer, options)
    return written.result, written.script


@contextmanager
def writer_for(databases: Databases, place: Place, lease: MoveLease, meter: Meter) -> Iterator[Writer]:
    # Read under the lease, as an undo may have come first.
    workers = _sealed_of(databases, place)
    with session_for(databases, workers[0]) as session, databases.working_connection() as connection:
        yield Writer(databases, workers, session, connection, meter, lease.renew)


def recorded(writer: Writer, options: Options) -> Written:
    """Writes back, and lets the database's state know how that went."""
    started = time.monotonic()
    with _noting_errors(writer.databases, writer.workers, options):
        written = writer.write_back(options)
    if options.how == "write":
        failure = failure_of(written.result) if written.result.stops else None
        _record(writer.databases, writer.workers, started, written, failure)
    return written


def failure_of(result: WriteBack) -> Failure:
    stops = result.stops[:_STOPS_NAMED]
    more = f" {result.stop_count - len(stops):,} more stop it." * (result.stop_count > len(stops))
    remedies = dict.fromkeys(remedy for stop in stops for remedy in stop.remedies)
    message = f"Nothing was written back. {' '.join(map(str, stops))}{more}"
    return Failure(message=message.replace("\0", "\ufffd"), remedies=tuple(remedies))


def due_for_write_back(databases: Databases) -> list[Place]:
    now = datetime.now(UTC)
    with databases.target.connect() as connection, reading(connection):
        return [
            place
            for place, move, workers in _open_ways(connection, read_workers(connection))
            if databases.way_back_url(place.server)
            and move.way_back.is_due(now, databases.source_share)
            and not held_moves(connection, [DatabaseKey.of(workers[0])])
        ]


def run_due_write_backs(databases: Databases) -> list[WriteBack | Failure]:
    outcomes: list[WriteBack | Failure] = []
    for place in due_for_write_back(databases):
        try:
            result, _ = write_back(databases, place)
        except PassRunning:
            continue
        except RowferryError as error:
            outcomes.append(Failure(message=str(error), remedies=error.remedies))
        else:
            outcomes.append(failure_of(result) if result.stops else result)
    return outcomes


def way_back_statuses(databases: Databases) -> dict[Place, WayBackStatus]:
    with databases.target.connect() as connection, reading(connection):
        ways = list(_open_ways(connection, read_workers(connection)))
    return {
        place: status
        for place, move, workers in ways
        if (status := way_back_status(databases, move, workers))
    }


def way_back_status(databases: Databases, move: Move, workers: Sequence[Worker]) -> WayBackStatus | None:
    """None for a database that has no way back: none of its tables is sealed, or it is finished."""
    if not (sealed := move.with_way_back(workers)):
        return None
    state, server = move.way_back, sealed[0].source_server
    level_at = state.level_at or min(worker.sealed_at for worker in sealed if worker.sealed_at)
    return WayBackStatus(
        setting=way_back_setting(server),
        has_login=databases.way_back_url(server) is not None,
        lag_seconds=max(0, (datetime.now(UTC) - level_at).total_seconds()),
        error=state.failure.message if state.failure else None,
        remedies=state.failure.remedies if state.failure else (),
    )


def _open_ways(
    connection: sa.Connection, workers: Sequence[Worker]
) -> Iterator[tuple[Place, Move, list[Worker]]]:
    for place in places_of(worker for worker in workers if worker.sealed_at):
        move = read_move(connection, *place)
        if sealed := move.with_way_back(list(filter(place.holds, workers))):
            yield place, move, sealed


def _sealed_of(databases: Databases, place: Place) -> list[Worker]:
    with databases.target.connect() as connection, reading(connection):
        for _, _, sealed in _open_ways(connection, list(filter(place.holds, read_workers(connection)))):
            return sealed
    raise PassRunning(f"The cut-over of {place} has just been undone or finished.")


@contextmanager
def _noting_errors(databases: Databases, workers: Sequence[Worker], options: Options) -> Iterator[None]:
    started = time.monotonic()
    try:
        yield
    except RowferryError as error:
        # Neither a mistyped name nor an undo that came first is a failure of the way back.
        is_own = not isinstance(error, PassRunning) and getattr(error, "field", None) != "leave"
        if options.how == "write" and is_own:
            with suppress(RowferryError):
                _record(
                    databases, workers, started, None, Failure(message=str(error), remedies=error.remedies)
                )
        raise


def _record(
    databases: Databases,
    workers: Sequence[Worker],
    started: float,
    written: Written | None,
    failure: Failure | None,
) -> None:
    worker, news = workers[0], None
    key, seconds = DatabaseKey.of(worker), time.monotonic() - started

    def change(move: Move, _: Sequence[Worker]) -> Move:
        move = move.after_trying_back(datetime.now(UTC), seconds, failure)
        if written is None or failure:
            return move
        has_written = written.result.outcome == "written"
        return move.after_write_back(written.result.as_of, written.new_origin, has_written=has_written)

    with databases.target.begin() as connection:
        before = read_move(connection, *key).way_back.failure
        change_moves(connection, [key], change)
        if failure and (before is None or _gist(before) != _gist(failure)):
            named = (each for each in workers if each.source_name in failure.message)
            news = notify_of_error(
                connection, next(named, worker), f"failed its write-back: {failure.message}"
            )
        elif before and not failure:
            news = notify_of_recovery(connection, worker, "is written back to SQL Server again.")
    if news and databases.webhook_url:
        post_notification(databases.webhook_url, news.message)


def _gist(failure: Failure) -> str:
    """Further rows and other keys are no news."""
    return ". ".join(re.sub(r"key .*?(?=, column |: )|\d", "", failure.message).split(". ")[:2]).rstrip(".")
