"""Finds the ranges in which the source no longer matches the record, by sums that the source computes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from table_sync.model.fingerprints import count_in
from table_sync.model.keys import Span
from table_sync.registry.key_ranges import KeyRange
from table_sync.source import range_sums
from table_sync.sync.follow.budget import Budget
from table_sync.sync.follow.mender import Mender
from table_sync.sync.follow.rotation import rows_in, up_to
from table_sync.target.range_counts import count_ranges

# A first guess, on the slow side.
SECONDS_PER_ROW = 5e-6
# A statement holds its locks and its plan's memory for no longer than about this.
_STATEMENT_SECONDS = 3.0


@dataclass
class Sweep:
    """One way to compare ranges, which learns its own speed as it goes."""

    differing: Callable[[Sequence[KeyRange]], list[KeyRange]]
    budget: Budget
    seconds_per_row: float
    rows: int = 0
    _seconds: float = 0

    def over(
        self, ranges: Sequence[KeyRange], *, least_rows: float, keep_seconds: float = 0
    ) -> Iterator[list[KeyRange]]:
        """The ranges that differ, a statement at a time. Past `least_rows` it stops with `keep_seconds` left."""
        while ranges:
            affordable = (self.budget.left_seconds - keep_seconds) / self.seconds_per_row
            rows = min(max(affordable, least_rows), _STATEMENT_SECONDS / self.seconds_per_row)
            if not (group := up_to(rows, ranges)):
                return
            spent = self.budget.spent_seconds
            differing = self.differing(group)
            self.rows += rows_in(group)
            self._seconds += self.budget.spent_seconds - spent
            self.seconds_per_row = self._seconds / max(1, self.rows)
            ranges, least_rows = ranges[len(group) :], least_rows - rows_in(group)
            yield differing


@dataclass(frozen=True)
class Check:
    """Each call notes which ranges it found equal, so a pass that ends early has still got further."""

    mender: Mender
    budget: Budget

    def by_fingerprints(self, ranges: Sequence[KeyRange]) -> list[KeyRange]:
        sides = self.mender.sides
        with self.budget.spending():
            found = range_sums.fingerprints(sides.session, sides.reader.selection, _spans(ranges))
        equal = [each for each, now in zip(ranges, found, strict=True) if now == each.fingerprint]
        counts = count_ranges(sides.target, [(each.span, each.delivered_count) for each in equal])
        checked_at = self.mender.recorder.lease.started_at
        self.mender.note_equal(
            {
                each.id: {"checked_at": checked_at, "target_count": count}
                for each, count in zip(equal, counts, strict=True)
            }
        )
        return _others(ranges, equal)

    def by_keys(self, ranges: Sequence[KeyRange]) -> list[KeyRange]:
        """Finds inserts and deletes without hashing a row."""
        session, keys = self.mender.sides.session, self.mender.sides.reader.without_marks().selection
        with self.budget.spending():
            if self.mender.sides.plan.key_kind.is_ordered_alike:
                found = range_sums.fingerprints(session, keys, _spans(ranges))
                equal = [each for each, now in zip(ranges, found, strict=True) if _has_keys(each, now)]
            else:
                counts = range_sums.counts(session, keys, _spans(ranges))
                equal = [each for each, now in zip(ranges, counts, strict=True) if now == each.source_count]
        self.mender.note_equal(
            {each.id: {"counted_at": self.mender.recorder.lease.started_at} for each in equal}
        )
        return _others(ranges, equal)


def _has_keys(recorded: KeyRange, fingerprint: str) -> bool:
    # The recorded keys are not all of the source's while rows are set aside.
    if recorded.key_fingerprint is None or count_in(recorded.key_fingerprint) != recorded.source_count:
        return count_in(fingerprint) == recorded.source_count
    return fingerprint == recorded.key_fingerprint


def _spans(ranges: Sequence[KeyRange]) -> list[Span]:
    return [each.span for each in ranges]


def _others(ranges: Sequence[KeyRange], equal: Sequence[KeyRange]) -> list[KeyRange]:
    ids = {each.id for each in equal}
    return [each for each in ranges if each.id not in ids]
