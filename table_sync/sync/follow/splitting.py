"""Splits ranges that have grown too large."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from table_sync.model.keys import KEY, Span, last_key, listing_of, without
from table_sync.planning.sides import Sides
from table_sync.registry import key_ranges, rows_set_aside
from table_sync.registry.key_ranges import NEVER, Contents, KeyRange
from table_sync.source.placing import bounds_below
from table_sync.sync.follow.budget import Budget
from table_sync.sync.state.recorder import Recorder


def pieces(
    sides: Sides, recorder: Recorder, key_range: KeyRange, budget: Budget
) -> Iterator[tuple[KeyRange, pa.RecordBatch]]:
    """The range with the source's keys in it, split first if it has grown too large."""
    while True:
        with budget.spending():
            listing = sides.reader.listing(key_range.span, 3 * sides.range_rows)
        if len(listing) < 3 * sides.range_rows:
            yield key_range, listing
            return
        first, key_range = _split(sides, recorder, key_range, listing)
        yield first, listing.slice(0, sides.range_rows)


def hand_back(sides: Sides, recorder: Recorder, holder: KeyRange, keys: pa.Array) -> pa.Array:
    """Moves delivered keys that belong to other ranges there, and returns them. The caller takes them out of `holder`.

    A record can hold such keys from a split that was made while the source lacked them.
    """
    connection = recorder.connection
    ranges = key_ranges.read_ranges(connection, recorder.worker_id)
    highs = [each.high for each in ranges]
    places = bounds_below(sides.session, sides.reader.selection.source_key, keys, highs)
    is_stray = places < [each.id for each in ranges].index(holder.id)
    for place in set(places[is_stray]):
        own = keys.filter(places == place)
        contents = key_ranges.read_contents(connection, ranges[place].id).after(own, listing_of(own))
        key_ranges.change_range(connection, ranges[place].id, fingerprint=None, **key_ranges.stored(contents))
    return keys.filter(is_stray)


def _split(
    sides: Sides, recorder: Recorder, whole: KeyRange, listing: pa.RecordBatch
) -> tuple[KeyRange, KeyRange]:
    head = listing.slice(0, sides.range_rows)
    boundary = last_key(head)
    with recorder.reading() as connection:
        contents = key_ranges.read_contents(connection, whole.id)
        set_aside = pa.array(rows_set_aside.keys_in(connection, whole.id), head[KEY].type)
    recorded = pc.unique(pa.concat_arrays([contents.delivered[KEY], contents.gaps, set_aside]))
    unlisted = without(listing_of(recorded), listing[KEY])[KEY]
    is_above = bounds_below(sides.session, sides.reader.selection.source_key, unlisted, [boundary])
    in_head = pa.concat_arrays([head[KEY], unlisted.filter(is_above == 0)])

    def half(is_head: bool) -> dict[str, object]:
        delivered = contents.delivered.filter(pc.equal(pc.is_in(contents.delivered[KEY], in_head), is_head))
        gaps = contents.gaps.filter(pc.equal(pc.is_in(contents.gaps, in_head), is_head))
        shared = {"fingerprint": None, "checked_at": NEVER, "unfilled_columns": whole.unfilled_columns}
        return key_ranges.stored(Contents(delivered, gaps)) | shared

    with recorder.recording() as connection:
        first = key_ranges.add_range(connection, recorder.worker_id, Span(whole.low, boundary), **half(True))
        second = key_ranges.change_range(connection, whole.id, low=boundary, **half(False))
        moving = set_aside.filter(pc.is_in(set_aside, in_head)).to_pylist()
        rows_set_aside.move_to_range(connection, recorder.worker_id, moving, first.id)
    return first, second
