"""Which keys of a range are to be deleted, updated and inserted."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from table_sync.model import fingerprints
from table_sync.model.keys import KEY, among, diff, listing_of, without
from table_sync.model.pairs import Pair
from table_sync.model.plan import Plan
from table_sync.model.record import Contents, KeyRange, RangeState
from table_sync.model.set_aside import Pending

# Above this share of a range, reading it all is quicker than asking for keys.
SHARE_READ_WHOLE = 1 / 8
_FEW_KEYS = 1000


@dataclass(frozen=True)
class Sighting:
    """What the record and the source have in a range."""

    range: KeyRange
    contents: Contents
    pending: Sequence[Pending]
    # The keys that were looked up. None when the whole range was listed.
    keys: pa.Array | None
    listing: pa.RecordBatch

    def looked_at(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        return rows if self.keys is None else among(rows, self.keys)


@dataclass(frozen=True)
class Difference:
    """It holds only the keys that need work, so that many can wait for the guard."""

    range: KeyRange
    # Of the source's rows. None where only some keys were looked up.
    fingerprint: str | None
    source_count: int
    # Listings of the rows to insert and to update, with the columns to update.
    new: pa.RecordBatch
    changed: pa.RecordBatch
    columns: tuple[Pair, ...]
    gone: pa.Array
    # Further deletes, which have passed the guard before and had to wait.
    passed: pa.Array
    # Of the keys that were looked at.
    set_aside: pa.Array
    gaps: pa.Array

    @property
    def is_whole(self) -> bool:
        return self.fingerprint is not None

    @property
    def deletes(self) -> pa.Array:
        return pa.concat_arrays([self.passed, self.gone])


def difference(
    plan: Plan, seen: Sighting, *, repair: bool = False, adopted_up_to: int | None = None
) -> Difference:
    delivered, gaps = seen.looked_at(seen.contents.delivered), seen.looked_at(listing_of(seen.contents.gaps))
    found, columns = diff(seen.listing, delivered), _columns_to_update(plan, seen.range, repair)
    set_aside = seen.looked_at(listing_of(plan.key_kind.array([row.key for row in seen.pending])))[KEY]
    passed = plan.key_kind.array([row.key for row in seen.pending if row.is_gone])

    new = found.new if repair or plan.settings.gaps == "fill" else without(found.new, gaps[KEY])
    changed = found.changed if columns else found.changed[:0]
    if repair or seen.range.state is RangeState.UNCOMPARED:
        changed = among(seen.listing, delivered[KEY])
    if repair and adopted_up_to is not None:
        # As new rows, they overwrite nothing without consent.
        is_adopted = pc.less_equal(changed[KEY], adopted_up_to)
        new, changed = (
            pa.concat_batches([changed.filter(is_adopted), new]),
            changed.filter(pc.invert(is_adopted)),
        )
    gone = listing_of(found.gone if plan.mode.follows_changes else found.gone[:0])
    if plan.settings.from_key is not None:
        gone = gone.filter(pc.greater_equal(gone[KEY], plan.settings.from_key))

    fingerprint, source_count = None, len(seen.listing)
    if seen.keys is None:
        fingerprint, gaps = fingerprints.of(plan.marks, seen.listing), among(gaps, seen.listing[KEY])
    else:
        known = pc.unique(pa.concat_arrays([delivered[KEY], set_aside, gaps[KEY]]))
        source_count = max(
            0, source_count + seen.range.source_count - len(without(listing_of(known), passed))
        )
    deletes = without(gone, passed)[KEY], among(gone, passed)[KEY]
    return Difference(
        seen.range, fingerprint, source_count, new, changed, columns, *deletes, set_aside, gaps[KEY]
    )


def needs_listing(plan: Plan, each: KeyRange, *, repair: bool = False) -> bool:
    return repair or not each.has_fingerprint or (each.gap_count > 0 and plan.settings.gaps == "fill")


def is_many(keys: pa.Array, of_rows: int) -> bool:
    return len(keys) > max(_FEW_KEYS, of_rows * SHARE_READ_WHOLE)


def _columns_to_update(plan: Plan, each: KeyRange, repair: bool) -> tuple[Pair, ...]:
    if plan.mode.follows_changes or repair:
        return plan.pairs
    if each.state is not RangeState.UNCOMPARED:
        return ()
    # The part of a time may have no column yet. Reading its rows shows whether it needs one.
    return tuple(pair for pair in plan.pairs if pair.source.name in each.unfilled_columns) or plan.key
