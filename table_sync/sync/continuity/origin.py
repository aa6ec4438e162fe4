"""Notices a source that is not the one which the record was made from."""

from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from table_sync.model.errors import RowferryError
from table_sync.model.keys import KEY, MARK, Key, with_other_marks, without
from table_sync.model.plan import Plan
from table_sync.model.remedies import by_action
from table_sync.planning.sides import Sides
from table_sync.registry import key_ranges
from table_sync.registry.key_ranges import KeyRange, Record
from table_sync.sync.continuity.forgetting import forget_above, forget_values
from table_sync.sync.other_data import SAMPLE_ROWS, example_of_other_data, spread
from table_sync.sync.state.recorder import Recorder
from table_sync.target.comparer import compare

_RANGES_SAMPLED = 10
_ADDRESSES_KEPT = 10


def follow_origin(
    sides: Sides, recorder: Recorder, record: Record, ranges: list[KeyRange], *, is_new: bool
) -> tuple[Record, list[KeyRange]]:
    """Another database or address must show that it has the same data, unless the user says that it `is_new`."""
    source = _Source(sides, recorder, [each for each in ranges if each.delivered_count])
    if not is_new:
        if has_moved(sides, recorder) and source.ranges and (doubt := source.doubt()):
            raise other_source(sides.plan, recorder.worker_id, doubt)
        note_source(sides, recorder)
        return record, ranges
    record, plan = Record(record.basis, record.source_columns), sides.plan
    is_other = not plan.is_mirror and bool(source.ranges and source.other_data())
    ceiling = source.ceiling
    with recorder.recording() as connection:
        key_ranges.write_record(connection, recorder.worker_id, record)
        # The source will hand these keys out again, and append mode would take the new rows for delivered.
        if not plan.is_mirror:
            forget_above(recorder, None if is_other or ceiling is None else int(ceiling))
        forget_values(recorder, plan)
    note_source(sides, recorder)
    return record, recorder.read_ranges()


def is_other_database(sides: Sides, recorder: Recorder) -> bool:
    return recorder.premises.source_origin not in (None, sides.plan.source.origin)


def has_moved(sides: Sides, recorder: Recorder) -> bool:
    known = recorder.premises.source_addresses
    return is_other_database(sides, recorder) or (bool(known) and sides.session.address not in known)


def note_source(sides: Sides, recorder: Recorder) -> None:
    origin, address = sides.plan.source.origin, sides.session.address
    known = recorder.premises.source_addresses if recorder.premises.source_origin == origin else []
    if address not in known:
        recorder.note(source_origin=origin, source_addresses=[address, *known][:_ADDRESSES_KEPT])


def other_source(plan: Plan, worker_id: int, doubt: str) -> RowferryError:
    return RowferryError(
        f"The source is not the one that {plan.target.name} was copied from, so nothing was written. {doubt} "
        "Check the source's URL.",
        by_action("To follow this source from now on", "sync", worker_id, "new_source"),
    )


@dataclass(frozen=True)
class _Source:
    sides: Sides
    recorder: Recorder
    # Those with delivered rows.
    ranges: list[KeyRange]

    @cached_property
    def ceiling(self) -> Key | None:
        return self.sides.reader.last_key()

    def doubt(self) -> str | None:
        plan, newest = self.sides.plan, self._newest
        if example := self.other_data():
            return f"{plan.source} holds other data. {example}"
        is_number = plan.key_kind.is_ordered_alike
        if is_number and (self.ceiling is None or self.ceiling < newest[-1].as_py()):
            return f"{plan.source} looks older: its keys end below {newest[-1]}, which was delivered."
        if not is_other_database(self.sides, self.recorder):
            return None
        if is_number and not self._has_newest_row():
            return f"{plan.source} may be older: it lacks the delivered row {newest[-1]}, or has other values in it."
        is_ahead = is_number and int(self.ceiling or 0) > int(self.ranges[-1].high)
        if plan.is_mirror and not is_ahead and (count := sum(map(self._count_changed, self.ranges))):
            return f"{plan.source} may be older: it lacks {count:,} of the delivered rows, or has other values in them."
        return None

    def other_data(self) -> str | None:
        """Looks all over the table, and at the newest rows, where two copies of a database drift apart."""
        chosen = self.ranges[:: -(-len(self.ranges) // _RANGES_SAMPLED)]
        keys = spread(pa.concat_arrays([spread(self.recorder.read_delivered(each)[KEY]) for each in chosen]))
        return example_of_other_data(self.sides, keys) or example_of_other_data(self.sides, self._newest)

    @cached_property
    def _newest(self) -> pa.Array:
        return self.recorder.read_delivered(self.ranges[-1])[KEY][-SAMPLE_ROWS:]

    def _has_newest_row(self) -> bool:
        batches = self.sides.reader.batches(self._newest[-1:], 1)
        return any(len(batch) and not compare(self.sides.target, batch).different for batch in batches)

    def _count_changed(self, each: KeyRange) -> int:
        reader = self.sides.reader
        if reader.fingerprint(each.span) == each.fingerprint:
            return 0
        delivered = self.recorder.read_delivered(each)
        marked, count = delivered.filter(pc.is_valid(delivered[MARK])), 0
        for listing in reader.listings(each.span, self.sides.range_rows):
            count += len(with_other_marks(listing, marked))
            delivered = without(delivered, listing[KEY])
        return count + len(delivered)
