"""The two ends of a way back: the undo, which returns tables to SQL Server, and the finish."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import sqlalchemy as sa

from table_sync.model.counts import counted
from table_sync.model.errors import Refused, RowferryError
from table_sync.model.moves import DatabaseKey
from table_sync.model.progress import Meter, OnProgress
from table_sync.model.remedies import by_action
from table_sync.model.servers import way_back_setting
from table_sync.model.workers import Worker
from table_sync.move.cutover import chosen_workers
from table_sync.move.results import Undone
from table_sync.move.scope import Place, places_of
from table_sync.move.writing_back import AS_SCRIPT, failure_of, recorded, writer_for
from table_sync.planning.databases import Databases
from table_sync.registry.gate import require_open_gate
from table_sync.registry.move_leases import MoveLease, moves_leased
from table_sync.registry.moves import change_moves, read_move, unseal_workers
from table_sync.registry.proofs import drop_proofs
from table_sync.registry.way_back import end_way_backs, read_standings, with_entries
from table_sync.schema.sealing import unseal_schema
from table_sync.source.design import read_design
from table_sync.way_back.moment import keep_writers_out, read_versions
from table_sync.way_back.records import Amendment, amendment
from table_sync.way_back.results import WriteBack
from table_sync.way_back.tables import Table
from table_sync.way_back.writing import Options, Writer, Written, read_sealed

_DISCARD = by_action("To return without Postgres's changes", "cutover", None, "all", "undo", "discard")
_WRITTEN_TO = (
    "Postgres was written to during the undo, so the tables stay sealed. Nothing is lost. "
    "Stop the application's writes, and undo again."
)


@dataclass(frozen=True)
class _Return:
    """What one database's undo has done before its seal is lifted."""

    amendments: Sequence[Amendment] = ()
    write_backs: Sequence[WriteBack] = ()
    # What the targets must still be like when the seal is lifted.
    versions: Mapping[Table, str] = field(default_factory=dict)
    counters: Sequence[str] = ()


def undo_cutover(
    databases: Databases, worker_ids: Sequence[int], on_progress: OnProgress = None, *, discard: bool = False
) -> Undone:
    """The workers come back paused. With `discard`, nothing is written back, and nothing compared."""
    require_open_gate(databases.target)
    meter, level = Meter(on_progress), _give_up if discard else _level
    with moves_leased(databases.target, chosen_workers(databases, worker_ids, whole=False)) as lease:
        sealed = [each for each in chosen_workers(databases, worker_ids, whole=False) if each.sealed_at]
        _refuse_finished(databases, sealed)
        returns = [
            level(databases, list(filter(place.holds, sealed)), lease, meter) for place in places_of(sealed)
        ]
        meter.start("Lifting the seal")
        with databases.target.begin() as connection:
            lease.renew(connection)
            _refuse_written_to(
                connection, {table: was for each in returns for table, was in each.versions.items()}
            )
            opened = unseal_workers(connection, [worker.id for worker in sealed])
            end_way_backs(connection, opened)
            unseal_schema(connection, opened)
            for amended in (amended for each in returns for amended in each.amendments):
                amended.store(connection)
            keys = map(DatabaseKey.of, sealed)
            change_moves(connection, keys, lambda move, own: move.after_undo(opened, own, discards=discard))
    return Undone(
        workers=chosen_workers(databases, worker_ids, whole=False),
        write_backs=[result for each in returns for result in each.write_backs],
        counters=[statement for each in returns for statement in each.counters],
    )


def finish_cutover(databases: Databases, worker_ids: Sequence[int]) -> list[Worker]:
    """Of the workers' whole databases. The tables stay sealed for good."""
    require_open_gate(databases.target)
    named = chosen_workers(databases, worker_ids, whole=False)
    with moves_leased(databases.target, named) as lease:
        workers = chosen_workers(databases, worker_ids, whole=True)
        if unsealed := next((each for each in workers if not each.sealed_at), None):
            raise Refused(f"{unsealed.source_name} is not sealed, so there is no cut-over to finish.")
        if len(workers) > len(named):
            raise Refused(
                "A way back ends for a whole database, and only some of its workers were named.",
                None,
                by_action("To finish them all", "cutover", None, "all", "finish"),
            )
        ids = [worker.id for worker in workers]
        with databases.target.begin() as connection:
            lease.renew(connection)
            end_way_backs(connection, ids)
            drop_proofs(connection, ids)
            change_moves(connection, map(DatabaseKey.of, workers), lambda move, own: move.after_finish(own))
    return workers


def _refuse_finished(databases: Databases, sealed: Sequence[Worker]) -> None:
    with databases.target.connect() as connection:
        for place in places_of(sealed):
            own = list(filter(place.holds, sealed))
            if read_move(connection, *place).with_way_back(own) != own:
                raise Refused(f"The cut-over of {place} is finished, so it can't be undone any more.")


def _level(databases: Databases, workers: Sequence[Worker], lease: MoveLease, meter: Meter) -> _Return:
    """Writes back what was captured, and then compares every row, as if nothing had been."""
    [place], ids = places_of(workers), [worker.id for worker in workers]
    has_login = databases.way_back_url(place.server) is not None
    with writer_for(databases, place, lease, meter) as writer:
        if has_login:
            results = [_whole(recorded(writer, Options())).result]
            last = _whole(recorded(writer, Options(returning=ids)))
            if last.result.rows:
                raise RowferryError(_WRITTEN_TO)
        else:
            results, last = [], replace(writer, workers=workers).write_back(Options("confirm", returning=ids))
            _refuse_unwritten(place, last.result)
        amendments = _amendments(writer, [last.tables[key] for key in ids])
    versions = {last.tables[key]: was for key, was in last.versions.items()}
    return _Return(amendments, [*results, last.result], versions, last.counters)


def _give_up(databases: Databases, workers: Sequence[Worker], lease: MoveLease, meter: Meter) -> _Return:
    """Needs no source. Where that is out of reach, a repair makes the records true again."""
    with databases.target.connect() as connection:
        written = with_entries(connection, [worker.id for worker in workers])
    if written:
        with suppress(RowferryError), writer_for(databases, places_of(workers)[0], lease, meter) as writer:
            own = [worker for worker in workers if worker.id in written]
            tables = read_sealed(databases, writer.connection, read_design(writer.session), own).values()
            return _Return(_amendments(writer, [each for each in tables if isinstance(each, Table)]))
    return _Return()


def _whole(written: Written) -> Written:
    if written.result.stops:
        failure = failure_of(written.result)
        raise RowferryError(f"The tables stay sealed. {failure.message}", *failure.remedies, _DISCARD)
    return written


def _refuse_unwritten(place: Place, result: WriteBack) -> None:
    if result.outcome == "level":
        return
    failure = failure_of(result)
    if not result.rows:
        raise RowferryError(f"The tables stay sealed. {failure.message}", *failure.remedies, _DISCARD)
    tables = sum(1 for each in result.tables if each.rows)
    raise RowferryError(
        f"Postgres has {counted(result.rows, 'changed row')} in {counted(tables, 'table')} that {place} lacks, "
        "so the tables stay sealed. "
        f"Set {way_back_setting(place.server)} to a login that may write there, and the undo writes them back.",
        AS_SCRIPT,
        _DISCARD,
    )


def _amendments(writer: Writer, tables: Sequence[Table]) -> list[Amendment]:
    """For those that the application has written to."""
    connection, ids = writer.connection, [table.worker.id for table in tables]
    with connection.begin():
        written, standings = with_entries(connection, ids), read_standings(connection, ids)
    return [
        amendment(table, writer.session, connection, writer.databases.limits)
        for table, key in zip(tables, ids, strict=True)
        if key in written or (key in standings and standings[key].checksum != table.sealed_checksum)
    ]


def _refuse_written_to(connection: sa.Connection, versions: Mapping[Table, str]) -> None:
    keep_writers_out(connection, list(versions))
    if read_versions(connection, [table.plan.target.name for table in versions]) != list(versions.values()):
        raise RowferryError(_WRITTEN_TO)
