"""Brings one range of keys in line with the source: late rows, rows set aside, and a mirror's changes."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from table_sync.model.columns import TableName
from table_sync.model.keys import KEY, among, listing_of, with_other_marks, without
from table_sync.model.pairs import Pair
from table_sync.model.set_aside import SetAside
from table_sync.planning.sides import Sides
from table_sync.registry import key_ranges, rows_set_aside
from table_sync.registry.key_ranges import Contents, KeyRange
from table_sync.registry.workers import read_workers
from table_sync.sync.follow.splitting import hand_back, pieces
from table_sync.sync.state.options import PassOptions
from table_sync.sync.state.recorder import Recorder, keyed, stored_listing
from table_sync.sync.state.tally import Tally
from table_sync.target import catalog
from table_sync.target.deleter import delete_rows
from table_sync.target.writer import Outcome, insert_rows, update_rows, writing

# Above this share of a range, reading it all is quicker than asking for keys.
_SHARE_READ_WHOLE = 1 / 8
_FEW_KEYS = 1000


def mend(
    sides: Sides,
    recorder: Recorder,
    tally: Tally,
    options: PassOptions,
    key_range: KeyRange,
    most_deletes: int,
) -> dict[int, int]:
    """Leaves alone a range with more rows to delete than that, and returns their number by range."""
    removals = {}
    for piece, listing in pieces(sides, recorder, key_range):
        mending = _Mending(sides, recorder, tally, options, piece, listing)
        if len(mending.removed) > most_deletes:
            removals[piece.id] = len(mending.removed)
            # Every pass looks at it again, whatever the rotation and the rowversions say.
            with recorder.recording() as connection:
                key_ranges.change_range(connection, piece.id, fingerprint=None)
        else:
            mending.run()
    return removals


class _Mending:
    """Each write commits together with the range's record, so it can be cut off anywhere."""

    def __init__(
        self,
        sides: Sides,
        recorder: Recorder,
        tally: Tally,
        options: PassOptions,
        key_range: KeyRange,
        listing: pa.RecordBatch,
    ) -> None:
        self._sides, self._recorder, self._tally, self._options = sides, recorder, tally, options
        self._range, self._listing = key_range, listing
        with recorder.connection.begin():
            self._contents = key_ranges.read_contents(recorder.connection, key_range.id)
            self._waiting = pa.array(
                rows_set_aside.keys_in(recorder.connection, key_range.id), listing[KEY].type
            )
        self._set_aside: list[SetAside] = []
        self._is_as_listed = True
        self.removed = self._removed_keys()

    def run(self) -> None:
        plan, delivered = self._sides.plan, self._contents.delivered
        self._delete()
        held = among(self._listing, delivered[KEY])
        if self._options.repair:
            self._update(held, plan.pairs)
        elif self._range.unfilled_columns and not plan.is_mirror:
            self._update(
                held, [pair for pair in plan.pairs if pair.source.name in self._range.unfilled_columns]
            )
        elif plan.is_mirror:
            self._update(
                held if self._range.unfilled_columns else with_other_marks(held, delivered), plan.pairs
            )
        wanted = without(self._listing, delivered[KEY])
        if plan.settings.gaps != "fill" and not self._options.repair:
            wanted = without(wanted, self._contents.gaps)
        self._write(wanted, partial(insert_rows, plan=plan, may_be_taken=True))
        self._settle()

    def _removed_keys(self) -> pa.Array:
        if not self._sides.plan.is_mirror:
            return self._listing[KEY][:0]
        gone = without(self._contents.delivered, self._listing[KEY])[KEY]
        from_key = self._sides.plan.settings.from_key
        return gone if from_key is None else gone.filter(pc.greater_equal(gone, from_key))

    def _update(self, listing: pa.RecordBatch, columns: Sequence[Pair]) -> None:
        restore = self._options.repair
        self._write(listing, partial(update_rows, plan=self._sides.plan, columns=columns, restore=restore))

    def _write(self, listing: pa.RecordBatch, write: Callable[..., Outcome]) -> None:
        sides, recorder = self._sides, self._recorder
        for is_retry, part in (
            (False, without(listing, self._waiting)),
            (True, among(listing, self._waiting)),
        ):
            unread = len(part)
            for batch in filter(len, self._read(part[KEY])):
                unread -= len(batch)
                with writing(recorder.connection) as cursor:
                    outcome = write(
                        cursor, batch=batch, stop_after=None if is_retry else self._tally.allowance
                    )
                    stored = stored_listing(batch, outcome)
                    self._record(stored[KEY], stored, keyed(batch[KEY], outcome.set_aside))
                if sides.plan.is_mirror and len(with_other_marks(stored, self._listing)):
                    self._is_as_listed = False
                self._tally.add_batch(outcome, is_retry=is_retry, rows_backfilled=outcome.inserted)
            if unread:
                self._is_as_listed = False

    def _read(self, keys: pa.Array) -> Iterator[pa.RecordBatch]:
        reader, batch_rows = self._sides.reader, self._tally.batch_rows(self._sides.range_rows)
        if len(keys) > max(_FEW_KEYS, len(self._listing) * _SHARE_READ_WHOLE):
            return (among(page.batch, keys) for page in reader.pages(self._range.span, batch_rows))
        return reader.batches(keys, batch_rows)

    def _delete(self) -> None:
        if not len(self.removed):
            return
        sides, recorder, plan = self._sides, self._recorder, self._sides.plan
        with recorder.connection.begin():
            foreign_keys = catalog.foreign_keys(recorder.connection)
            workers = read_workers(recorder.connection)
        protected = {
            TableName(w.target_schema, w.target_table) for w in workers if w.mode == "mirror" or w.sealed_at
        }
        # Newest first: where rows refer to each other, children tend to be newer than their parents.
        removed, allowed = self.removed[::-1], self._options.allow_deletes
        for start in range(0, len(removed), sides.limits.rows_per_delete):
            keys = self._still_gone(removed[start : start + sides.limits.rows_per_delete])
            if not len(keys):
                continue
            with writing(recorder.connection) as cursor:
                deleted, set_aside = delete_rows(
                    cursor, plan, keys, foreign_keys, protected, may_cascade=allowed
                )
                rows = keyed(keys, set_aside)
                kept = pa.array([row.key for row in rows], keys.type)
                self._record(without(listing_of(keys), kept)[KEY], self._listing[:0], rows)
            self._tally.add(rows_deleted=deleted)

    def _still_gone(self, keys: pa.Array) -> pa.Array:
        """A scan can miss a row that moves meanwhile, so each key is looked up once more."""
        sides, gone = self._sides, listing_of(keys)
        for found in sides.reader.without_marks().look_up(keys):
            gone = without(gone, found[KEY])
        if len(gone) < len(keys):
            self._is_as_listed = False
            if not sides.plan.key_kind.is_ordered_alike:
                self._hand_back_strays(without(listing_of(keys), gone[KEY]))
        return gone[KEY]

    def _hand_back_strays(self, present: pa.RecordBatch) -> None:
        sides, recorder = self._sides, self._recorder
        for listing in sides.reader.without_marks().listings(self._range.span, sides.range_rows):
            present = without(present, listing[KEY])
        with recorder.connection.begin():
            self._record(hand_back(sides, recorder, self._range, present[KEY]), self._listing[:0], [])

    def _record(self, done: pa.Array, now_held: pa.RecordBatch, rows: list[SetAside]) -> None:
        recorder, contents = self._recorder, self._contents
        self._contents = Contents(
            pa.concat_batches([without(contents.delivered, done), now_held]),
            without(listing_of(contents.gaps), done)[KEY],
        )
        self._set_aside += rows
        key_ranges.change_range(
            recorder.connection, self._range.id, fingerprint=None, **key_ranges.stored(self._contents)
        )
        rows_set_aside.release(
            recorder.connection, recorder.worker_id, among(listing_of(self._waiting), done)[KEY].to_pylist()
        )
        rows_set_aside.add(recorder.connection, recorder.worker_id, self._range.id, rows)
        recorder.lease.renew(recorder.connection)

    def _settle(self) -> None:
        sides, recorder, contents = self._sides, self._recorder, self._contents
        is_settled = self._is_as_listed and not self._set_aside
        values: dict[str, object] = {"unfilled_columns": []} if self._has_filled_all() else {}
        if len(contents.gaps) and sides.plan.settings.gaps != "leave":
            values |= key_ranges.stored(
                Contents(contents.delivered, among(self._listing, contents.gaps)[KEY])
            )
        target_count = sides.target.count_range(self._range.span, len(contents.delivered))
        with recorder.recording() as connection:
            no_longer_waiting = set(self._waiting.to_pylist()) - {row.key for row in self._set_aside}
            rows_set_aside.release(connection, recorder.worker_id, list(no_longer_waiting))
            key_ranges.change_range(
                connection,
                self._range.id,
                fingerprint=sides.reader.fingerprint_of(self._listing) if is_settled else None,
                source_count=len(self._listing),
                target_count=target_count,
                checked_at=sa.func.now(),
                **values,
            )

    def _has_filled_all(self) -> bool:
        rows = pa.array([row.key for row in self._set_aside], self._waiting.type)
        return not len(among(self._contents.delivered, rows))
