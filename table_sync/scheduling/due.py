"""Which workers are due, and which of them a tick starts."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import sqlalchemy as sa

from table_sync.model.workers import Worker
from table_sync.registry.leases import running_passes
from table_sync.registry.tables.workers import workers
from table_sync.registry.workers import read_workers


@dataclass(frozen=True)
class Schedule:
    """The workers at one moment of the database's clock."""

    now: datetime
    workers: list[Worker]
    running: frozenset[int]


def read_schedule(engine: sa.Engine) -> Schedule:
    # Leases come first: a pass that ends in between then counts as running, never as still due.
    running = frozenset(holder.worker_id for holder in running_passes(engine))
    with engine.connect() as connection:
        now = connection.execute(sa.select(sa.func.now())).scalar_one()
        return Schedule(now, read_workers(connection), running)


@dataclass(frozen=True)
class Turn:
    """A worker's next pass, by the database's clock."""

    worker: Worker
    due: datetime
    now: datetime


def next_turn(engine: sa.Engine, worker_id: int) -> Turn | None:
    """None for a worker that is paused, sealed or removed."""
    query = sa.select(workers, sa.func.now().label("now")).where(workers.c.id == worker_id)
    with engine.connect() as connection:
        row = connection.execute(query).mappings().first()
    if row is None:
        return None
    worker = Worker.model_validate(dict(row))
    return Turn(worker, due, row["now"]) if (due := due_at(worker)) else None


def due_at(worker: Worker) -> datetime | None:
    if not worker.worker_enabled or worker.sealed_at is not None:
        return None
    last = worker.last_run_finished_at or worker.last_run_started_at
    if last is None:
        return worker.created_at
    return last if worker.catching_up else last + timedelta(seconds=worker.interval_seconds)


def is_loading(worker: Worker) -> bool:
    """Whether the schedule still owes the worker's table many of its rows."""
    return due_at(worker) is not None and (worker.catching_up or worker.last_run_finished_at is None)


def workers_to_start(
    schedule: Schedule,
    queued: Collection[int],
    *,
    limit: int,
    max_passes: int,
    look_ahead: timedelta = timedelta(0),
    parents: Mapping[int, Collection[int]] | None = None,
) -> list[Worker]:
    """The workers that are due within `look_ahead`, in the order in which to serve them.

    Both limits hold for each source server by itself, so one that is down or busy delays no other.

    A worker waits while one of its `parents`, which must form no cycle, is loading: its foreign keys
    would only have its rows set aside.
    """
    busy = schedule.running.union(queued)
    by_due_time = sorted(
        (due, worker.id, worker)
        for worker in schedule.workers
        if worker.id not in busy and (due := due_at(worker)) and due <= schedule.now + look_ahead
    )
    loading = {worker.id for worker in schedule.workers if is_loading(worker)}
    due_workers = [w for _, _, w in by_due_time if loading.isdisjoint((parents or {}).get(w.id, ()))]
    starting = []
    for server in dict.fromkeys(worker.source_server for worker in due_workers):
        own = replace(schedule, workers=[w for w in schedule.workers if w.source_server == server])
        own_due = [worker for worker in due_workers if worker.source_server == server]
        starting += _within_limits(own, own_due, queued, limit, max_passes)
    return starting


def _within_limits(
    schedule: Schedule, due_workers: list[Worker], queued: Collection[int], limit: int, max_passes: int
) -> list[Worker]:
    """The longest overdue go first, so none starves.

    But a quarter of the places go to the shortest intervals, or a wave of slow workers would cost a quick one
    several turns.
    """
    busy = schedule.running.union(queued)
    # Long loads leave one slot to everyone else.
    long_loads = sum(worker.catching_up for worker in schedule.workers if worker.id in busy)
    free_for_loads = max(0, max(1, max_passes - 1) - long_loads)
    held_back = {worker.id for worker in [w for w in due_workers if w.catching_up][free_for_loads:]}
    ready = [worker for worker in due_workers if worker.id not in held_back]

    quickest = sorted(ready, key=lambda worker: worker.interval_seconds)[: limit // 4]
    waiting = _waiting_for_slots(schedule, queued)
    if len(waiting) > 2 * max_passes:
        # A new run would only compete with older ones for the slots, so only quicker workers get one.
        shortest = min(worker.interval_seconds for worker in waiting)
        return [worker for worker in quickest if worker.interval_seconds < shortest]
    return [*quickest, *(worker for worker in ready if worker not in quickest)][:limit]


def _waiting_for_slots(schedule: Schedule, queued: Collection[int]) -> list[Worker]:
    not_begun = (w for w in schedule.workers if w.id in queued and w.id not in schedule.running)
    return [worker for worker in not_begun if (due := due_at(worker)) and due <= schedule.now]
