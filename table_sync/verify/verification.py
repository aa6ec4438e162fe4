"""Proves that a worker's two tables are equal, or names the keys where they aren't."""

from collections.abc import Callable, Sequence

from table_sync.model.errors import RowferryError
from table_sync.model.results import PassResult, Progress
from table_sync.model.workers import Worker
from table_sync.planning.databases import Databases
from table_sync.planning.sides import both_sides
from table_sync.registry.gate import require_open_gate
from table_sync.registry.workers import get_worker
from table_sync.scheduling.ordering import pass_each
from table_sync.sync.passes import run_pass
from table_sync.sync.state.options import PassOptions
from table_sync.verify.differences import find_differences
from table_sync.verify.results import Verification


def verify(
    databases: Databases,
    worker_id: int,
    repair: bool = False,
    allow_deletes: bool = False,
    on_progress: Callable[[Progress], None] | None = None,
) -> Verification:
    """Writes nothing, unless `repair` has a pass mend the rows first. A failure to compare is returned."""
    require_open_gate(databases.target)
    return verify_all(
        databases, [get_worker(databases.target, worker_id)], repair, allow_deletes, on_progress
    )[0]


def verify_all(
    databases: Databases,
    workers: Sequence[Worker],
    repair: bool,
    allow_deletes: bool,
    on_progress: Callable[[Progress], None] | None,
) -> list[Verification]:
    mended = {}
    if repair:
        options = PassOptions(repair=True, allow_deletes=allow_deletes, waits_for_holder=True)
        results = pass_each(
            databases.target, workers, lambda each: run_pass(databases, each.id, options, on_progress)
        )
        mended = {result.worker_id: result for result in results}
    return [verify_after(databases, worker.id, mended.get(worker.id), on_progress) for worker in workers]


def verify_after(
    databases: Databases,
    worker_id: int,
    mended: PassResult | None,
    on_progress: Callable[[Progress], None] | None,
    *,
    is_source_still: bool = False,
) -> Verification:
    worker = get_worker(databases.target, worker_id)
    try:
        with both_sides(databases, worker) as sides:
            found = find_differences(sides, on_progress, is_source_still=is_source_still)
    except RowferryError as error:
        return Verification(worker_id=worker_id, equal=False, error=str(error), remedies=error.remedies)
    samples = {
        "missing": found.missing.sample,
        "extra": found.extra.sample,
        "different": found.different.sample,
    }
    equal = not (found.missing.count or found.extra.count or found.different.count)
    return Verification(
        worker_id=worker_id,
        equal=equal,
        missing=found.missing.count,
        extra=found.extra.count,
        different=found.different.count,
        sample_keys=[key for sample in samples.values() for key in sample],
        samples=samples,
        not_yet_copied=found.not_yet_copied,
        rows_compared=found.rows_compared,
        rows_repaired=mended.rows_inserted + mended.rows_updated + mended.rows_deleted if mended else 0,
        error=mended.error if mended and not equal else None,
        remedies=mended.remedies if mended and not equal else (),
    )
