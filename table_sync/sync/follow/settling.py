"""Writes rows that block each other in one transaction, across the tables of several workers."""

import graphlib
import logging
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
import sqlalchemy as sa

from table_sync.model.errors import RowferryError
from table_sync.model.keys import KEY, MARK, among, listing_of, without
from table_sync.model.losses import Consent
from table_sync.model.plan import Plan
from table_sync.model.pooling import pooled
from table_sync.model.workers import Worker
from table_sync.planning.sides import Sides, read_both, usable_plan
from table_sync.registry import key_ranges, rows_set_aside
from table_sync.registry.blocked_rows import blocked_workers, hold_idle, leased_workers
from table_sync.registry.reading import reading
from table_sync.registry.records import change_record, read_record
from table_sync.sync.apply.entries import Entry, enter
from table_sync.sync.apply.writing import writing_rows
from table_sync.sync.follow.mending import Done, mend_ranges
from table_sync.sync.observe.keys import absent
from table_sync.sync.state.parents import Parents
from table_sync.sync.state.recorder import Recorder
from table_sync.sync.state.related import Related, read_related
from table_sync.sync.state.run import Run
from table_sync.target.together.changes import Changes, Written
from table_sync.target.together.spooling import on_disk

_PATIENCE_SECONDS, _GIVING_WAY_SECONDS, _POLL_SECONDS = 5.0, 1.0, 0.1

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Blocked:
    """A worker's blocked rows, as the source has them now."""

    worker_id: int
    plan: Plan
    rows: list[pa.RecordBatch]
    absent: pa.Array


def settle(run: Run, done: Done, consent: Consent | None = None) -> Done:
    """Another worker takes part only while no pass of its own runs."""
    recorder, connection, own = run.recorder, run.recorder.connection, run.recorder.worker_id
    if not (workers := _tangled_with(run)):
        return done
    others = {each.id for each in workers} - {own}
    _wait_for_others(recorder, others)
    found = list(_read_blocked(run, workers))
    with writing_rows(run, consent) as rows:
        # Renewing would lock the lease's row against the heartbeat for as long as this takes.
        recorder.lease.confirm(connection)
        held = hold_idle(connection, others) | {own}
        parts = [(each, *_changes(connection, each)) for each in found if each.worker_id in held]
        results = iter(rows.together([changes for _, _, of_one in parts for changes in of_one]))
        for each, keys, of_one in parts:
            counts = _enter(connection, each, keys, [next(results) for _ in of_one])
            if each.worker_id == own:
                rows.counts.update(counts)
            elif counts:
                _credit(connection, each.worker_id, counts)
    settled = {
        range_id for each, keys, _ in parts if each.worker_id == own and rows.counts for range_id in keys
    }
    return mend_ranges(
        run, done, [each for each in recorder.ranges if each.id in settled and not each.has_fingerprint]
    )


def _tangled_with(run: Run) -> list[Worker]:
    """None where the blocked rows only lack their parents."""
    own = run.recorder.worker_id
    with run.recorder.reading() as connection:
        related, tangled = read_related(connection), blocked_workers(connection)
    candidates = (each for each in related.workers if each.id in tangled and each.copying.has_key)
    able = [
        each for each in candidates if each.worker_enabled or not run.options.is_scheduled or each.id == own
    ]
    workers = _tied_to(own, able, related)
    return workers if any(tangled[each.id] for each in workers) or _form_a_cycle(workers, related) else []


def _tied_to(worker_id: int, workers: Sequence[Worker], related: Related) -> list[Worker]:
    """One worker per table, starting from this one and following foreign keys both ways."""
    by_table = {each.target: each for each in sorted(workers, key=lambda each: each.id == worker_id)}
    tied = {table for table, each in by_table.items() if each.id == worker_id}
    links = [
        {key.child, key.parent} for key in related.foreign_keys if {key.child, key.parent} <= by_table.keys()
    ]
    while further := {table for link in links if link & tied for table in link} - tied:
        tied |= further
    return [by_table[table] for table in sorted(tied)]


def _form_a_cycle(workers: Sequence[Worker], related: Related) -> bool:
    tables = {each.target for each in workers}
    parents = {table: [key.parent for key in related.foreign_keys if key.child == table] for table in tables}
    try:
        graphlib.TopologicalSorter(parents).prepare()
    except graphlib.CycleError:
        return True
    return False


def _wait_for_others(recorder: Recorder, worker_ids: set[int]) -> None:
    """Passes that always run at the same moment would else keep each other out for ever."""
    began = time.monotonic()
    while worker_ids:
        with recorder.reading() as connection:
            busy = worker_ids & leased_workers(connection)
        # Of two that wait for each other, the one with the higher id gives way.
        patience = _GIVING_WAY_SECONDS if min(busy, default=0) < recorder.worker_id else _PATIENCE_SECONDS
        if not busy or time.monotonic() - began > patience:
            return
        time.sleep(_POLL_SECONDS)


def _read_blocked(run: Run, workers: Sequence[Worker]) -> Iterator[_Blocked]:
    databases, connection = run.databases, run.recorder.connection
    for worker in workers:
        if worker.id == run.recorder.worker_id:
            yield _blocked(run.sides, worker.id, run.parents)
            continue
        try:
            with databases.source_of(worker.source_server).session(worker.source_database) as session:
                plan = usable_plan(databases, worker, session, *read_both(session, connection, worker))
                blocked = _blocked(
                    Sides(plan, session, connection, run.limits), worker.id, Parents(databases)
                )
        except RowferryError as error:
            # That worker's own pass reports it.
            log.info("Worker %s is left out of a settlement: %s", worker.id, error)
        else:
            yield blocked


def _blocked(sides: Sides, worker_id: int, parents: Parents) -> _Blocked:
    with reading(sides.connection) as connection:
        by_range = rows_set_aside.longest_untried(connection, worker_id, None, None)
    keys = sides.plan.key_kind.array([key for keys in by_range.values() for key in keys])
    found = [keys[:0]]

    def ready() -> Iterator[pa.RecordBatch]:
        for batch in filter(len, sides.reader.batches(keys, sides.range_rows)):
            found.append(batch[KEY])
            held_back = [row.position for row in parents.waiting(sides, batch)]
            yield without(batch, batch[KEY].take(pa.array(held_back, pa.int64())))

    # Each batch takes a temporary table, whose locks last until the commit.
    rows = list(map(on_disk, pooled(ready(), sides.limits.batch_bytes)))
    return _Blocked(
        worker_id, sides.plan, rows, absent(sides, without(listing_of(keys), pa.concat_arrays(found))[KEY])
    )


def _changes(connection: sa.Connection, blocked: _Blocked) -> tuple[dict[int, pa.Array], list[Changes]]:
    """Of the rows that are still blocked once the worker is held: their keys by range, and what to write."""
    plan, as_array = blocked.plan, blocked.plan.key_kind.array
    record = read_record(connection, blocked.worker_id)
    # Its own pass has to come first, which may have a question.
    if record.basis != plan.basis or (record.adopted_up_to is not None and plan.mode.follows_changes):
        return {}, []
    range_ids = list(rows_set_aside.longest_untried(connection, blocked.worker_id, None, None))
    pending = rows_set_aside.pending_in(connection, range_ids)
    recorded = key_ranges.read_with_contents(connection, range_ids)
    keys = {range_id: as_array([row.key for row in pending[range_id]]) for range_id in range_ids}
    every = pa.concat_arrays([as_array([]), *keys.values()])
    delivered = pa.concat_arrays(
        [every[:0], *(among(recorded[key][1].delivered, keys[key])[KEY] for key in keys)]
    )
    passed = as_array([row.key for rows in pending.values() for row in rows if row.is_gone])
    gone = among(listing_of(blocked.absent), passed)[KEY] if plan.mode.follows_changes else every[:0]
    changes = [Changes(plan, None, None, gone)]
    for rows in (among(each, every) for each in blocked.rows):
        changed = on_disk(among(rows, delivered)) if plan.mode.follows_changes else None
        changes.append(Changes(plan, on_disk(without(rows, delivered)), changed, gone[:0]))
    return keys, changes


def _enter(
    connection: sa.Connection,
    blocked: _Blocked,
    keys: dict[int, pa.Array],
    results: Sequence[tuple[Changes, Written]],
) -> Counter[str]:
    stored, gone = [listing_of(blocked.absent[:0])], []
    counts: Counter[str] = Counter()
    for changes, written in results:
        sets = ((changes.new, written.new), (changes.changed, written.changed))
        stored += (
            rows.select([KEY, MARK]).take(places) for rows, places in sets if rows is not None and places
        )
        gone.append(changes.gone.take(pa.array(written.gone, pa.int64())))
        counts.update(
            rows_inserted=len(written.new), rows_updated=len(written.changed), rows_deleted=len(written.gone)
        )
    held = pa.concat_batches(stored)
    done = listing_of(pa.concat_arrays([held[KEY], *gone]))
    shares = ((range_id, among(done, own)[KEY]) for range_id, own in keys.items())
    entries = [Entry(range_id, own, among(held, own), own) for range_id, own in shares]
    enter(connection, blocked.worker_id, blocked.plan.marks, entries)
    return +counts


def _credit(connection: sa.Connection, worker_id: int, counts: Counter[str]) -> None:
    watch = read_record(connection, worker_id).watch
    total = counts + Counter(watch.settled_by_others or {})
    change_record(connection, worker_id, {"watch": replace(watch, settled_by_others=dict(total))})
