"""Finds the ranges in which the source no longer matches the record, and has each mended."""

from dataclasses import dataclass, replace
from datetime import timedelta

from table_sync.model.columns import Family
from table_sync.model.errors import RowferryError
from table_sync.model.remedies import by_action
from table_sync.planning.sides import Sides
from table_sync.registry import key_ranges, rows_set_aside
from table_sync.registry.key_ranges import KeyRange, Record
from table_sync.sync.follow import rotation
from table_sync.sync.follow.mend import mend
from table_sync.sync.state.options import PassOptions
from table_sync.sync.state.recorder import Recorder
from table_sync.sync.state.tally import Tally

_RETRY_ROUNDS = 10


@dataclass(frozen=True)
class Check:
    sides: Sides
    recorder: Recorder
    tally: Tally
    options: PassOptions

    def follow_changes(self, record: Record, rowversion_floor: int | None) -> None:
        """`rowversion_floor` is the source's lowest open rowversion from before this pass read any row."""
        plan, options = self.sides.plan, self.options
        chosen = ranges = self.recorder.read_ranges()
        if not (options.full or options.repair or (options.allow_deletes and plan.is_mirror)):
            ids = self._this_passes_share(ranges)
            if rowversion_floor is not None and len(ids) < len(ranges):
                spans, since = [each.span for each in ranges], record.rowversion_floor or 0
                written = set(self.sides.reader.spans_changed(spans, since, rowversion_floor))
                ids |= {each.id for each in ranges if each.span in written}
            chosen = [each for each in ranges if each.id in ids]
        # What this pass copied or checked a moment ago needs no second look.
        if removals := self._check([each for each in chosen if options.repair or not self._is_fresh(each)]):
            self._follow_deletes(removals, ranges, chosen)
        if plan.is_mirror or plan.target.refers_to_itself:
            self._retry_while_it_helps()
        if rowversion_floor != record.rowversion_floor:
            with self.recorder.recording() as connection:
                key_ranges.write_record(
                    connection, self.recorder.worker_id, replace(record, rowversion_floor=rowversion_floor)
                )

    def _this_passes_share(self, ranges: list[KeyRange]) -> set[int]:
        plan = self.sides.plan
        return rotation.ranges_to_check(
            ranges,
            [each for each in ranges if self._is_unsettled(each)],
            self.recorder.lease.started_at,
            timedelta(seconds=plan.settings.interval_seconds),
            self.sides.limits.rows_checked_every_pass,
            keys_grow=plan.key[0].source.family not in (Family.UUID, Family.TEXT, Family.BINARY),
        )

    def _check(self, ranges: list[KeyRange]) -> dict[int, int]:
        """Mends what needs no delete. Returns, by range, how many rows are gone from the source."""
        removals: dict[int, int] = {}
        unchanged: dict[int, int] = {}
        for each in ranges:
            if self._is_unsettled(each) or self.sides.reader.fingerprint(each.span) != each.fingerprint:
                self.tally.check_time()
                removals |= self._mend(each, most_deletes=0)
            else:
                unchanged[each.id] = self.sides.target.count_range(each.span, each.delivered_count)
        with self.recorder.recording() as connection:
            key_ranges.mark_checked(connection, unchanged)
        return removals

    def _follow_deletes(
        self, removals: dict[int, int], ranges: list[KeyRange], chosen: list[KeyRange]
    ) -> None:
        affected = [each for each in chosen if each.id in removals]
        if not self.options.allow_deletes and self._is_too_many(removals, affected):
            # A share of a large table says little about the whole, so look at the rest before deciding.
            seen = {each.id for each in chosen}
            removals |= self._check([each for each in ranges if each.id not in seen])
            if self._is_too_many(removals, ranges):
                raise RowferryError(
                    f"The pass would delete {sum(removals.values()):,} of the {_delivered(ranges):,} rows in "
                    f"{self.sides.plan.target.name}, so it deleted none.",
                    by_action("If they should go", "sync", self.recorder.worker_id, "allow_deletes"),
                )
        # More may have gone since the count; far more has to be counted again by the next pass.
        slack = self.sides.limits.deletes_without_asking // len(removals)
        for each in reversed(self.recorder.read_ranges()):
            if each.id in removals:
                self._mend(each, most_deletes=removals[each.id] + slack)

    def _retry_while_it_helps(self) -> None:
        """A row can wait for another of the same table: its parent, or the last holder of a unique value."""
        written, connection = 0, self.recorder.connection
        for _ in range(_RETRY_ROUNDS):
            if self.tally.rows_written == written:
                return
            written = self.tally.rows_written
            with connection.begin():
                waiting = rows_set_aside.counts_by_range(connection, self.recorder.worker_id)
            for each in self.recorder.read_ranges() if waiting else []:
                if each.id in waiting and self._is_fresh(each):
                    self._mend(each, most_deletes=waiting[each.id])

    def _mend(self, key_range: KeyRange, most_deletes: int) -> dict[int, int]:
        return mend(self.sides, self.recorder, self.tally, self.options, key_range, most_deletes)

    def _is_unsettled(self, each: KeyRange) -> bool:
        plan = self.sides.plan
        has_gaps_to_fill = each.gap_count > 0 and plan.settings.gaps == "fill"
        is_other_kind = not (each.fingerprint or "").startswith(plan.marks.value)
        return self.options.repair or is_other_kind or has_gaps_to_fill or bool(each.unfilled_columns)

    def _is_fresh(self, each: KeyRange) -> bool:
        return each.checked_at >= self.recorder.lease.started_at

    def _is_too_many(self, removals: dict[int, int], ranges: list[KeyRange]) -> bool:
        return sum(removals.values()) > max(self.sides.limits.deletes_without_asking, _delivered(ranges) / 10)


def _delivered(ranges: list[KeyRange]) -> int:
    return sum(each.delivered_count for each in ranges)
