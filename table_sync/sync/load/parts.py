"""How a large load is split into parts, and how many are copied at once."""

import os
import timeit
from itertools import pairwise

import sqlalchemy as sa

from table_sync.model.keys import KEY, Span
from table_sync.planning.sides import Sides
from table_sync.target.connection import run_alone

# Enough that lanes and agents finish together, and few enough that starting each costs little.
_PARTS_PER_LANE = 10
_BATCHES_PER_PART = 4
_ROWS_WEIGHED = 1000
_ROUND_TRIP_PER_LANE_SECONDS = 0.02


def lanes_worth_using(connection: sa.Connection, most: int) -> int:
    """A lane goes at the pace of one core of the source. On a slow link, further ones work while others wait."""
    if "round_trip" not in connection.info:
        connection.info["round_trip"] = timeit.timeit(lambda: run_alone(connection, "SELECT 1"), number=1)
    round_trip: float = connection.info["round_trip"]
    busy_lanes = max(2, min(4, (os.cpu_count() or 1) // 2))
    return min(most, busy_lanes + round(round_trip / _ROUND_TRIP_PER_LANE_SECONDS))


def width_of(sides: Sides, span: Span) -> int:
    """How many keys a span of numbers could hold; 0 for any other."""
    if not isinstance(span.high, int):
        return 0
    if span.low is not None:
        return span.high - int(span.low)
    # Most keys start at 1, and a small table isn't worth a round trip to make sure.
    if 0 < span.high < sides.limits.load_range_rows:
        return span.high
    first = sides.reader.without_marks().listing(span, 1)[KEY].to_pylist()
    return span.high - int(first[0]) + 1 if first else 0


def split(sides: Sides, span: Span, width: int) -> list[Span]:
    """Parts that begin where the span does; none for a load that is better left whole."""
    # Rows that refer to each other need their order.
    if sides.plan.target.refers_to_itself:
        return []
    if not sides.plan.key_kind.is_ordered_alike:
        return _by_counting(sides, span, _rows_per_part(sides, span))
    rows = _rows_per_part(sides, span) if width >= 2 * _ROWS_WEIGHED else sides.limits.load_range_rows
    return _by_density(sides, span, width, rows) if width >= 2 * rows else []


def _rows_per_part(sides: Sides, span: Span) -> int:
    """Fewer where the rows are long."""
    size = sides.reader.usual_size(span, _ROWS_WEIGHED)
    return max(
        1, min(sides.limits.load_range_rows, _BATCHES_PER_PART * sides.limits.batch_bytes // max(1, size))
    )


def _by_density(sides: Sides, span: Span, width: int, rows: int) -> list[Span]:
    """Guesses at equal shares from the first rows."""
    first_end = sides.reader.end_of_page(span, rows)
    if not isinstance(first_end, int) or not isinstance(span.high, int):
        return []
    most_parts = _PARTS_PER_LANE * lanes_worth_using(sides.connection, sides.limits.most_lanes)
    start = span.high - width
    step = (first_end - start) * -(-width // ((first_end - start) * most_parts))
    ends = [*range(start + step, span.high - step // 2, step), span.high]
    return [Span(low, high) for low, high in pairwise([span.low, *ends])] if len(ends) > 1 else []


def _by_counting(sides: Sides, span: Span, rows: int) -> list[Span]:
    """Only the source can find a boundary, by walking its index, so that is done for some parts at a time."""
    parts: list[Span] = []
    lanes = lanes_worth_using(sides.connection, sides.limits.most_lanes)
    while lanes > 1 and len(parts) < lanes * _PARTS_PER_LANE:
        end = sides.reader.end_of_page(span, rows)
        if end is None or end == span.high:
            return [*parts, span] if parts else []
        parts.append(Span(span.low, end))
        span = span.above(end)
    return parts
