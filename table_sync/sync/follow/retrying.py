"""Tries rows that are set aside again, by their keys, and tells those that only wait from those that fail."""

from collections.abc import Iterable
from datetime import datetime

from table_sync.model.columns import TableName
from table_sync.planning.sides import Sides
from table_sync.registry import rows_set_aside
from table_sync.registry.blocked_rows import mark_waiting
from table_sync.registry.history import last_whole_passes
from table_sync.registry.key_ranges import NEVER
from table_sync.registry.rows_set_aside import Totals
from table_sync.sync.follow.mender import Mender
from table_sync.sync.follow.related import Related
from table_sync.sync.state.recorder import Recorder

_ROUNDS = 10


def retry(mender: Mender, set_aside: Totals) -> None:
    """Goes on for as long as it helps, so that many rows which will never fit cost a pass little."""
    plan, started_at = mender.sides.plan, mender.recorder.lease.started_at
    for _ in range(1 + set_aside.count // mender.sides.limits.most_retried_in_vain):
        if not _has_written(mender, started_at) and not mender.options.full:
            break
        if mender.is_out_of_time:
            mender.is_behind = True
            return
    # A row can wait for another of the same table: its parent, or the last holder of a unique value.
    may_be_freed = (
        set_aside.blocked and mender.tally.rows_written and (plan.is_mirror or plan.target.refers_to_itself)
    )
    for _ in range(_ROUNDS if may_be_freed else 0):
        if not _has_written(mender, None) or mender.is_out_of_time:
            return


def note_who_waits(sides: Sides, recorder: Recorder, related: Related) -> None:
    plan, started_at = sides.plan, recorder.lease.started_at
    own = plan.target.name
    parents = [key for key in related.foreign_keys if key.child == own]
    children = [key.child for key in related.foreign_keys if key.parent == own]
    running = [
        each
        for each in related.writing_to([*children, *(key.parent for key in parents)])
        if each.worker_enabled
    ]
    with recorder.recording() as connection:
        passes = last_whole_passes(connection, [each.id for each in running], started_at)
        passes[recorder.worker_id] = started_at

        def last_pass(tables: Iterable[TableName], *, must_delete: bool = False) -> datetime | None:
            able = (each for each in related.writing_to(tables) if each in running)
            return min(
                (passes.get(each.id, NEVER) for each in able if each.mode != "append" or not must_delete),
                default=None,
            )

        by_column = {
            pair.source.name: moment
            for pair in plan.pairs
            if (moment := last_pass(key.parent for key in parents if key.columns[0] == pair.target.name))
        }
        mark_waiting(connection, recorder.worker_id, by_column, last_pass(children, must_delete=True))


def _has_written(mender: Mender, tried_before: datetime | None) -> bool:
    recorder, written = mender.recorder, mender.tally.rows_written
    with recorder.reading() as connection:
        keys = rows_set_aside.longest_untried(
            connection, recorder.worker_id, mender.sides.limits.most_retried_in_vain, tried_before
        )
    as_array = mender.sides.plan.key_kind.array
    mender.mend_in_ranges({key: as_array(keys[key]) for key in keys.keys() - mender.held_back.keys()})
    return mender.tally.rows_written > written
