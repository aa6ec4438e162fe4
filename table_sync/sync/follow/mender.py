"""Takes ranges and keys that need a look, and mends them in groups until the pass's time is up."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from table_sync.planning.sides import Sides
from table_sync.registry import key_ranges
from table_sync.registry.key_ranges import KeyRange
from table_sync.sync.follow.budget import Budget
from table_sync.sync.follow.findings import Finder, Finding, is_many
from table_sync.sync.follow.mend import Mending
from table_sync.sync.state.options import PassOptions
from table_sync.sync.state.recorder import Recorder
from table_sync.sync.state.tally import Tally

# How many ranges are held in memory and written together.
_LISTED_AT_ONCE = 20
_LOOKED_UP_AT_ONCE = 200

# By range, new values for its fields.
Notes = Mapping[int, Mapping[str, Any]]


@dataclass(frozen=True)
class HeldBack:
    """A range that is left alone until its deletes are allowed."""

    deletes: int
    # The keys that were looked up, or None for the whole range.
    keys: pa.Array | None


@dataclass
class Mender:
    """Every call gets somewhere, however late it is. What it leaves is marked for the next pass."""

    sides: Sides
    recorder: Recorder
    tally: Tally
    options: PassOptions
    minds_the_time: bool
    held_back: dict[int, HeldBack] = field(default_factory=dict)
    # By range, how many rows the guard has allowed to go.
    deletes_allowed: dict[int, int] = field(default_factory=dict)
    # The ranges that this pass has listed.
    listed: set[int] = field(default_factory=set)
    is_behind: bool = False
    known_ranges: list[KeyRange] | None = None
    _notes: Notes = field(default_factory=dict)

    @property
    def ranges(self) -> list[KeyRange]:
        if self.known_ranges is None:
            self.known_ranges = self.recorder.read_ranges()
        return self.known_ranges

    @property
    def is_out_of_time(self) -> bool:
        return self.minds_the_time and self.tally.is_out_of_time

    def forget_ranges(self) -> None:
        self._store_notes_now()
        self.known_ranges = None

    def note_equal(self, changes: Notes) -> None:
        """For ranges that a check found equal. Each note is stored with the next, so an idle pass writes once."""
        self._store_notes_now()
        self.known_ranges = [
            replace(each, **changes[each.id]) if each.id in changes else each for each in self.ranges
        ]
        self._notes = changes

    def store_notes(self, connection: sa.Connection) -> None:
        key_ranges.change_ranges(connection, self._notes)
        self._notes = {}

    def is_unsettled(self, each: KeyRange) -> bool:
        """Whether the range has to be listed, whatever its fingerprint."""
        plan = self.sides.plan
        has_gaps_to_fill = each.gap_count > 0 and plan.settings.gaps == "fill"
        is_other_kind = not (each.fingerprint or "").startswith(plan.marks.value)
        return self.options.repair or is_other_kind or has_gaps_to_fill or bool(each.unfilled_columns)

    def mend_keys(self, keys: pa.Array) -> None:
        if len(keys):
            by_range = self._finder.by_range(keys, self.ranges)
            crowded = [
                each for each in self.ranges if is_many(by_range.get(each.id, keys[:0]), each.source_count)
            ]
            self.mend_in_ranges(
                {key: by_range[key] for key in by_range.keys() - {each.id for each in crowded}}
            )
            self.mend_ranges(crowded)

    def mend_in_ranges(self, keys: Mapping[int, pa.Array]) -> None:
        ranges = [each for each in self.ranges if each.id in keys]
        whole = [each for each in ranges if self.is_unsettled(each)]
        ranges = [each for each in ranges if not self.is_unsettled(each)]
        for start in range(0, len(ranges), _LOOKED_UP_AT_ONCE):
            if start and self.is_out_of_time:
                self._leave(ranges[start:])
                break
            findings = self._finder.looked_up(ranges[start : start + _LOOKED_UP_AT_ONCE], keys)
            whole += [each.range for each in findings if self._finder.may_be_respelled(each)]
            self._mend(each for each in findings if not self._finder.may_be_respelled(each))
        self.mend_ranges(whole)

    def mend_ranges(self, ranges: Sequence[KeyRange], budget: Budget | None = None) -> None:
        group: list[Finding] = []
        for finding in self._listings(ranges, budget or Budget()):
            self.listed.add(finding.range.id)
            group.append(finding)
            # Comparing every row takes long, so the clock is read after each such range.
            if len(group) == _LISTED_AT_ONCE or self.options.repair or finding.range.unfilled_columns:
                self._mend(group)
                group = []
        self._mend(group)

    def mark_unsettled(self, range_ids: Iterable[int]) -> None:
        if changes := {range_id: {"fingerprint": None} for range_id in range_ids}:
            with self.recorder.recording() as connection:
                key_ranges.change_ranges(connection, changes)
            self.forget_ranges()

    @property
    def _finder(self) -> Finder:
        return Finder(self.sides, self.recorder)

    def _listings(self, ranges: Sequence[KeyRange], budget: Budget) -> Iterator[Finding]:
        for place, each in enumerate(ranges):
            if place and self.is_out_of_time:
                self._leave(ranges[place:])
                return
            yield from self._finder.listed(each, budget)

    def _mend(self, findings: Iterable[Finding]) -> None:
        allowed = []
        for finding in findings:
            self.forget_ranges()
            range_id = finding.range.id
            if finding.new_deletes > self.deletes_allowed.get(range_id, 0):
                # Keys say less than an earlier look at the range did.
                if finding.keys is None or range_id not in self.held_back:
                    self.held_back[range_id] = HeldBack(finding.new_deletes, finding.keys)
                continue
            if finding.keys is None:
                self.held_back.pop(range_id, None)
            allowed.append(finding)
        if allowed:
            Mending(self.sides, self.recorder, self.tally, self.options, allowed).run()

    def _store_notes_now(self) -> None:
        if self._notes:
            with self.recorder.recording() as connection:
                self.store_notes(connection)

    def _leave(self, ranges: Sequence[KeyRange]) -> None:
        self.is_behind = True
        self.mark_unsettled(each.id for each in ranges if each.fingerprint is not None)
