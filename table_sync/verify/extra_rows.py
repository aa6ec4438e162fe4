"""Deletes the rows that only the target has, once someone has confirmed their number."""

from collections.abc import Mapping

from table_sync.model.errors import RowferryError
from table_sync.model.progress import Meter, OnProgress
from table_sync.model.workers import Worker
from table_sync.planning.databases import Databases
from table_sync.planning.sides import connected
from table_sync.registry.gate import require_open_gate
from table_sync.registry.leases import leased
from table_sync.registry.workers import get_worker
from table_sync.scheduling.ordering import parents_first, parents_of
from table_sync.sync.passes import refuse_sealed
from table_sync.target.extra_rows import delete_at
from table_sync.verify.differences import find_differences
from table_sync.verify.reading import comparing_sides
from table_sync.verify.results import Verification
from table_sync.verify.side_by_side import sizes_of
from table_sync.verify.verification import Compared, verification_of


def delete_extra(
    databases: Databases, most_deletes: Mapping[int, int], on_progress: OnProgress = None
) -> list[Verification]:
    """Counts afresh. A table with more extra rows than were confirmed for its worker loses none."""
    require_open_gate(databases.target)
    workers = {worker_id: get_worker(databases.target, worker_id) for worker_id in most_deletes}
    for worker in workers.values():
        refuse_sealed(worker)
    meter = Meter(on_progress)
    meter.start("Deleting extra rows", sizes_of(list(workers.values())))
    results = {}
    for worker_id in reversed(parents_first(parents_of(databases.target, list(workers.values())))):
        worker = workers[worker_id]
        try:
            results[worker_id] = _delete_in(databases, worker, most_deletes[worker_id], meter)
        except RowferryError as error:
            results[worker_id] = verification_of(worker, error)
        meter.finish(worker.source_name)
    return [results[worker_id] for worker_id in workers]


def _delete_in(databases: Databases, worker: Worker, most: int, meter: Meter) -> Verification:
    on_progress, named = meter.listener(worker.source_name), databases.limits.sample_keys
    with (
        leased(databases.target, worker.id, None, waits_for_holder=True) as lease,
        connected(databases, worker) as (session, connection),
    ):
        refuse_sealed(get_worker(databases.target, worker.id))
        sides = comparing_sides(databases, worker, session, connection)
        found = find_differences(sides, on_progress, max(most, named))
        before = verification_of(worker, Compared(sides.plan, found))
        if not before.extra:
            return before
        if before.extra > most:
            fault = f"{before.extra:,} rows are extra now, and {most:,} were confirmed, so none was deleted."
            return before.model_copy(update={"error": fault})
        try:
            with connection.begin():
                lease.renew(connection)
                deleted = delete_at(connection, sides.plan.target.name, found.addresses)
        except RowferryError as error:
            return before.model_copy(update={"error": str(error), "remedies": error.remedies})
        after = Compared(sides.plan, find_differences(sides, on_progress, named))
    return verification_of(worker, after).model_copy(update={"extra_deleted": deleted})
