"""Copies the rows of one span of new keys, batch by batch, reading the next while writing the last."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

import pyarrow as pa

from table_sync.model import fingerprints
from table_sync.model.keys import KEY, Key, Span, last_key
from table_sync.planning.sides import Sides
from table_sync.registry import key_ranges, rows_set_aside
from table_sync.registry.key_ranges import NEVER, Contents
from table_sync.source.reader import read_ahead
from table_sync.sync.state.recorder import Recorder, keyed, stored_listing
from table_sync.sync.state.tally import Tally
from table_sync.target.storage import TargetNow
from table_sync.target.writer import Outcome, insert_rows, writing

# Runs last in each batch's transaction, with the batch's highest key. It raises to roll the batch back.
Fence = Callable[[Key, Outcome], None]


@dataclass(frozen=True)
class Copier:
    sides: Sides
    recorder: Recorder
    tally: Tally
    at_start: TargetNow

    def copy_span(self, span: Span, fence: Fence, *, covers_all: bool) -> None:
        """With `covers_all` the record reaches the span's end even where no key is; else its last key."""
        low, batch_rows = span.low, self.tally.batch_rows(self.sides.range_rows)
        with closing(read_ahead(self.sides.reader.pages(span, batch_rows))) as pages:
            for batch, is_last in pages:
                end = span.high if is_last and covers_all else None
                if len(batch) or end is not None:
                    low = self._commit(batch, Span(low, end), fence)
                if not is_last:
                    self.tally.check_time()

    def _commit(self, batch: pa.RecordBatch, span: Span, fence: Fence) -> Key:
        plan, connection = self.sides.plan, self.sides.connection
        may_be_taken = (
            not self.at_start.is_empty
            and len(batch) > 0
            and self.sides.target.needs_care_for(batch[KEY], self.at_start.highest)
        )
        held_back = self.recorder.parents.waiting(self.sides, batch)
        high = last_key(batch) if span.high is None else span.high
        with writing(connection) as cursor:
            outcome = insert_rows(cursor, plan, batch, may_be_taken=may_be_taken, held_back=held_back)
            # A repeated key can hide at a page's edge, and rows of others lie between ours.
            needs_check = may_be_taken or not plan.source_key_is_unique
            range_id = self._record(Span(span.low, high), batch, outcome, needs_check)
            rows_set_aside.add(
                connection, self.recorder.worker_id, range_id, keyed(batch[KEY], outcome.set_aside)
            )
            fence(high, outcome)
        covered = 0
        if isinstance(high, int) and len(batch):
            covered = high - (batch[KEY][0].as_py() - 1 if span.low is None else int(span.low))
        self.tally.add_batch(outcome, keys_covered=covered)
        return high

    def _record(self, span: Span, batch: pa.RecordBatch, outcome: Outcome, needs_check: bool) -> int:
        """Adds the batch's keys to the record. A small batch joins the range before it, so ranges stay few."""
        connection, range_rows = self.sides.connection, self.sides.range_rows
        delivered = stored_listing(batch, outcome)
        fingerprint = None if outcome.set_aside else self.sides.reader.fingerprint_of(delivered)
        before = None
        if len(batch) <= range_rows // 2:
            before = key_ranges.range_ending_at(connection, self.recorder.worker_id, span.low)
        if before is None or max(before.source_count, before.delivered_count) >= range_rows:
            return key_ranges.add_range(
                connection,
                self.recorder.worker_id,
                span,
                **key_ranges.stored(Contents.of(delivered)),
                fingerprint=fingerprint,
                source_count=len(batch),
                target_count=len(delivered),
                checked_at=NEVER if needs_check else self.recorder.lease.started_at,
            ).id
        earlier = key_ranges.read_contents(connection, before.id)
        return key_ranges.change_range(
            connection,
            before.id,
            high=span.high,
            **key_ranges.stored(Contents(pa.concat_batches([earlier.delivered, delivered]), earlier.gaps)),
            fingerprint=fingerprints.added(before.fingerprint, fingerprint),
            source_count=before.source_count + len(batch),
            target_count=before.target_count + len(delivered),
            checked_at=NEVER if needs_check else before.checked_at,
        ).id
