"""Takes back what the record says, so that rows are copied or compared again. In the caller's transaction."""

import pyarrow as pa
import pyarrow.compute as pc

from table_sync.model.keys import KEY, without
from table_sync.model.plan import Plan
from table_sync.registry import key_ranges, load_ranges
from table_sync.registry.key_ranges import NEVER, Contents
from table_sync.sync.state.recorder import Recorder


def forget_above(recorder: Recorder, highest: int | None) -> None:
    """With None, everything."""
    connection, worker_id = recorder.connection, recorder.worker_id
    load_ranges.free_all(connection, worker_id)
    recorder.change_premises(erased_at_top=0, adopting_up_to=None)
    if highest is None:
        key_ranges.forget_all(connection, worker_id)
        return
    ranges = key_ranges.read_ranges(connection, worker_id)
    load_ranges.cut_off_above(connection, worker_id, highest)
    above = [each for each in ranges if each.low is not None and int(each.low) >= highest]
    key_ranges.drop_ranges(connection, [each.id for each in above])
    for each in ranges[: len(ranges) - len(above)][-1:]:
        if int(each.high) > highest:
            contents = key_ranges.read_contents(connection, each.id)
            delivered = contents.delivered.filter(pc.less_equal(contents.delivered[KEY], highest))
            gaps = contents.gaps.filter(pc.less_equal(contents.gaps, highest))
            kept = key_ranges.stored(Contents(delivered, gaps))
            key_ranges.change_range(
                connection, each.id, high=highest, fingerprint=None, checked_at=NEVER, **kept
            )


def forget_keys(recorder: Recorder, range_id: int, keys: pa.Array) -> None:
    contents = key_ranges.read_contents(recorder.connection, range_id)
    kept = key_ranges.stored(Contents(without(contents.delivered, keys), contents.gaps))
    key_ranges.change_range(recorder.connection, range_id, fingerprint=None, checked_at=NEVER, **kept)


def forget_values(recorder: Recorder, plan: Plan) -> None:
    """A mirror then compares every row again, whatever its mark says."""
    key_ranges.mark_unchecked(recorder.connection, recorder.worker_id)
    if plan.is_mirror:
        names = [pair.source.name for pair in plan.pairs]
        key_ranges.mark_unfilled(recorder.connection, recorder.worker_id, names)
