"""Copies the keys above the record. A large load is split into stored ranges, for threads and agents to take."""

import os
import threading
import time
import timeit
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

from table_sync.model.errors import RowferryError
from table_sync.model.keys import KEY, Key, Span
from table_sync.planning.databases import Databases
from table_sync.planning.sides import Sides, both_sides, connected
from table_sync.registry import key_ranges, load_ranges
from table_sync.registry.leases import LeaseLost, current_lease, heartbeat
from table_sync.registry.load_ranges import Claim, ClaimLost
from table_sync.registry.workers import get_worker
from table_sync.source.reader import Reader
from table_sync.sync.load.copying import Copier
from table_sync.sync.state.recorder import Recorder, open_recorder
from table_sync.sync.state.tally import OutOfTime, Tally, TooManySetAside
from table_sync.target.storage import TargetNow, look_at
from table_sync.target.writer import Outcome
from table_sync.values.convert import ColumnsNeeded

# Enough that lanes and agents finish together, and few enough that starting each costs little.
_RANGES_PER_LANE = 10
_ROUND_TRIP_PER_LANE_SECONDS = 0.008
_POLL_SECONDS = 0.5


@dataclass(frozen=True)
class Load:
    databases: Databases
    sides: Sides
    recorder: Recorder
    tally: Tally

    def copy_new_rows(self, ceiling: Key | None, at_start: TargetNow) -> None:
        """`ceiling` is the source's last key when the pass began."""
        sides, recorder, range_rows = self.sides, self.recorder, self.sides.limits.load_range_rows
        with recorder.recording() as connection:
            load_ranges.free_all(connection, recorder.worker_id)
            unfinished = load_ranges.unfinished_spans(connection, recorder.worker_id)
            ends = [each.high for each in key_ranges.read_ranges(connection, recorder.worker_id)[-1:]]
        ends += [span.high for span in unfinished[-1:] if span.high is not None]
        new = _new_span(max(ends, default=None), ceiling)
        width = 0 if new is None else _width(sides.reader, new)
        self.tally.keys_to_cover += width + sum(_width(sides.reader, span) for span in unfinished)
        # Rows that refer to each other need their order.
        is_large = width >= 2 * range_rows and not sides.plan.target.refers_to_itself
        lanes = _lane_count(sides) if is_large or unfinished else 1
        parts = _split(sides, new, width, lanes * _RANGES_PER_LANE) if new and is_large else []
        if parts:
            with recorder.recording() as connection:
                load_ranges.add_load_ranges(connection, recorder.worker_id, parts)
        if unfinished or parts:
            self._finish_ranges(at_start, lanes)
        if new is not None and not parts:
            self._copier(at_start).copy_span(
                new, lambda *_: recorder.lease.renew(sides.connection), covers_all=False
            )

    def take_ranges(self, at_start: TargetNow, stop: threading.Event, *, is_helper: bool) -> None:
        connection, lease, engine = self.sides.connection, self.recorder.lease, self.databases.target

        def fence(claim: Claim, high: Key, outcome: Outcome) -> None:
            if stop.is_set():
                raise ClaimLost
            claim.advance(connection, high, outcome.inserted if is_helper else None)
            lease.confirm(connection)

        while not stop.is_set():
            with connection.begin():
                lease.confirm(connection)
                claim = load_ranges.claim_next(connection, lease.worker_id)
            if claim is None:
                return
            try:
                with suppress(ClaimLost), heartbeat(engine, claim.renew):
                    self.tally.check_time()
                    self._copier(at_start).copy_span(claim.span, partial(fence, claim), covers_all=True)
            except (RowferryError, OutOfTime):
                stop.set()
                with suppress(RowferryError), engine.begin() as other:
                    claim.give_back(other)
                raise

    def _finish_ranges(self, at_start: TargetNow, lanes: int) -> None:
        stop, worker_id = threading.Event(), self.recorder.worker_id

        def lane() -> None:
            with connected(self.databases, self.sides.plan.settings) as (session, connection):
                own = replace(
                    self,
                    sides=replace(self.sides, session=session, connection=connection),
                    recorder=replace(self.recorder, connection=connection),
                )
                own.take_ranges(at_start, stop, is_helper=False)

        with ThreadPoolExecutor(lanes, "lane") as pool:
            others = [pool.submit(lane) for _ in range(lanes - 1)]
            try:
                self.take_ranges(at_start, stop, is_helper=False)
                for other in others:
                    other.result()
            except BaseException:
                stop.set()
                raise
        # Agents may still hold ranges. One that falls silent loses its range to this loop.
        while True:
            with self.recorder.recording() as connection:
                rows, batches = load_ranges.collect_finished(connection, worker_id)
                is_done = not load_ranges.unfinished_spans(connection, worker_id)
            self.tally.add(rows_inserted=rows, batches=batches)
            if is_done:
                return
            time.sleep(_POLL_SECONDS)
            self.take_ranges(at_start, stop, is_helper=False)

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
        at_start = replace(look_at(sides.target), is_empty=False)
        load.take_ranges(at_start, threading.Event(), is_helper=True)
    return tally.counts["rows_inserted"]


def _new_span(frontier: Key | None, ceiling: Key | None) -> Span | None:
    if ceiling is None or ceiling == frontier:
        return None
    is_below = isinstance(ceiling, int) and isinstance(frontier, int) and ceiling < frontier
    return None if is_below else Span(frontier, ceiling)


def _width(reader: Reader, span: Span) -> int:
    """How many keys a numeric span could hold; 0 for any other."""
    if not isinstance(span.high, int):
        return 0
    if span.low is not None:
        return span.high - int(span.low)
    first = reader.without_marks().listing(span, 1)[KEY].to_pylist()
    return span.high - int(first[0]) + 1 if first else 0


def _split(sides: Sides, span: Span, width: int, most_parts: int) -> list[Span]:
    """Guesses at equal shares from the first rows' density."""
    _, first_end = sides.reader.count_page(span, sides.limits.load_range_rows)
    if not isinstance(first_end, int) or not isinstance(span.high, int):
        return []
    start = span.high - width
    step = (first_end - start) * -(-width // ((first_end - start) * most_parts))
    ends = [*range(start + step, span.high - step // 2, step), span.high]
    return [Span(low, high) for low, high in pairwise([span.low, *ends])] if len(ends) > 1 else []


def _lane_count(sides: Sides) -> int:
    """One lane keeps two cores busy. On a slow link, further ones work while the others wait."""
    round_trip = min(timeit.repeat(lambda: sides.target.rows("SELECT 1"), number=1, repeat=2))
    busy_lanes = 1 if (os.cpu_count() or 1) <= 2 else 2
    return min(sides.limits.most_lanes, busy_lanes + round(round_trip / _ROUND_TRIP_PER_LANE_SECONDS))
