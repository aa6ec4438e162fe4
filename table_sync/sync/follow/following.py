"""What a pass does for the keys that its record covers: one step before the load, and one after."""

from dataclasses import replace
from datetime import datetime

from table_sync.model.keys import Key
from table_sync.model.results import PassResult
from table_sync.planning.databases import Databases
from table_sync.planning.sides import Sides
from table_sync.registry import key_ranges, rows_set_aside
from table_sync.registry.demands import demands_of_others
from table_sync.registry.key_ranges import NEVER, KeyRange, Record
from table_sync.sync.continuity.forgetting import forget_values
from table_sync.sync.counting import count_rows
from table_sync.sync.follow.budget import Budget, credit, fair_share
from table_sync.sync.follow.checking import SECONDS_PER_ROW
from table_sync.sync.follow.guard import TooManyDeletes, follow_deletes, follow_few_deletes
from table_sync.sync.follow.hearing import Hearing, hear
from table_sync.sync.follow.mender import Mender
from table_sync.sync.follow.patrol import Patrol
from table_sync.sync.follow.related import read_related
from table_sync.sync.follow.retrying import note_who_waits, retry
from table_sync.sync.follow.rotation import rows_in
from table_sync.sync.follow.settling import settle
from table_sync.sync.state.options import PassOptions
from table_sync.sync.state.recorder import Recorder
from table_sync.sync.state.tally import OutOfTime, Tally

# More blocked rows than this aren't settled again while nothing has changed.
_FEW_BLOCKED = 1000


class Following:
    def __init__(
        self, databases: Databases, sides: Sides, recorder: Recorder, tally: Tally, options: PassOptions
    ) -> None:
        self._databases, self._sides, self._recorder = databases, sides, recorder
        self._tally, self._options, self._now = tally, options, recorder.lease.started_at
        has_consent = sides.plan.is_mirror and (options.allow_deletes or options.most_deletes is not None)
        self._checks_all = (options.full or options.repair or has_consent) and options.only_keys is None
        self._is_scheduled = options.in_dagster and options.time_limit_seconds is not None
        self._mender = Mender(sides, recorder, tally, options, minds_the_time=not self._checks_all)
        self._question: TooManyDeletes | None = None
        self._has_followed = False

    def ask_what_changed(self, record: Record, ranges: list[KeyRange]) -> None:
        """Comes before the pass reads any row or the source's last key. Writes nothing."""
        self._before = watch = record.watch if ranges else replace(record.watch, looked_as_of=None)
        self._is_first_load = not ranges
        self._budget = budget = self._open_budget(ranges)
        if self._options.only_keys is None:
            self._hearing = hear(self._sides, watch, ranges, budget, self._now)
        else:
            self._hearing = Hearing(watch, keys=self._options.only_keys)
        self._patrol = Patrol(self._mender, self._hearing, budget, watch.seconds_per_row or SECONDS_PER_ROW)

    def follow_changes(self, ranges: list[KeyRange] | None) -> None:
        """Raises `OutOfTime` when it has left known differences for the next pass. None has the ranges read again."""
        mender, patrol, hearing = self._mender, self._patrol, self._hearing
        if hearing.has_stale_marks:
            with self._recorder.recording():
                forget_values(self._recorder, self._sides.plan)
        else:
            mender.known_ranges = ranges
        if hearing.keys is not None and not self._options.repair:
            mender.mend_keys(hearing.keys)
            if hearing.witness and hearing.witness.is_complete and not self._checks_all:
                follow_few_deletes(mender)
        patrol.list_unsettled()
        patrol.check_all([each for each in patrol.unchecked() if self._must_be_checked(each)])
        if self._options.only_keys is None and not self._checks_all:
            patrol.rotate()
        self._question = follow_deletes(mender, self._check_the_rest)
        self._free_rows_set_aside()
        mender.mark_unsettled(mender.held_back)
        self._has_followed = True
        if mender.is_behind:
            raise OutOfTime

    def result(self, ceiling: Key | None) -> PassResult:
        sides, recorder = self._sides, self._recorder
        if not self._has_followed and self._read_set_aside().blocked:
            note_who_waits(sides, recorder, read_related(recorder))
        ranges = self._mender.ranges
        looked_as_of = self._looked_as_of(ranges)
        self._store_watch(ranges, looked_as_of)
        result = count_rows(sides, recorder, ranges, ceiling, is_first_load=self._is_first_load).model_copy(
            update={"checked_as_of": looked_as_of}
        )
        if (question := self._question) is None:
            return result
        refusal = {"status": "error", "error": str(question), "remedies": question.remedies}
        return result.model_copy(update={**refusal, "deletes_asked": question.count})

    def _open_budget(self, ranges: list[KeyRange]) -> Budget:
        recorder, settings = self._recorder, self._sides.plan.settings
        others: list[float] = []
        if self._is_scheduled or rows_in(ranges) > self._sides.limits.rows_checked_every_pass:
            with recorder.reading() as connection:
                others = demands_of_others(connection, recorder.worker_id, settings.source_server)
        share = fair_share(self._databases.source_share, others)
        return Budget(
            credit(self._before, share, settings.interval_seconds, self._now), is_binding=self._is_scheduled
        )

    def _must_be_checked(self, each: KeyRange) -> bool:
        return self._checks_all or (each.checked_at == NEVER and not self._mender.is_unsettled(each))

    def _check_the_rest(self) -> None:
        unchecked = self._patrol.unchecked()
        self._patrol.check_all([each for each in unchecked if not self._is_vouched_for(each)])

    def _free_rows_set_aside(self) -> None:
        if not (set_aside := self._read_set_aside()).count:
            return
        retry(self._mender, set_aside)
        if (set_aside := self._read_set_aside()).blocked:
            related = read_related(self._recorder)
            has_news = self._tally.rows_written or self._tally.counts["newly_set_aside"] or set_aside.waiting
            if has_news or self._checks_all or set_aside.blocked <= _FEW_BLOCKED:
                settle(self._databases, self._mender, related, takes_paused=not self._is_scheduled)
            note_who_waits(self._sides, self._recorder, related)
        self._patrol.list_unsettled()

    def _read_set_aside(self) -> rows_set_aside.Totals:
        with self._recorder.reading() as connection:
            return rows_set_aside.totals(connection, self._recorder.worker_id)

    def _is_vouched_for(self, each: KeyRange) -> bool:
        return self._hearing.vouches_for(each) and not self._mender.is_unsettled(each)

    def _looked_as_of(self, ranges: list[KeyRange]) -> datetime | None:
        """Every change from before this moment has been written, or its row is set aside."""
        leaves_gaps = self._sides.plan.settings.gaps == "leave"
        if any(
            each.checked_at == NEVER or each.unfilled_columns or (each.gap_count and not leaves_gaps)
            for each in ranges
        ):
            return None
        if not self._has_followed:
            return self._before.looked_as_of
        oldest = min(
            (each.checked_at for each in ranges if not self._is_vouched_for(each)), default=self._now
        )
        return max(min(oldest, self._now), self._before.looked_as_of or NEVER)

    def _store_watch(self, ranges: list[KeyRange], looked_as_of: datetime | None) -> None:
        budget, patrol = self._budget, self._patrol
        # The witness is asked the same again until its answer has been acted on.
        watch = self._hearing.watch if self._has_followed or self._is_first_load else self._before
        wanted = rows_in(ranges) * patrol.seconds_per_row
        if patrol.has_rotated and not self._is_first_load:
            wanted = self._hearing.seconds + budget.spent_seconds + patrol.seconds_short
        watch = replace(
            watch,
            looked_as_of=looked_as_of,
            seconds_per_row=patrol.seconds_per_row,
            wanted_seconds=wanted,
            credit_seconds=budget.closing_credit(self._hearing.seconds),
            credit_at=self._now,
            settled_by_others=None,
        )
        with self._recorder.recording() as connection:
            self._mender.store_notes(connection)
            key_ranges.write_watch(connection, self._recorder.worker_id, watch)
        self._tally.counts.update(self._before.settled_by_others or {})
