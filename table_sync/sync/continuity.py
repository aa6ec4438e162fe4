"""Checks that each side still carries on from where the record left it."""

from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from table_sync.model.errors import RowferryError
from table_sync.model.keys import KEY, Key, Span
from table_sync.model.remedies import by_action
from table_sync.planning.sides import Sides
from table_sync.registry import key_ranges, load_ranges
from table_sync.registry.key_ranges import NEVER, Contents, KeyRange, Record
from table_sync.sync.load.copying import TargetAtStart
from table_sync.sync.state.recorder import Recorder
from table_sync.target.comparer import compare

_SAMPLE_ROWS = 1000


def follow_target(sides: Sides, recorder: Recorder) -> tuple[TargetAtStart, list[KeyRange]]:
    """Forgets what is recorded above the target's maximum, so a truncated or restored table fills again."""
    # The record is read first. A batch that a helper commits in between then looks like no loss.
    with recorder.recording() as connection:
        ranges = key_ranges.read_ranges(connection, recorder.worker_id)
        newest = _newest_recorded_key(connection, ranges)
    found = _target_now(sides)
    highest = found.highest
    if newest is None:
        return found, ranges
    is_emptied = highest is None if isinstance(newest, int) else found.is_empty
    if not is_emptied and (highest is None or int(newest) <= highest):
        return found, ranges
    with recorder.recording() as connection:
        load_ranges.free_all(connection, recorder.worker_id)
        if highest is None:
            key_ranges.forget_all(connection, recorder.worker_id)
        else:
            _cut_off_above(recorder, highest)
        ranges = key_ranges.read_ranges(connection, recorder.worker_id)
    # Rows that helpers wrote meanwhile were forgotten too, and must not be copied twice.
    return _target_now(sides), ranges


def refuse_reseeded_source(
    sides: Sides,
    recorder: Recorder,
    record: Record,
    ranges: list[KeyRange],
    ceiling: Key | None,
    *,
    is_allowed: bool,
) -> Record:
    """A reseeded table hands out keys again, and append mode would take the new rows for delivered."""
    old_highest = record.reseeded_below
    if sides.plan.is_mirror or not ranges or is_allowed:
        old_highest = None
    elif old_highest is None:
        old_highest = int(ranges[-1].high) if _has_shrunk(sides, ranges, ceiling) else None
    elif ceiling is not None and int(ceiling) >= old_highest and _old_keys_hold_old_rows(sides, old_highest):
        old_highest = None
    if old_highest != record.reseeded_below:
        record = replace(record, reseeded_below=old_highest)
        with recorder.recording() as connection:
            key_ranges.write_record(connection, recorder.worker_id, record)
    if old_highest is not None:
        raise RowferryError(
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
    return record


def _target_now(sides: Sides) -> TargetAtStart:
    return TargetAtStart(sides.target.highest(), sides.target.is_empty())


def _newest_recorded_key(connection: sa.Connection, ranges: list[KeyRange]) -> Key | None:
    """The highest key that counts as delivered or as a gap. Of text keys, any one."""
    for each in reversed(ranges):
        if each.delivered_count or each.gap_count:
            contents = key_ranges.read_contents(connection, each.id)
            newest: Key = pc.max(pa.concat_arrays([contents.delivered[KEY], contents.gaps])).as_py()
            return newest
    return None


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
    )
    half = min((known + 1) // 2, sides.limits.rows_checked_every_pass)
    return half > 0 and sides.reader.count_page(Span(), half)[0] < half


def _old_keys_hold_old_rows(sides: Sides, old_highest: int) -> bool:
    sample = next(sides.reader.pages(Span(high=old_highest), _SAMPLE_ROWS)).batch
    return not len(sample) or len(compare(sides.target, sample).different) * 2 < len(sample)


def _cut_off_above(recorder: Recorder, highest: int) -> None:
    connection = recorder.connection
    ranges = key_ranges.read_ranges(connection, recorder.worker_id)
    load_ranges.cut_off_above(connection, recorder.worker_id, highest)
    above = [each for each in ranges if each.low is not None and int(each.low) >= highest]
    key_ranges.drop_ranges(connection, [each.id for each in above])
    for each in ranges[: len(ranges) - len(above)][-1:]:
        if int(each.high) > highest:
            contents = key_ranges.read_contents(connection, each.id)
            delivered = contents.delivered.filter(pc.less_equal(contents.delivered[KEY], highest))
            kept = key_ranges.stored(
                Contents(delivered, contents.gaps.filter(pc.less_equal(contents.gaps, highest)))
            )
            key_ranges.change_range(
                connection, each.id, high=highest, fingerprint=None, checked_at=NEVER, **kept
            )
