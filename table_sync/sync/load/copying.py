"""Copies the rows of one span of new keys, batch by batch, reading the next while writing the last."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from itertools import groupby

import pyarrow as pa

from table_sync.model import fingerprints
from table_sync.model.keys import KEY, MARK, Key, Span, last_key, without
from table_sync.planning.sides import Sides
from table_sync.registry import key_ranges, rows_set_aside
from table_sync.registry.key_ranges import NEVER, Contents
from table_sync.registry.new_ranges import add_ranges
from table_sync.registry.sending import committing
from table_sync.source.reader import read_ahead
from table_sync.sync.state.recorder import Recorder, keyed
from table_sync.sync.state.tally import Tally
from table_sync.target.storage import TargetNow
from table_sync.target.writer import Outcome, insert_rows, writing

# Runs last in each batch's transaction, with the batch's highest key. It raises to roll the batch back.
Fence = Callable[[Key, Outcome], None]


@dataclass(frozen=True)
class _Batch:
    """A written batch, as the record sees it."""

    span: Span
    listing: pa.RecordBatch
    set_aside: pa.Array
    needs_check: bool


@dataclass(frozen=True)
class Copier:
    sides: Sides
    recorder: Recorder
    tally: Tally
    at_start: TargetNow

    def copy_span(self, span: Span, fence: Fence, *, covers_all: bool) -> None:
        """With `covers_all` the record reaches the span's end even where no key is; else its last key."""
        low, batch_rows = span.low, self.tally.batch_rows(self.sides.limits.batch_rows)
        # Once the next page is being read, a question to the source would need a second login.
        self.recorder.parents.look(self.sides)
        with closing(read_ahead(self.sides.reader.pages(span, batch_rows))) as pages:
            for batch, is_last in pages:
                end = span.high if is_last and covers_all else None
                if len(batch) or end is not None:
                    low = self._commit(batch, low, last_key(batch) if end is None else end, fence)
                if not is_last:
                    self.tally.check_time()

    def _commit(self, batch: pa.RecordBatch, low: Key | None, high: Key, fence: Fence) -> Key:
        plan, connection = self.sides.plan, self.sides.connection
        may_be_taken = (
            not self.at_start.is_empty
            and len(batch) > 0
            and self.sides.target.needs_care_for(batch[KEY], self.at_start.highest)
        )
        # A repeated key can hide at a page's edge, and rows of others lie between ours.
        needs_check = may_be_taken or not plan.source_key_is_unique
        held_back = self.recorder.parents.waiting(self.sides, batch)
        with writing(connection, has_long_values=self.sides.reader.selection.has_long_columns) as cursor:
            outcome = insert_rows(cursor, plan, batch, may_be_taken=may_be_taken, held_back=held_back)
            set_aside = batch[KEY].take(pa.array([row.position for row in outcome.set_aside], pa.int64()))
            written = _Batch(Span(low, high), batch.select([KEY, MARK]), set_aside, needs_check)
            range_ids = self._join_range_before(written) or self._add_ranges(written)
            for place, rows in groupby(outcome.set_aside, lambda row: row.position // self.sides.range_rows):
                rows_set_aside.add(
                    connection, self.recorder.worker_id, range_ids[place], keyed(batch[KEY], list(rows))
                )
            with committing(connection):
                fence(high, outcome)
        covered = len(batch)
        if isinstance(high, int) and len(batch):
            covered = high - (batch[KEY][0].as_py() - 1 if low is None else int(low))
        self.tally.add_batch(outcome, keys_covered=covered)
        return high

    def _add_ranges(self, batch: _Batch) -> list[int]:
        """A mirror's ranges are smaller than a batch."""
        size, low = self.sides.range_rows, batch.span.low
        ranges = []
        for start in range(0, max(1, len(batch.listing)), size):
            listing = batch.listing.slice(start, size)
            high = last_key(listing) if start + size < len(batch.listing) else batch.span.high
            delivered = without(listing, batch.set_aside)
            values = key_ranges.stored(Contents.of(delivered)) | {
                "fingerprint": self.sides.reader.fingerprint_of(listing),
                "source_count": len(listing),
                "target_count": len(delivered),
                "checked_at": NEVER if batch.needs_check else self.recorder.lease.started_at,
            }
            ranges.append((Span(low, high), values))
            low = high
        return add_ranges(self.sides.connection, self.recorder.worker_id, ranges)

    def _join_range_before(self, batch: _Batch) -> list[int]:
        """A small batch does so, to keep the ranges few. Returns that range's id, or none."""
        connection, range_rows = self.sides.connection, self.sides.range_rows
        if len(batch.listing) > range_rows // 2:
            return []
        before = key_ranges.range_ending_at(connection, self.recorder.worker_id, batch.span.low)
        if before is None or max(before.source_count, before.delivered_count) >= range_rows:
            return []
        earlier, delivered = (
            key_ranges.read_contents(connection, before.id),
            without(batch.listing, batch.set_aside),
        )
        key_ranges.change_range(
            connection,
            before.id,
            high=batch.span.high,
            **key_ranges.stored(Contents(pa.concat_batches([earlier.delivered, delivered]), earlier.gaps)),
            fingerprint=fingerprints.added(
                before.fingerprint, self.sides.reader.fingerprint_of(batch.listing)
            ),
            source_count=before.source_count + len(batch.listing),
            target_count=before.target_count + len(delivered),
            checked_at=NEVER if batch.needs_check else before.checked_at,
        )
        return [before.id]
