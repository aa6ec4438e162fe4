"""Applies what was found in some ranges: deletes, then updates, then the rows that were never delivered."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import pyarrow as pa

from table_sync.model.keys import KEY, among, listing_of, with_other_marks, without
from table_sync.model.pairs import Pair
from table_sync.planning.sides import Sides
from table_sync.sync.follow.findings import Finding, is_many
from table_sync.sync.follow.ledger import Account, Ledger, Shares
from table_sync.sync.follow.related import read_related, recheck_mirrors
from table_sync.sync.follow.splitting import hand_back
from table_sync.sync.state.options import PassOptions
from table_sync.sync.state.recorder import Recorder, keyed, stored_listing
from table_sync.sync.state.tally import Tally
from table_sync.target.cascades import watching_cascades
from table_sync.target.deleter import delete_rows
from table_sync.target.writer import Outcome, insert_rows, update_rows, writing


class Mending:
    """Each write commits together with its ranges' record, so it can be cut off anywhere."""

    def __init__(
        self,
        sides: Sides,
        recorder: Recorder,
        tally: Tally,
        options: PassOptions,
        findings: Sequence[Finding],
    ) -> None:
        self._sides, self._recorder, self._tally, self._options = sides, recorder, tally, options
        self._ledger = Ledger(sides, recorder)
        self._accounts = [Account.of(finding) for finding in findings]

    def run(self) -> None:
        plan, accounts = self._sides.plan, self._accounts
        self._delete([(each, each.finding.removed) for each in accounts if len(each.finding.removed)])
        for columns in {self._columns_to_update(each.finding) for each in accounts} - {()}:
            alike = (each for each in accounts if self._columns_to_update(each.finding) == columns)
            update = partial(update_rows, plan=plan, columns=columns, restore=self._options.repair)
            self._write([(each, self._changed(each.finding)) for each in alike], update, is_update=True)
        insert = partial(insert_rows, plan=plan, may_be_taken=True)
        self._write([(each, self._undelivered(each.finding)) for each in accounts], insert, is_update=False)
        self._ledger.close(accounts)

    def _columns_to_update(self, finding: Finding) -> tuple[Pair, ...]:
        plan = self._sides.plan
        if plan.is_mirror or self._options.repair:
            return plan.pairs
        unfilled = finding.range.unfilled_columns
        # The part of a time may have no column yet. Reading its rows shows whether it needs one.
        return tuple(p for p in plan.pairs if p.source.name in unfilled) or (plan.key if unfilled else ())

    def _changed(self, finding: Finding) -> pa.Array:
        if self._options.repair or finding.range.unfilled_columns:
            return among(finding.listing, finding.delivered[KEY])[KEY]
        return with_other_marks(finding.listing, finding.delivered)[KEY]

    def _undelivered(self, finding: Finding) -> pa.Array:
        wanted = without(finding.listing, finding.delivered[KEY])
        fills_gaps = self._sides.plan.settings.gaps == "fill" or self._options.repair
        return (wanted if fills_gaps else without(wanted, finding.contents.gaps))[KEY]

    def _write(self, shares: Shares, write: Callable[..., Outcome], *, is_update: bool) -> None:
        sides, recorder = self._sides, self._recorder
        if not (shares := [(account, keys) for account, keys in shares if len(keys)]):
            return
        set_aside = pa.concat_arrays([account.finding.set_aside for account, _ in shares])
        read = [set_aside[:0]]
        for batch in self._pooled(self._read(shares)):
            read.append(batch[KEY])
            held_back = recorder.parents.waiting(sides, batch)
            with writing(recorder.connection) as cursor:
                with watching_cascades(cursor, [sides.plan] if is_update else []) as cascaded:
                    outcome = write(cursor, batch=batch, held_back=held_back)
                recheck_mirrors(recorder.connection, cascaded)
                stored = stored_listing(batch, outcome)
                self._ledger.enter(shares, stored[KEY], stored, keyed(batch[KEY], outcome.set_aside))
            # Only whole numbers can be late. Other keys land anywhere, and are simply new.
            late = outcome.inserted if sides.plan.key_kind.is_ordered_alike else 0
            self._tally.add_batch(outcome, is_retry=not len(without(batch, set_aside)), rows_backfilled=late)
        everything = pa.concat_arrays(read)
        for account, keys in shares if len(everything) < sum(len(keys) for _, keys in shares) else []:
            account.is_as_listed &= not len(without(listing_of(keys), everything))

    def _read(self, shares: Shares) -> Iterator[pa.RecordBatch]:
        reader, batch_rows = self._sides.reader, self._tally.batch_rows(self._sides.range_rows)
        few = []
        for account, keys in shares:
            finding = account.finding
            if is_many(keys, max(len(finding.listing), finding.range.source_count)):
                yield from (among(page.batch, keys) for page in reader.pages(finding.range.span, batch_rows))
            else:
                few.append(keys)
        if few:
            yield from reader.batches(pa.concat_arrays(few), batch_rows)

    def _pooled(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Small batches are written together, since each write stores its ranges' keys anew."""
        most_rows, most_bytes = self._tally.batch_rows(self._sides.range_rows), self._sides.limits.batch_bytes
        pool: list[pa.RecordBatch] = []
        for batch in filter(len, batches):
            both = [*pool, batch]
            if pool and (sum(map(len, both)) > most_rows or sum(each.nbytes for each in both) > most_bytes):
                yield pa.concat_batches(pool)
                pool = []
            pool.append(batch)
        if pool:
            yield pa.concat_batches(pool)

    def _delete(self, shares: Shares) -> None:
        if not shares:
            return
        sides, recorder, size = self._sides, self._recorder, self._sides.limits.rows_per_delete
        related, allowed = read_related(recorder), self._options.allow_deletes
        # Newest first: where rows refer to each other, children tend to be newer than their parents.
        removed = pa.concat_arrays([keys for _, keys in shares])[::-1]
        for start in range(0, len(removed), size):
            if not len(keys := self._still_gone(shares, removed[start : start + size])):
                continue
            with writing(recorder.connection) as cursor:
                deleted, set_aside = delete_rows(
                    cursor, sides.plan, keys, related.foreign_keys, related.protected, may_cascade=allowed
                )
                rows = keyed(keys, set_aside)
                done = without(listing_of(keys), pa.array([row.key for row in rows], keys.type))[KEY]
                self._ledger.enter(shares, done, listing_of(keys[:0]), rows, are_gone=True)
            self._tally.add(rows_deleted=deleted)

    def _still_gone(self, shares: Shares, keys: pa.Array) -> pa.Array:
        """A scan can miss a row that moves meanwhile, so each key is looked up once more."""
        sides, recorder, gone = self._sides, self._recorder, listing_of(keys)
        for found in sides.reader.without_marks().look_up(keys):
            gone = without(gone, found[KEY])
        present = without(listing_of(keys), gone[KEY])
        for account, removed in shares if len(present) else []:
            if len(own := among(present, removed)[KEY]):
                account.is_as_listed = False
                with recorder.connection.begin():
                    strays = hand_back(sides, recorder, account.finding.range, own)
                    self._ledger.enter([(account, strays)], strays, listing_of(keys[:0]), [])
        return gone[KEY]
