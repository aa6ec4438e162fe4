"""Brings delivered rows in line when a setting that decides their values has changed."""

from collections.abc import Iterator, Sequence

import pyarrow as pa

from table_sync.model.columns import Family
from table_sync.model.errors import RowferryError
from table_sync.model.keys import KEY, without
from table_sync.model.pairs import Pair
from table_sync.model.plan import Plan
from table_sync.planning.sides import Sides
from table_sync.registry import key_ranges
from table_sync.registry.key_ranges import KeyRange
from table_sync.registry.premises import Conversion
from table_sync.sync.state.recorder import Recorder
from table_sync.target.writer import writing
from table_sync.target.zones import move_instants


def follow_settings(sides: Sides, recorder: Recorder, ranges: list[KeyRange]) -> list[KeyRange]:
    """Marks what has to be read again. The check of the ranges does that, over as many passes as it takes."""
    plan, before, now = sides.plan, recorder.premises.conversion, Conversion.of(sides.plan)
    if before == now:
        return ranges
    has_rows = any(each.delivered_count for each in ranges)
    changed = changed_pairs(plan, before) if before and has_rows else []
    if key := [pair for pair in changed if pair in plan.key]:
        raise RowferryError(
            f"The new settings of this worker change the key {key[0].source.name} of rows that are in "
            f"{plan.target.name} already. Put the old settings back, or empty the table to copy it afresh."
        )
    connection, worker_id = recorder.connection, recorder.worker_id
    with writing(connection) as cursor:
        zoned = [pair for pair in changed if pair.needs_zone]
        if zoned and not plan.is_mirror and before and before.zone and now.zone and before.zone != now.zone:
            for purged in _purged_keys(sides, recorder, ranges):
                move_instants(cursor, plan, purged, zoned, before.zone, now.zone)
        if changed:
            key_ranges.mark_unfilled(connection, worker_id, [pair.source.name for pair in changed])
        if before and before.row_filter != now.row_filter:
            key_ranges.mark_unchecked(connection, worker_id)
        recorder.change_premises(conversion=now)
        recorder.lease.renew(connection)
    return recorder.read_ranges()


def _purged_keys(sides: Sides, recorder: Recorder, ranges: list[KeyRange]) -> Iterator[pa.Array]:
    """An append-mode target keeps rows that the source has deleted, and those can't be read again."""
    for each in ranges:
        recorder.lease.renew(recorder.connection)
        purged = key_ranges.read_contents(recorder.connection, each.id).delivered
        for listing in sides.reader.listings(each.span, sides.range_rows):
            purged = without(purged, listing[KEY])
        if len(purged):
            yield purged[KEY]


def changed_pairs(plan: Plan, before: Conversion) -> Sequence[Pair]:
    """Those whose delivered values may not be what today's settings give."""
    now = Conversion.of(plan)
    # A record from before the zone was stored knows only the worker's own, not the default.
    is_other_zone = before.zone != now.zone and bool(before.zone or plan.settings.source_timezone)
    # Without a choice of hour or of stripping, the rows concerned were never delivered.
    is_other_time = is_other_zone or before.dst not in (None, now.dst)
    # Where the old column is gone, it was only renamed.
    present = {column.name for column in plan.target.columns}
    old_targets = {source: name for source, (name, *_) in before.columns.items() if name in present}
    return [
        pair
        for pair in plan.pairs
        if (pair.needs_zone and is_other_time)
        or (pair.source.family is Family.TEXT and before.strip_nul and not now.strip_nul)
        or old_targets.get(pair.source.name, pair.target.name) != pair.target.name
    ]
