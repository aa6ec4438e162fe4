"""Notices a source table that was emptied and hands out its keys again."""

from dataclasses import replace

from table_sync.model.errors import RowferryError
from table_sync.model.keys import Key, Span
from table_sync.model.remedies import by_action
from table_sync.planning.sides import Sides
from table_sync.registry import key_ranges
from table_sync.registry.key_ranges import NEVER, KeyRange, Record
from table_sync.sync.state.recorder import Recorder
from table_sync.target.comparer import compare

_SAMPLE_ROWS = 1000


def refuse_while_reseeded(
    sides: Sides, recorder: Recorder, record: Record, ranges: list[KeyRange], *, is_allowed: bool
) -> Record:
    """A source that once looked reseeded stops the passes until it shows that it only lost rows."""
    old_highest = record.reseeded_below
    if old_highest is None:
        return record
    if ranges and not (sides.plan.is_mirror or is_allowed or _carries_on_from(sides, old_highest)):
        raise _reseeded(sides, recorder, old_highest)
    return _note(recorder, record, None)


def refuse_shrunk_source(
    sides: Sides,
    recorder: Recorder,
    record: Record,
    ranges: list[KeyRange],
    ceiling: Key | None,
    *,
    is_allowed: bool,
) -> None:
    """A reseeded table hands out keys again, and append mode would take the new rows for delivered."""
    if ranges and not (sides.plan.is_mirror or is_allowed) and _has_shrunk(sides, ranges, ceiling):
        _note(recorder, record, int(ranges[-1].high))
        raise _reseeded(sides, recorder, int(ranges[-1].high))


def _note(recorder: Recorder, record: Record, old_highest: int | None) -> Record:
    record = replace(record, reseeded_below=old_highest)
    with recorder.recording() as connection:
        key_ranges.write_record(connection, recorder.worker_id, record)
    return record


def _reseeded(sides: Sides, recorder: Recorder, old_highest: int) -> RowferryError:
    return RowferryError(
        f"{sides.plan.source} looks reseeded: it lost most of its rows, and its highest key fell below "
        f"{old_highest}. Empty {sides.plan.target.name} to copy it afresh.",
        by_action(
            "If rows were only deleted, and with nothing deleted in the target",
            "sync",
            recorder.worker_id,
            "full",
            "allow_deletes",
        ),
    )


def _has_shrunk(sides: Sides, ranges: list[KeyRange], ceiling: Key | None) -> bool:
    if ceiling is not None and int(ceiling) >= int(ranges[-1].high):
        return False
    from_key = sides.plan.settings.from_key
    # A range may have been counted before --from-key was raised into it.
    known = sum(
        each.source_count
        if from_key is None
        else min(each.source_count, max(0, int(each.high) - from_key + 1))
        for each in ranges
        # Or under another filter.
        if not (sides.plan.settings.row_filter and each.checked_at == NEVER)
    )
    half = min((known + 1) // 2, sides.limits.rows_counted_every_pass)
    return half > 0 and sides.reader.count_page(Span(), half)[0] < half


def _carries_on_from(sides: Sides, old_highest: int) -> bool:
    """Whether its keys have reached that one again, and the old keys still hold the old rows."""
    ceiling = sides.reader.last_key()
    if ceiling is None or int(ceiling) < old_highest:
        return False
    sample = next(sides.reader.pages(Span(high=old_highest), _SAMPLE_ROWS)).batch
    return not len(sample) or len(compare(sides.target, sample).different) * 2 < len(sample)
