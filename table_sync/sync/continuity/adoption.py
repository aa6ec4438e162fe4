"""Starts a worker's record from the rows that its target already holds, and asks about those that differ."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import pyarrow.compute as pc
import sqlalchemy as sa

from table_sync.model.counts import counted
from table_sync.model.errors import PassRunning, Refused
from table_sync.model.keys import KEY, Key, Span, last_key
from table_sync.model.plan import Plan
from table_sync.model.record import NEVER, Adoption, Contents, RangeState, Record
from table_sync.model.remedies import by_setting
from table_sync.model.workers import Worker
from table_sync.planning.databases import Databases
from table_sync.planning.sides import Sides, both_sides
from table_sync.registry import key_ranges
from table_sync.registry.leases import leased
from table_sync.registry.reading import reading
from table_sync.registry.records import read_record, write_record
from table_sync.sync.observe.comparing import Compared, compared, spread
from table_sync.sync.observe.keys import rows_of
from table_sync.sync.state.recorder import Recorder, open_recorder
from table_sync.sync.state.tally import OutOfTime, Tally

GAP_REMEDIES = (by_setting("To copy them", "gaps", "fill"), by_setting("To keep them out", "gaps", "leave"))


class OtherData(Refused):
    """Rows that rowferry did not write have the source's keys, and other values."""


@dataclass(frozen=True)
class _Surveyed:
    span: Span
    contents: Contents
    # None where the rows weren't compared.
    found: Compared | None

    @property
    def rows(self) -> int:
        return len(self.contents.delivered) + len(self.contents.gaps)


@dataclass(frozen=True)
class Survey:
    plan: Plan
    adoption: Adoption | None = None
    ranges: list[tuple[Span, dict[str, object]]] = field(default_factory=list)
    gap_count: int = 0
    adopted_up_to: int | None = None
    # Set when the table is too large for one survey. `adopt_rest` goes on from the last range to this key.
    unfinished_up_to: Key | None = None

    def store(self, connection: sa.Connection, worker_id: int) -> Record:
        key_ranges.forget_all(connection, worker_id)
        key_ranges.add_ranges(connection, worker_id, self.ranges)
        record = Record(
            self.plan.basis,
            adoption=self.adoption,
            adopting_up_to=self.unfinished_up_to,
            adopted_up_to=self.adopted_up_to,
        )
        write_record(connection, worker_id, record)
        return record


def adoption_in(plan: Plan) -> Adoption:
    """What it means to adopt rows in this mode."""
    return "overwrite" if plan.mode.follows_changes else "keep"


def survey(sides: Sides, adoption: Adoption | None) -> Survey:
    """A row counts as delivered when both sides have its key. One that only the target has is someone else's."""
    plan = sides.plan
    if not plan.mode.has_key or sides.target.is_empty():
        return Survey(plan)
    highest = sides.target.highest()
    up_to = sides.reader.last_key() if highest is None else highest
    ranges, rows, gap_count, adopted_up_to = [], 0, 0, None
    for each in _agreed(sides, _surveyed(sides, Span(high=up_to), adoption)):
        ranges.append((each.span, _stored(sides, each)))
        rows, gap_count = rows + each.rows, gap_count + len(each.contents.gaps)
        adopted_up_to = _highest_adopted(plan, each, adopted_up_to)
        if rows >= sides.limits.rows_surveyed_at_once:
            return Survey(plan, adoption, ranges, gap_count, adopted_up_to, up_to)
    return Survey(plan, adoption, ranges, gap_count, adopted_up_to)


def adopt_rest(sides: Sides, recorder: Recorder, tally: Tally) -> None:
    """Goes on where a survey left off. Each range commits by itself, so this can end at any moment."""
    record = recorder.record
    if record.adopting_up_to is None:
        return
    span = Span(next((each.high for each in recorder.ranges[-1:]), None), record.adopting_up_to)
    for each in _agreed(sides, _surveyed(sides, span, record.adoption)):
        with recorder.recording() as connection:
            key_ranges.add_ranges(connection, recorder.worker_id, [(each.span, _stored(sides, each))])
            recorder.change(adopted_up_to=_highest_adopted(sides.plan, each, recorder.record.adopted_up_to))
        tally.add()
        if tally.is_out_of_time:
            raise OutOfTime
    with recorder.recording():
        recorder.change(adopting_up_to=None)


def finish_adoption(databases: Databases, worker: Worker) -> None:
    """For a worker that was just stored. Its pass does the same by itself, and asks what has to be asked."""
    with databases.target.connect() as connection, reading(connection):
        if read_record(connection, worker.id).adopting_up_to is None:
            return
    with (
        suppress(PassRunning, OtherData),
        leased(databases.target, worker.id, None) as lease,
        both_sides(databases, worker) as sides,
    ):
        adopt_rest(sides, open_recorder(sides.connection, lease), Tally(databases.limits))


def refuse_to_overwrite(sides: Sides, worker_id: int, adopted_up_to: int) -> None:
    """For a mirror of rows that append mode had adopted. Each must be equal to the source's."""

    def compare_adopted() -> Iterator[_Surveyed]:
        with reading(sides.connection) as connection:
            ranges = key_ranges.read_ranges(connection, worker_id)
        for each in (each for each in ranges if each.low is None or int(each.low) < adopted_up_to):
            with reading(sides.connection) as connection:
                contents = key_ranges.read_contents(connection, each.id)
            keys = contents.delivered[KEY].filter(pc.less_equal(contents.delivered[KEY], adopted_up_to))
            if (from_key := sides.plan.settings.from_key) is not None:
                keys = keys.filter(pc.greater_equal(keys, from_key))
            keys = keys.take(np.unique(sides.target.find(keys)[0])) if len(keys) else keys
            found = compared(sides, rows_of(sides, [(each.span, each.source_count, keys)], sides.range_rows))
            lone = keys.filter(pc.invert(pc.is_in(keys, found.equal[KEY])))
            example = found.example or (f"Key {lone[0]} is gone from the source." if len(lone) else None)
            yield _Surveyed(each.span, contents, Compared(found.equal, len(lone), example))

    for _ in _agreed(sides, compare_adopted()):
        pass


def gaps_message(plan: Plan, gap_count: int) -> str:
    where = " below its highest key" if plan.key_kind.is_ordered_alike else ""
    return f"{plan.target.name} lacks {counted(gap_count, 'source row')}{where}, perhaps erased on purpose."


def _surveyed(sides: Sides, span: Span, adoption: Adoption | None) -> Iterator[_Surveyed]:
    """A mirror compares every row that it could overwrite. Append mode overwrites none, so a sample will do."""
    is_mirror, low = sides.plan.mode.follows_changes, span.low
    is_answered = adoption is not None and is_mirror == (adoption == "overwrite")
    for listing in sides.reader.without_marks().listings(span, sides.range_rows):
        own, low = Span(low, last_key(listing)), last_key(listing)
        is_held = np.zeros(len(listing), bool)
        is_held[sides.target.find(listing[KEY])[0]] = True
        delivered, found = listing.filter(is_held), None
        if not is_answered:
            keys = delivered[KEY] if is_mirror else spread(delivered[KEY])
            found = compared(sides, rows_of(sides, [(own, len(listing), keys)], sides.range_rows))
            # With their marks, the equal rows needn't be read again.
            delivered = found.equal if is_mirror else delivered
        yield _Surveyed(own, Contents(delivered, listing[KEY].filter(~is_held)), found)


def _agreed(sides: Sides, ranges: Iterator[_Surveyed]) -> Iterator[_Surveyed]:
    """Up to the first range in which a row differs. It then counts on, as far as one survey goes, and raises."""
    for first in ranges:
        if not (first.found and first.found.differing):
            yield first
            continue
        count, rows, is_all = first.found.differing, first.rows, sides.plan.mode.follows_changes
        for each in ranges if is_all else []:
            count, rows = count + (each.found.differing if each.found else 0), rows + each.rows
            if not (is_all := rows < sides.limits.rows_surveyed_at_once):
                break
        raise _other_data(sides.plan, f"{'' if is_all else 'at least '}{counted(count)}", first.found.example)


def _stored(sides: Sides, surveyed: _Surveyed) -> dict[str, object]:
    return key_ranges.stored(surveyed.contents) | {
        "state": RangeState.UNLISTED,
        "source_count": surveyed.rows,
        "target_count": len(surveyed.contents.delivered),
        "checked_at": NEVER,
    }


def _highest_adopted(plan: Plan, surveyed: _Surveyed, before: int | None) -> int | None:
    delivered = surveyed.contents.delivered
    return before if plan.mode.follows_changes or not len(delivered) else int(last_key(delivered))


def _other_data(plan: Plan, rows: str, example: str | None) -> OtherData:
    outcome = (
        "replace them with the source's"
        if plan.mode.follows_changes
        else "keep them in place of the source's"
    )
    return OtherData(
        f"{plan.target.name} holds other data than {plan.source} in {rows} that rowferry did not write. {example}",
        "adopt",
        by_setting("To copy into another table", "target_table"),
        by_setting(f"To take them for the same rows, and {outcome}", "adopt"),
    )
