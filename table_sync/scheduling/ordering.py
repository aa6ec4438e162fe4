"""Runs several workers so that foreign keys in the target are met."""

from collections.abc import Callable, Sequence

import sqlalchemy as sa

from table_sync.model.columns import TableName
from table_sync.model.results import WORK_DONE, PassResult
from table_sync.model.workers import Worker
from table_sync.target.catalog import foreign_keys

_ROUNDS_THERE_AND_BACK = 2


def parents_of(engine: sa.Engine, workers: Sequence[Worker]) -> dict[int, set[int]]:
    """For each worker, those among `workers` whose target its own target refers to."""
    by_table = {TableName(worker.target_schema, worker.target_table): worker.id for worker in workers}
    parents: dict[int, set[int]] = {worker.id: set() for worker in workers}
    with engine.connect() as connection:
        for key in foreign_keys(connection):
            if key.child in by_table and key.parent in by_table and key.child != key.parent:
                parents[by_table[key.child]].add(by_table[key.parent])
    return parents


def parents_first(parents: dict[int, set[int]]) -> list[int]:
    """Keeps the given order where foreign keys leave it open. A cycle is cut where it closes."""
    ordered: list[int] = []
    seen: set[int] = set()

    def visit(worker_id: int) -> None:
        if worker_id not in seen:
            seen.add(worker_id)
            for parent in sorted(parents[worker_id]):
                visit(parent)
            ordered.append(worker_id)

    for worker_id in parents:
        visit(worker_id)
    return ordered


def pass_each(
    engine: sa.Engine, workers: Sequence[Worker], run: Callable[[Worker], PassResult]
) -> list[PassResult]:
    """Parents before children. A worker that set rows aside runs again once a neighbour has written.

    A parent's deletes wait for its children's, and a child's new rows for its parent's.
    """
    by_id = {worker.id: worker for worker in workers}
    parents = parents_of(engine, workers)
    order = parents_first(parents)
    results: dict[int, PassResult] = {}
    may_be_unblocked: set[int] = set()
    for worker_id in [*order, *[*reversed(order), *order] * _ROUNDS_THERE_AND_BACK]:
        earlier = results.get(worker_id)
        if earlier is not None and not (earlier.rows_rejected and worker_id in may_be_unblocked):
            continue
        may_be_unblocked.discard(worker_id)
        result = run(by_id[worker_id])
        if result.rows_deleted or result.rows_updated:
            may_be_unblocked |= parents[worker_id]
        if result.rows_inserted or result.rows_updated:
            may_be_unblocked |= {child for child in parents if worker_id in parents[child]}
        results[worker_id] = result if earlier is None else _added_up(earlier, result)
    return list(results.values())


def _added_up(first: PassResult, second: PassResult) -> PassResult:
    totals = {name: getattr(first, name) + getattr(second, name) for name in WORK_DONE}
    return second.model_copy(update={**totals, "previous_target_max_pk": first.previous_target_max_pk})
