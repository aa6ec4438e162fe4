"""Delivered rows that the target has lost: erased ones stay out, and an emptied or restored table fills again."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from table_sync.model.errors import RowferryError
from table_sync.model.keys import KEY
from table_sync.model.plan import Plan
from table_sync.model.remedies import by_action
from table_sync.planning.sides import Sides
from table_sync.registry.key_ranges import KeyRange
from table_sync.registry.premises import last_recording
from table_sync.sync.continuity.forgetting import forget_above, forget_keys, forget_values
from table_sync.sync.state.options import PassOptions
from table_sync.sync.state.recorder import Recorder
from table_sync.target.storage import TargetNow, has_new_files, is_written_after, look_at


def follow_target(sides: Sides, recorder: Recorder, options: PassOptions) -> tuple[TargetNow, list[KeyRange]]:
    """Returns the target as the pass finds it, and the ranges that still hold."""
    # The record is read first. A batch that a helper commits in between then looks like no loss.
    ranges = recorder.read_ranges()
    now = look_at(sides.target)
    loss = _Loss(
        sides, recorder, ranges, now, has_new_files(sides.target, recorder.premises.target_storage, now)
    )
    if loss.follow(options):
        # Rows that helpers wrote meanwhile were forgotten too, and must not be copied twice.
        return look_at(sides.target), recorder.read_ranges()
    return now, ranges


def lost_rows_question(plan: Plan, worker_id: int, count: int) -> RowferryError:
    return RowferryError(
        f"{plan.target.name} has lost {count:,} {'row' if count == 1 else 'rows'} that rowferry delivered, and "
        "nothing shows whether that was an erasure or an accident.",
        by_action("To copy what is missing again", "sync", worker_id, "refill"),
        by_action("If it was an erasure", "sync", worker_id, "keep_erased"),
    )


@dataclass(frozen=True)
class _Loss:
    sides: Sides
    recorder: Recorder
    ranges: list[KeyRange]
    now: TargetNow
    has_new_files: bool

    def follow(self, options: PassOptions) -> bool:
        """Returns whether the ranges changed."""
        recorder, at_top = self.recorder, self._count_at_top()
        is_asked_for = options.refill or (options.repair and options.only_keys is None)
        is_refilled = is_asked_for or (not options.keep_erased and self._is_accident(at_top))
        recorder.note(target_storage=self.now.storage, erased_at_top=at_top)
        if not (is_refilled or self.has_new_files):
            return False
        lost = list(self._lost_further_down()) if is_asked_for and self.has_new_files else []
        with recorder.recording():
            recorder.change_premises()
            for each, keys in lost:
                forget_keys(recorder, each.id, keys)
            if is_refilled and (self._is_emptied or self.now.highest is not None):
                forget_above(recorder, self.now.highest)
            if self.has_new_files or at_top:
                forget_values(recorder, self.sides.plan)
        return True

    def _is_accident(self, at_top: int) -> bool:
        """False for an erasure, or where nothing is lost. Raises where it could be either."""
        erased = self.recorder.premises.erased_at_top
        lost = max(0, at_top - erased)
        if self._is_emptied:
            if not self.ranges or (at_top and not lost and not self.has_new_files):
                return False
            if lost != 1 or self.has_new_files:
                return True
        elif self.has_new_files and (further := self._count_further_down()):
            lost += further
        elif not lost:
            return False
        elif self._is_rewritten():
            if self.has_new_files and not erased:
                return True
        elif lost <= self.sides.limits.newest_rows_erased_without_asking:
            return False
        raise lost_rows_question(self.sides.plan, self.recorder.worker_id, lost)

    @property
    def _is_emptied(self) -> bool:
        return self.now.highest is None if self.sides.plan.key_kind.is_ordered_alike else self.now.is_empty

    def _is_rewritten(self) -> bool:
        with self.recorder.reading() as connection:
            transaction = last_recording(connection, self.recorder.worker_id)
        return transaction is not None and is_written_after(self.sides.target, transaction)

    def _count_at_top(self) -> int:
        """The delivered rows above the target's highest key."""
        highest = self.now.highest
        if highest is None:
            return sum(each.delivered_count for each in self.ranges) if self._is_emptied else 0
        count = 0
        for each in (each for each in self.ranges if int(each.high) > highest and each.delivered_count):
            if each.low is not None and int(each.low) >= highest:
                count += each.delivered_count
            else:
                count += pc.sum(pc.greater(self.recorder.read_delivered(each)[KEY], highest)).as_py()
        return count

    def _count_further_down(self) -> int:
        """Leaves out as many as were missing when each range was last counted."""
        return sum(
            max(0, len(keys) - max(0, each.delivered_count - each.target_count))
            for each, keys in self._lost_further_down()
        )

    def _lost_further_down(self) -> Iterator[tuple[KeyRange, pa.Array]]:
        for each in [] if self._is_emptied else self.ranges:
            keys = self.recorder.read_delivered(each)[KEY]
            if self.now.highest is not None:
                keys = keys.filter(pc.less_equal(keys, self.now.highest))
            is_lost = np.ones(len(keys), bool)
            if len(keys):
                is_lost[self.sides.target.find(keys)[0]] = False
            if is_lost.any():
                yield each, keys.filter(is_lost)
