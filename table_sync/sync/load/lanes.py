"""Copies the keys above the record. A large load is split into stored ranges, for threads and agents to take."""

import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from table_sync.model.connecting import NoFreeConnection
from table_sync.model.errors import RowferryError
from table_sync.model.keys import Key, Span
from table_sync.planning.databases import Databases
from table_sync.planning.sides import Sides, both_sides, connected
from table_sync.registry import load_ranges
from table_sync.registry.key_ranges import KeyRange
from table_sync.registry.leases import LeaseLost, current_lease, heartbeat
from table_sync.registry.load_ranges import Claim, ClaimLost
from table_sync.registry.workers import get_worker
from table_sync.sync.load.copying import Copier
from table_sync.sync.load.late_key import key_built_afterwards
from table_sync.sync.load.parts import lanes_worth_using, split, width_of
from table_sync.sync.state.recorder import Recorder, open_recorder
from table_sync.sync.state.tally import OutOfTime, Tally, TooManySetAside
from table_sync.target.storage import TargetNow, look_at
from table_sync.target.writer import Outcome
from table_sync.values.convert import ColumnsNeeded

_POLL_SECONDS = 0.5

# A helper works for the pass from another process.
Lane = Literal["first", "further", "helper"]


@dataclass(frozen=True)
class Load:
    databases: Databases
    sides: Sides
    recorder: Recorder
    tally: Tally

    def copy_new_rows(self, ranges: list[KeyRange], ceiling: Key | None, at_start: TargetNow) -> bool:
        """`ceiling` is the source's last key when the pass began. Returns whether there was anything to copy."""
        if not self.recorder.has_parts and _new_span(ranges, ceiling) is None:
            return False
        # A pass with a time limit would end before it has gained anything.
        is_whole_load = (
            at_start.is_empty and not ranges and ceiling is not None and self.tally.deadline is None
        )
        with key_built_afterwards(self.sides, self.recorder) if is_whole_load else nullcontext():
            self._copy(ranges, ceiling, at_start)
        return True

    def _copy(self, ranges: list[KeyRange], ceiling: Key | None, at_start: TargetNow) -> None:
        sides, recorder = self.sides, self.recorder
        if is_under_way := recorder.has_parts:
            with recorder.recording() as connection:
                load_ranges.free_all(connection, recorder.worker_id)
                unfinished = load_ranges.unfinished_spans(connection, recorder.worker_id)
            self.tally.keys_to_cover += sum(width_of(sides, span) for span in unfinished)
            self._finish_ranges(at_start)
            ranges = recorder.read_ranges()
        new = _new_span(ranges, ceiling)
        # Whether a span of text keys is large takes a round trip to tell, which only a first load is worth.
        may_be_large = is_under_way or not ranges or isinstance(ceiling, int)
        while new is not None:
            self.tally.keys_to_cover += (width := width_of(sides, new))
            if not (parts := split(sides, new, width) if may_be_large else []):
                self._copier(at_start).copy_span(
                    new, lambda *_: recorder.lease.renew(sides.connection), covers_all=False
                )
                return
            with recorder.recording() as connection:
                load_ranges.add_load_ranges(connection, recorder.worker_id, parts)
            self._finish_ranges(at_start)
            new = _new_span(parts, ceiling)

    def take_ranges(self, at_start: TargetNow, stop: threading.Event, lane: Lane) -> None:
        connection, lease, engine = self.sides.connection, self.recorder.lease, self.databases.target

        def fence(claim: Claim, high: Key, outcome: Outcome) -> None:
            if stop.is_set():
                raise ClaimLost
            claim.advance(connection, high, outcome.inserted if lane == "helper" else None)
            # The heartbeat may find no free connection while the lanes hold them all.
            (lease.renew if lane == "first" else lease.confirm)(connection)

        while not stop.is_set():
            with lease.confirmed(connection):
                claim = load_ranges.claim_next(connection, lease.worker_id)
            if claim is None:
                return
            try:
                with suppress(ClaimLost), heartbeat(engine, claim.renew):
                    self.tally.check_time()
                    self._copier(at_start).copy_span(claim.span, partial(fence, claim), covers_all=True)
            except (RowferryError, OutOfTime):
                stop.set()
                with suppress(RowferryError), connection.begin():
                    claim.give_back(connection)
                raise

    def _finish_ranges(self, at_start: TargetNow) -> None:
        stop, worker_id = threading.Event(), self.recorder.worker_id
        lanes = lanes_worth_using(self.sides.connection, self.sides.limits.most_lanes)
        self.recorder.parents.look(self.sides)

        def further_lane() -> None:
            with (
                suppress(NoFreeConnection),
                connected(self.databases, self.sides.plan.settings, waits=False) as (session, connection),
            ):
                own = replace(
                    self,
                    sides=replace(self.sides, session=session, connection=connection),
                    recorder=replace(self.recorder, connection=connection),
                )
                own.take_ranges(at_start, stop, "further")

        with ThreadPoolExecutor(lanes, "lane") as pool:
            others = [pool.submit(further_lane) for _ in range(lanes - 1)]
            try:
                self.take_ranges(at_start, stop, "first")
                for other in others:
                    other.result()
            except BaseException:
                stop.set()
                raise
        # Agents may still hold ranges. One that falls silent loses its range to this loop.
        while True:
            with self.recorder.recording() as connection:
                if not load_ranges.unfinished_spans(connection, worker_id):
                    rows, batches = load_ranges.collect_finished(connection, worker_id)
                    break
            time.sleep(_POLL_SECONDS)
            self.take_ranges(at_start, stop, "first")
        self.tally.add(rows_inserted=rows, batches=batches)

    def _copier(self, at_start: TargetNow) -> Copier:
        return Copier(self.sides, self.recorder, self.tally, at_start)


def help_load(databases: Databases, worker_id: int) -> int:
    """Copies free ranges of the worker's running pass, from any machine. Returns how many rows it copied."""
    with databases.target.connect() as connection:
        lease = current_lease(connection, worker_id)
    if lease is None:
        return 0
    tally = Tally(databases.limits)
    # The pass itself reports these errors.
    with (
        both_sides(databases, get_worker(databases.target, worker_id)) as sides,
        suppress(LeaseLost, TooManySetAside, ColumnsNeeded),
    ):
        load = Load(databases, sides, open_recorder(databases, sides.connection, lease), tally)
        # Without its key the table began empty, and looking for taken keys would scan it for each batch.
        at_start = replace(look_at(sides.target), is_empty=bool(load.recorder.premises.key_statements))
        load.take_ranges(at_start, threading.Event(), "helper")
    return tally.counts["rows_inserted"]


def _new_span(covered: Sequence[KeyRange | Span], ceiling: Key | None) -> Span | None:
    frontier = covered[-1].high if covered else None
    if ceiling is None or ceiling == frontier:
        return None
    is_below = isinstance(ceiling, int) and isinstance(frontier, int) and ceiling < frontier
    return None if is_below else Span(frontier, ceiling)
