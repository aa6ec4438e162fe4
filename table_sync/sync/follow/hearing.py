"""Asks a mirror's best witness what changed, and decides how far its word goes."""

from dataclasses import dataclass, replace
from datetime import datetime

import pyarrow as pa

from table_sync.model.keys import Marks, Span
from table_sync.planning.sides import Sides
from table_sync.registry.key_ranges import KeyRange, Watch
from table_sync.sync.follow.budget import Budget
from table_sync.sync.follow.witnesses.choosing import best_witness
from table_sync.sync.follow.witnesses.witness import Question, Subject, Witness


@dataclass(frozen=True)
class Hearing:
    # What to store once the keys are mended.
    watch: Watch
    witness: Witness | None = None
    # None when no witness could tell.
    keys: pa.Array | None = None
    # A restored source hands out rowversions again, so an equal mark no longer means an equal row.
    has_stale_marks: bool = False

    def vouches_for(self, each: KeyRange) -> bool:
        """Whether nothing but the named keys has changed in a range."""
        since = self.watch.watched_since
        is_complete = self.witness is not None and self.witness.is_complete and self.keys is not None
        return is_complete and since is not None and each.checked_at >= since


def hear(sides: Sides, watch: Watch, ranges: list[KeyRange], budget: Budget, now: datetime) -> Hearing:
    plan = sides.plan
    unwatched = replace(watch, witness=None, position=None, watched_since=None)
    if not plan.is_mirror:
        return Hearing(unwatched)
    key = tuple(pair.source.name for pair in plan.key)
    subject = Subject(sides.session, plan.source, key, plan.settings.changed_column)
    witness, has_rowversions = best_witness(subject), plan.marks is Marks.ROWVERSION
    trusts_counters = has_rowversions or (witness is not None and witness.is_complete)
    fork = (subject.lineage.recovery_fork if trusts_counters else None) or watch.recovery_fork
    was_restored = watch.recovery_fork not in (None, fork)
    if witness is None:
        return Hearing(
            replace(unwatched, recovery_fork=fork), has_stale_marks=was_restored and has_rowversions
        )
    position = watch.position if watch.witness == witness.identity and ranges and not was_restored else None
    if position is not None and witness.scans_the_table and budget.is_overdrawn:
        return Hearing(watch, witness)
    span = Span(high=ranges[-1].high if ranges else None)
    with budget.spending():
        testimony = witness.testify(Question(position, sides.reader.selection, span, sides.limits))
    is_told = testimony.keys is not None and len(testimony.keys) < sides.limits.most_keys_witnessed
    watch = replace(
        watch,
        witness=witness.identity,
        position=testimony.position,
        watched_since=watch.watched_since if is_told else now,
        recovery_fork=fork,
    )
    has_stale_marks = has_rowversions and (was_restored or testimony.went_back)
    return Hearing(watch, witness, testimony.keys if is_told else None, has_stale_marks)
