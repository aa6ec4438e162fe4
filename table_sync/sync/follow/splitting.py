"""Splits ranges that have grown too large, and keeps each delivered key in the range where it belongs."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from table_sync.model.keys import KEY, Span, among, last_key, listing_of, without
from table_sync.planning.sides import Sides
from table_sync.registry import key_ranges, rows_set_aside
from table_sync.registry.key_ranges import NEVER, Contents, KeyRange
from table_sync.sync.state.recorder import Recorder


def pieces(
    sides: Sides, recorder: Recorder, key_range: KeyRange
) -> Iterator[tuple[KeyRange, pa.RecordBatch]]:
    """The range with the source's keys in it, split first if it has grown too large."""
    while len(listing := sides.reader.listing(key_range.span, 3 * sides.range_rows)) == 3 * sides.range_rows:
        head = listing.slice(0, sides.range_rows)
        first, key_range = _split(recorder, key_range, head)
        yield first, head
    yield key_range, listing


def _split(recorder: Recorder, whole: KeyRange, head: pa.RecordBatch) -> tuple[KeyRange, KeyRange]:
    boundary = last_key(head)

    def in_head(keys: pa.Array) -> pa.Array:
        # A text key that the source has lost can't be placed, and stays with the second half.
        return pc.less_equal(keys, boundary) if isinstance(boundary, int) else pc.is_in(keys, head[KEY])

    def half(contents: Contents, is_head: bool) -> dict[str, object]:
        delivered = contents.delivered.filter(pc.equal(in_head(contents.delivered[KEY]), is_head))
        gaps = contents.gaps.filter(pc.equal(in_head(contents.gaps), is_head))
        shared = {"fingerprint": None, "checked_at": NEVER, "unfilled_columns": whole.unfilled_columns}
        return key_ranges.stored(Contents(delivered, gaps)) | shared

    with recorder.recording() as connection:
        contents = key_ranges.read_contents(connection, whole.id)
        first = key_ranges.add_range(
            connection, recorder.worker_id, Span(whole.low, boundary), **half(contents, True)
        )
        second = key_ranges.change_range(connection, whole.id, low=boundary, **half(contents, False))
        waiting = pa.array(rows_set_aside.keys_in(connection, whole.id), head[KEY].type)
        rows_set_aside.move_to_range(
            connection, recorder.worker_id, waiting.filter(in_head(waiting)).to_pylist(), first.id
        )
    return first, second


def hand_back(sides: Sides, recorder: Recorder, holder: KeyRange, keys: pa.Array) -> pa.Array:
    """Moves keys that a split couldn't place, and that the source has again, to their earlier ranges.

    Returns the keys that moved. The caller's transaction must take them out of `holder`.
    """
    connection, reader = recorder.connection, sides.reader.without_marks()
    ranges = key_ranges.read_ranges(connection, recorder.worker_id)
    unplaced = listing_of(keys)
    for each in reversed(ranges[: [each.id for each in ranges].index(holder.id)]):
        if not len(unplaced):
            break
        found = (page[KEY] for page in reader.listings(each.span, sides.range_rows))
        if len(own := among(unplaced, pa.concat_arrays([keys[:0], *found]))):
            contents = key_ranges.read_contents(connection, each.id)
            delivered = pa.concat_batches([without(contents.delivered, own[KEY]), own])
            values = key_ranges.stored(Contents(delivered, contents.gaps))
            key_ranges.change_range(connection, each.id, fingerprint=None, **values)
            unplaced = without(unplaced, own[KEY])
    return without(listing_of(keys), unplaced[KEY])[KEY]
