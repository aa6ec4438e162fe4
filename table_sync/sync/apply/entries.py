"""Enters written rows in the record, in their own transaction, and closes the ranges that were at work."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import pyarrow as pa
import sqlalchemy as sa

from table_sync.model import fingerprints
from table_sync.model.groups import groups_of
from table_sync.model.keys import KEY, Key, Marks, among, diff, listing_of, without
from table_sync.model.record import Contents, KeyRange, RangeState
from table_sync.model.set_aside import SetAside
from table_sync.registry import key_ranges, rows_set_aside
from table_sync.sync.decide.changes import Difference
from table_sync.sync.state.run import Run
from table_sync.target.range_counts import count_ranges

# How many ranges' keys are held in memory.
_RANGES_AT_ONCE = 50


@dataclass(frozen=True)
class Entry:
    """What one transaction did in one range."""

    range_id: int
    # The keys that were written or deleted, and a listing of the written.
    done: pa.Array
    held: pa.RecordBatch
    # Those of them that were set aside until now.
    released: pa.Array
    refused: Sequence[SetAside] = ()
    # Whether the fingerprint can move with the rows. It can't where it includes rows that the record lacks.
    keeps_fingerprint: bool = False
    source_count: int | None = None


def entry_for(found: Difference, done: pa.Array, held: pa.RecordBatch, refused: Sequence[SetAside]) -> Entry:
    released = among(listing_of(found.set_aside), done)[KEY]
    is_same_backlog = not len(released) and {row.key for row in refused} <= {*found.set_aside.to_pylist()}
    keeps_fingerprint = is_same_backlog and not found.is_whole and not len(found.gaps)
    return Entry(found.range.id, done, held, released, refused, keeps_fingerprint, found.source_count)


def enter(
    connection: sa.Connection,
    worker_id: int,
    marks: Marks,
    entries: Sequence[Entry],
    *,
    are_gone: bool = False,
) -> None:
    entries = [each for each in entries if len(each.done) or each.refused]
    for group in groups_of(entries, _RANGES_AT_ONCE):
        recorded = key_ranges.read_with_contents(connection, [each.range_id for each in group])
        changes = {each.range_id: _after(*recorded[each.range_id], each, marks) for each in group}
        key_ranges.change_ranges(connection, changes)
        rows_set_aside.release(
            connection, worker_id, [key for each in group for key in each.released.to_pylist()]
        )
        for each in group:
            rows_set_aside.add(connection, worker_id, each.range_id, each.refused, are_gone=are_gone)


def close(run: Run, differences: Sequence[Difference], refused: Collection[Key]) -> None:
    """Releases the rows that are no longer refused, and stores as checked the ranges that were listed."""
    for group in groups_of(differences, _RANGES_AT_ONCE):
        _close(run, group, refused)


def _close(run: Run, differences: Sequence[Difference], refused: Collection[Key]) -> None:
    free = {
        each.range.id: [key for key in each.set_aside.to_pylist() if key not in refused]
        for each in differences
    }
    at_work = {
        each.range.id: each
        for each in differences
        if each.is_whole or free[each.range.id] or len(each.gaps) or len(each.deletes)
    }
    if not at_work:
        return
    with run.recorder.reading() as connection:
        recorded = key_ranges.read_with_contents(connection, list(at_work))
    whole = [recorded[range_id][0] for range_id, each in at_work.items() if each.is_whole]
    counts = count_ranges(run.sides.target, [(each.span, each.delivered_count) for each in whole])
    target_counts = {each.id: count for each, count in zip(whole, counts, strict=True)}
    refused_keys, changes = run.plan.key_kind.array(list(refused)), {}
    for range_id, each in at_work.items():
        now, contents = recorded[range_id]
        is_unfinished = len(without(among(contents.delivered, each.deletes), refused_keys)) > 0
        if each.is_whole and not is_unfinished:
            changes[range_id] = _checked(run, each, contents, refused_keys) | {
                "target_count": target_counts[range_id]
            }
        elif is_unfinished or free[range_id] or len(each.gaps):
            changes[range_id] = {
                "state": now.state.at_least(RangeState.UNLISTED),
                "source_count": each.source_count,
            }
    with run.recorder.recording() as connection:
        rows_set_aside.release(
            connection, run.recorder.worker_id, [key for keys in free.values() for key in keys]
        )
        key_ranges.change_ranges(connection, changes)


def _after(before: KeyRange, contents: Contents, entry: Entry, marks: Marks) -> dict[str, object]:
    was_held = among(contents.delivered, entry.done)
    values: dict[str, object] = {
        "source_count": before.source_count if entry.source_count is None else entry.source_count,
        "target_count": max(0, before.target_count + len(entry.held) - len(was_held)),
    }
    if entry.keeps_fingerprint and before.has_fingerprint:
        rest = fingerprints.taken_from(before.fingerprint, fingerprints.of(marks, was_held))
        values["fingerprint"] = fingerprints.added(rest, fingerprints.of(marks, entry.held))
    else:
        values["state"] = before.state.at_least(RangeState.UNLISTED)
    return values | key_ranges.stored(contents.after(entry.done, entry.held)) if len(entry.done) else values


def _checked(run: Run, found: Difference, contents: Contents, refused: pa.Array) -> dict[str, object]:
    # A row can change or go between its listing and its write.
    missed = diff(without(pa.concat_batches([found.new, found.changed]), refused), contents.delivered)
    is_as_listed = not len(missed.new) and not (run.plan.marks is not Marks.NONE and len(missed.changed))
    values: dict[str, object] = {
        "state": RangeState.SETTLED if is_as_listed else RangeState.UNLISTED,
        "unfilled_columns": [],
        "fingerprint": found.fingerprint,
        "source_count": found.source_count,
        "checked_at": run.recorder.now,
    }
    if found.range.state is RangeState.UNCOMPARED and len(among(found.changed, refused)):
        values |= {"state": RangeState.UNCOMPARED, "unfilled_columns": found.range.unfilled_columns}
    if len(contents.gaps) and run.plan.settings.gaps != "leave":
        values |= key_ranges.stored(
            Contents(contents.delivered, among(listing_of(contents.gaps), found.gaps)[KEY])
        )
    return values
