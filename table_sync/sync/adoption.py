"""Starts a worker's record from the rows that its target already holds."""

from dataclasses import dataclass

import numpy as np
import sqlalchemy as sa

from table_sync.model.keys import KEY, Span, last_key
from table_sync.model.plan import Plan
from table_sync.model.remedies import by_setting
from table_sync.planning.sides import Sides
from table_sync.registry import key_ranges
from table_sync.registry.key_ranges import NEVER, Contents, Record

GAP_REMEDIES = (by_setting("To copy them", "gaps", "fill"), by_setting("To keep them out", "gaps", "leave"))


@dataclass(frozen=True)
class Survey:
    plan: Plan
    ranges: list[tuple[Span, dict[str, object]]]
    gap_count: int

    def store(self, connection: sa.Connection, worker_id: int) -> Record:
        key_ranges.forget_all(connection, worker_id)
        for span, values in self.ranges:
            key_ranges.add_range(connection, worker_id, span, **values)
        record = Record(self.plan.basis, self.plan.source_columns)
        key_ranges.write_record(connection, worker_id, record)
        return record


def survey(sides: Sides) -> Survey:
    """A row counts as delivered when both sides have its key. One that only the target has is someone else's."""
    ranges: list[tuple[Span, dict[str, object]]] = []
    gap_count = 0
    if sides.target.is_empty():
        return Survey(sides.plan, ranges, gap_count)
    reader = sides.reader.without_marks()
    for listing in reader.listings(Span(high=sides.target.highest()), sides.range_rows):
        is_held = np.zeros(len(listing), bool)
        is_held[sides.target.find(listing[KEY])[0]] = True
        contents = Contents(listing.filter(is_held), listing[KEY].filter(~is_held))
        values = key_ranges.stored(contents) | {
            "fingerprint": reader.fingerprint_of(listing),
            "source_count": len(listing),
            "target_count": len(contents.delivered),
            "checked_at": NEVER,
        }
        ranges.append((Span(ranges[-1][0].high if ranges else None, last_key(listing)), values))
        gap_count += len(contents.gaps)
    return Survey(sides.plan, ranges, gap_count)


def gaps_message(plan: Plan, gap_count: int) -> str:
    where = " below its highest key" if plan.key_kind.is_ordered_alike else ""
    rows = "1 source row" if gap_count == 1 else f"{gap_count:,} source rows"
    return f"{plan.target.name} lacks {rows}{where}, perhaps erased on purpose."
