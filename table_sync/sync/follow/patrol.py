"""The checks of one pass: those that must be made, and the rotation's, as far as budget and time go."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import timedelta

from table_sync.model.columns import Family
from table_sync.model.keys import Marks
from table_sync.registry.key_ranges import KeyRange
from table_sync.sync.follow.budget import Budget
from table_sync.sync.follow.checking import Check, Sweep
from table_sync.sync.follow.hearing import Hearing
from table_sync.sync.follow.mender import Mender
from table_sync.sync.follow.rotation import Pace, Rotation, rows_in, up_to

# About how much quicker keys are summed than rows are hashed.
_KEYS_PER_DIGEST = 3


@dataclass
class Patrol:
    mender: Mender
    hearing: Hearing
    budget: Budget
    seconds_per_row: float
    # What the rotation would have spent on top, with an ample budget.
    seconds_short: float = 0
    has_rotated: bool = False

    def unchecked(self) -> list[KeyRange]:
        """What this pass copied or listed needs no second look."""
        mender, started_at = self.mender, self.mender.recorder.lease.started_at
        waiting = (each for each in mender.ranges if each.id not in mender.listed)
        return [each for each in waiting if each.checked_at < started_at or mender.options.repair]

    def list_unsettled(self) -> None:
        unsettled = filter(self.mender.is_unsettled, self.unchecked())
        self.mender.mend_ranges(sorted(unsettled, key=lambda each: each.checked_at))

    def check_all(self, ranges: Sequence[KeyRange]) -> None:
        """Whatever the budget says."""
        mender, unlimited = self.mender, Budget()
        mender.mend_ranges([each for each in ranges if mender.is_unsettled(each)])
        check = Check(mender, unlimited)
        sweep = Sweep(check.by_fingerprints, unlimited, self.seconds_per_row)
        settled = [each for each in ranges if not mender.is_unsettled(each)]
        self._mend(sweep.over(settled, least_rows=math.inf), unlimited)
        self.seconds_per_row = sweep.seconds_per_row
        if mender.is_out_of_time and {each.id for each in settled} & {each.id for each in self.unchecked()}:
            mender.is_behind = True

    def rotate(self) -> None:
        mender, limits, budget = self.mender, self.mender.sides.limits, self.budget
        check = Check(mender, budget)
        least_rows = budget.least_rows(limits.rows_checked_every_pass)
        due = self._due()
        if self._hashes_rows and not (self.hearing.witness and self.hearing.witness.is_complete):
            affordable = up_to(max(least_rows, budget.left_seconds / self.seconds_per_row), due)
            self._count(check, {each.id for each in affordable})
            due = self._due()
        sweep = Sweep(check.by_fingerprints, budget, self.seconds_per_row)
        self._mend(sweep.over(due, least_rows=least_rows), budget)
        self.seconds_per_row = sweep.seconds_per_row
        self.seconds_short = max(0, rows_in(due) - sweep.rows) * sweep.seconds_per_row
        self.has_rotated = True

    def _count(self, check: Check, checked_anyway: set[int]) -> None:
        """Spends up to half the budget on the inserts and deletes in ranges that no digest will reach."""
        budget, limits = self.budget, self.mender.sides.limits
        rest = [each for each in self._settled() if each.id not in checked_anyway]
        due = self._rotation.due_for_counting(rest, self._pace)
        sweep = Sweep(check.by_keys, budget, self.seconds_per_row / _KEYS_PER_DIGEST)
        least_rows = budget.least_rows(limits.rows_counted_every_pass)
        self._mend(
            sweep.over(due, least_rows=least_rows, keep_seconds=max(0, budget.left_seconds) / 2), budget
        )

    def _due(self) -> list[KeyRange]:
        due = self._rotation.due(self._settled(), self._pace)
        if self.mender.sides.plan.key[0].source.family in (Family.UUID, Family.TEXT, Family.BINARY):
            return due
        return self._rotation.newest_first(
            due, self.mender.ranges, self.budget.left_seconds / self.seconds_per_row
        )

    def _mend(self, statements: Iterable[list[KeyRange]], budget: Budget) -> None:
        for differing in statements:
            self.mender.mend_ranges(differing, budget)
            if self.mender.is_out_of_time:
                return

    def _settled(self) -> list[KeyRange]:
        return [each for each in self.unchecked() if not self.mender.is_unsettled(each)]

    @property
    def _pace(self) -> Pace:
        witness, limits = self.hearing.witness, self.mender.sides.limits
        if witness is not None and witness.is_complete:
            return Pace.SLOW
        if witness is None or rows_in(self.mender.ranges) <= limits.rows_checked_despite_dates:
            return Pace.FULL
        return Pace.SLOW if self._hashes_rows else Pace.EVERY_INTERVAL

    @property
    def _rotation(self) -> Rotation:
        sides, now = self.mender.sides, self.mender.recorder.lease.started_at
        interval = timedelta(seconds=sides.plan.settings.interval_seconds)
        return Rotation(now, interval, sides.limits, self.hearing.watch.watched_since)

    @property
    def _hashes_rows(self) -> bool:
        return self.mender.sides.plan.marks is Marks.DIGEST
