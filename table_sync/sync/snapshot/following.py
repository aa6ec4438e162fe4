"""A snapshot's pass. All its writes are one transaction, so readers never see the table half filled."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from table_sync.model.keys import KEY, MARK, listing_of
from table_sync.model.remedies import by_action
from table_sync.model.results import PassResult
from table_sync.model.set_aside import SetAside
from table_sync.planning.sides import Sides
from table_sync.registry.premises import Conversion
from table_sync.sync.continuity.origin import is_other_database, note_source, other_source
from table_sync.sync.follow.related import read_related
from table_sync.sync.follow.retrying import note_who_waits
from table_sync.sync.snapshot.changes import Changes, find_changes
from table_sync.sync.snapshot.record import SnapshotRecord
from table_sync.sync.state.options import PassOptions
from table_sync.sync.state.recorder import Recorder, keyed
from table_sync.sync.state.tally import Tally, TooManySetAside
from table_sync.target import keyless
from table_sync.target.catalog import foreign_keys
from table_sync.target.connection import Cursor
from table_sync.target.storage import look_at
from table_sync.target.writer import Outcome, insert_rows, keep_so_far, writing


def count_both(sides: Sides) -> tuple[int, int]:
    return sides.keyless.count(), keyless.count_all(sides.connection, sides.plan)


@dataclass(frozen=True)
class Snapshot:
    sides: Sides
    recorder: Recorder
    tally: Tally
    options: PassOptions

    def follow(self) -> PassResult:
        sides, recorder = self.sides, self.recorder
        record = SnapshotRecord(recorder, recorder.read_ranges(), sides.limits.snapshot_bucket_rows)
        now, conversion = look_at(sides.target), Conversion.of(sides.plan)
        changes = find_changes(sides, record, now, self.options)
        if changes and (question := self._question(record, changes)):
            return question
        note_source(sides, recorder)
        source_count, is_complete = record.rows, True
        if changes:
            source_count, is_complete = self._write(record, changes, now.storage)
        else:
            recorder.note(target_storage=now.storage, conversion=conversion)
            recorder.save_notes()
        return PassResult(
            worker_id=recorder.worker_id,
            status="ok",
            source_row_count=source_count,
            target_row_count=keyless.count_all(sides.connection, sides.plan),
            checked_as_of=recorder.lease.started_at if is_complete else None,
        )

    def _question(self, record: SnapshotRecord, changes: Changes) -> PassResult | None:
        """An update is a delete and an insert here, so only the rows that the table would shrink by count."""
        plan, options, worker_id = self.sides.plan, self.options, self.recorder.worker_id
        if not len(changes.gone):
            return None
        if is_other_database(self.sides, self.recorder) and not options.new_source:
            doubt = f"{plan.source} may be older, or other data: it lacks {len(changes.gone):,} of the delivered rows."
            raise other_source(plan, worker_id, doubt)
        fewer = len(changes.gone) - (self.sides.keyless.count() if changes.new is None else len(changes.new))
        unasked = max(self.sides.limits.deletes_without_asking, record.rows / 10)
        allowed = (
            (fewer if options.most_deletes is None else options.most_deletes) if options.allow_deletes else 0
        )
        with self.recorder.reading() as connection:
            children = [
                key.child
                for key in foreign_keys(connection)
                if key.parent == plan.target.name and key.cascades
            ]
        if children and not options.allow_deletes:
            cause = f"Deleting rows from {plan.target.name} could cascade into {children[0]}"
        elif fewer > max(unasked, allowed):
            cause = f"The pass would delete {fewer:,} of the {record.rows:,} rows in {plan.target.name}"
        else:
            return None
        return PassResult(
            worker_id=worker_id,
            status="error",
            error=f"{cause}, so it changed nothing.",
            remedies=(by_action("If they should go", "sync", worker_id, "allow_deletes"),),
            deletes_asked=max(fewer, 0),
        )

    def _write(self, record: SnapshotRecord, changes: Changes, storage: str) -> tuple[int, bool]:
        """Returns the source's count, and whether every row that was listed could still be read."""
        plan, recorder = self.sides.plan, self.recorder
        delivered, total, deleted = [changes.kept], Outcome(), 0
        set_aside: list[SetAside] = []
        recorder.parents.look(self.sides)
        with writing(recorder.connection) as cursor:
            keyless.lift_time_limits(cursor)
            if len(changes.gone):
                deleted = keyless.delete_copies(
                    cursor, changes.old_plan or plan, changes.gone[MARK].to_numpy()
                )
            for batch in self._new_rows(changes):
                listing, rows = self._insert(cursor, batch, changes, total)
                delivered.append(listing)
                set_aside += rows
                if len(set_aside) >= (most := self.sides.limits.most_newly_set_aside):
                    raise TooManySetAside(
                        f"The pass changed nothing, because {most:,} rows don't fit: {rows[0].reason}"
                    )
                self.tally.show_uncommitted(total.inserted)
            now_delivered = pa.concat_batches(delivered)
            record.store(changes.buckets, now_delivered, set_aside)
            recorder.change_premises(target_storage=storage, conversion=Conversion.of(plan))
            recorder.lease.renew(recorder.connection)
        self.tally.add(
            batches=1,
            rows_inserted=total.inserted,
            rows_deleted=deleted,
            values_stripped=total.values_stripped,
        )
        if any(row.sqlstate for row in set_aside):
            note_who_waits(self.sides, recorder, read_related(recorder))
        before = sum(record.ranges[n].delivered_count for n in changes.buckets.chosen)
        return record.rows - before + len(now_delivered) + len(set_aside), not changes.new

    def _new_rows(self, changes: Changes) -> Iterator[pa.RecordBatch]:
        reader, new = self.sides.keyless, changes.new
        if new is None:
            yield from reader.batches()
        elif len(new):
            batches = reader.batches_with(new.left(), changes.buckets)
            yield from filter(len, (batch.filter(new.take(batch[KEY])) for batch in batches))

    def _insert(
        self, cursor: Cursor, batch: pa.RecordBatch, changes: Changes, total: Outcome
    ) -> tuple[pa.RecordBatch, list[SetAside]]:
        """Returns the batch's part of the record, and its rows set aside."""
        plan = self.sides.plan
        hashes = keyless.hashes_to_be(cursor, plan, batch)
        listing = listing_of(batch[KEY], pa.array(hashes))
        positions = np.flatnonzero(~changes.spare.take(hashes)) if changes.spare else np.arange(len(batch))
        if not len(positions):
            return listing, []
        lacking = batch if len(positions) == len(batch) else batch.take(positions)
        keep_so_far(cursor)
        held_back = self.recorder.parents.waiting(self.sides, lacking)
        outcome = insert_rows(cursor, plan, lacking, may_be_taken=False, held_back=held_back)
        total.inserted += outcome.inserted
        total.values_stripped += outcome.values_stripped
        refused = positions[[row.position for row in outcome.set_aside]]
        return listing.take(np.delete(np.arange(len(batch)), refused)), keyed(lacking[KEY], outcome.set_aside)
