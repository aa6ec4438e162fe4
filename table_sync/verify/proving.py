"""Works out the checksum of a source's rows, range by range, reading only rows that an earlier proof lacks."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from table_sync.model.checksums import Checksum
from table_sync.model.fingerprints import plain_sums, spelled
from table_sync.model.keys import KEY, MARK, Marks, Span, last_key
from table_sync.model.proofs import ProvedRange
from table_sync.planning.sides import Sides
from table_sync.registry.proofs import read_rows, store_rows
from table_sync.registry.reading import reading
from table_sync.source.reader import read_ahead
from table_sync.target.checksums import source_hashes
from table_sync.verify.reading import fingerprints_of

_HASH = "hash"
# Above this share of a range, reading it all is quicker than asking for keys.
_SHARE_READ_WHOLE = 1 / 8
# A smaller table is read again as quickly as its stored rows.
_FEWEST_ROWS_STORED = 1000


@dataclass
class Proved:
    """Some adjoining ranges of a table, as they are now."""

    ranges: list[ProvedRange] = field(default_factory=list)
    rows_read: int = 0
    # The keys that were inserted, updated or deleted since the earlier proof. None where that isn't known.
    changed: list[pa.Array] | None = field(default_factory=list)


@dataclass(frozen=True)
class Prover:
    sides: Sides
    worker_id: int
    stores_rows: bool
    on_rows: Callable[[int], None]
    proved: Proved = field(default_factory=Proved)

    def prove_all(self) -> Proved:
        self.proved.changed = None
        if self.sides.plan.is_snapshot:
            self._read_snapshot()
        else:
            self._read(Span())
        return self.proved

    def renew(self, earlier: Sequence[ProvedRange]) -> Proved:
        has_changed = False
        for each in earlier:
            # Where changes are scattered, a fingerprint would only hash the range twice.
            if not has_changed and fingerprints_of(self.sides, [each.span]) == [each.fingerprint]:
                self.proved.ranges.append(each)
                self.on_rows(each.checksum.rows)
            elif self.sides.plan.is_snapshot:
                return self.prove_all()
            else:
                has_changed = self._renew_range(each)
        return self.proved

    def _renew_range(self, earlier: ProvedRange) -> bool:
        """Returns whether anything in it had changed."""
        reader, most = self.sides.reader, 2 * self.sides.limits.batch_rows
        then = self._stored_rows(earlier)
        if then is None or len(now := reader.listing(earlier.span, most)) == most:
            self.proved.changed = None
            self._read(earlier.span)
            return True
        places = pc.index_in(now[KEY], then[KEY])
        is_same = pc.equal(now[MARK], then[MARK].take(places)).fill_null(False)
        written = now[KEY].filter(pc.invert(is_same))
        is_none_gone = len(places) - places.null_count == len(then)
        gone = then[KEY][:0] if is_none_gone else then[KEY].filter(pc.invert(pc.is_in(then[KEY], now[KEY])))
        if not (len(written) or len(gone)):
            self.proved.ranges.append(earlier)
            self.on_rows(len(now))
            return False
        if self.proved.changed is not None:
            self.proved.changed += [written, gone]
        if len(written) > len(now) * _SHARE_READ_WHOLE:
            self._read(earlier.span)
        else:
            fresh = [self._hashed(batch) for batch in reader.batches(written, self.sides.limits.batch_rows)]
            self._add(earlier.span, pa.concat_batches([then.take(places.filter(is_same)), *fresh]))
        return True

    def _read(self, span: Span) -> None:
        reader, low = self.sides.reader, span.low
        with closing(read_ahead(reader.pages(span, self.sides.limits.batch_rows))) as pages:
            for page in pages:
                high = span.high if page.is_last else last_key(page.batch)
                self._add(Span(low, high), self._hashed(page.batch))
                low = high

    def _read_snapshot(self) -> None:
        checksum, rows, total = Checksum(), 0, 0
        for batch in self.sides.keyless.batches():
            checksum += Checksum.of(self._hashed(batch)[_HASH].to_numpy())
            rows, total = rows + len(batch), total + plain_sums(batch[MARK])[1]
            self.on_rows(len(batch))
        fingerprint = spelled(Marks.DIGEST.value, (rows, total))
        self.proved.ranges.append(
            ProvedRange(low=None, high=None, fingerprint=fingerprint, checksum=checksum)
        )

    def _hashed(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        self.proved.rows_read += len(batch)
        hashes = source_hashes(self.sides.connection, self.sides.plan, batch)
        return pa.record_batch(
            [batch[KEY], batch[MARK].cast(pa.int64()), pa.array(hashes)], [KEY, MARK, _HASH]
        )

    def _add(self, span: Span, rows: pa.RecordBatch) -> None:
        stored_as = None
        if self.stores_rows and (span != Span() or len(rows) >= _FEWEST_ROWS_STORED):
            with reading(self.sides.connection):
                stored_as = store_rows(self.sides.connection, self.worker_id, rows)
        self.proved.ranges.append(
            ProvedRange(
                low=span.low,
                high=span.high,
                fingerprint=self.sides.reader.fingerprint_of(rows),
                checksum=Checksum.of(rows[_HASH].to_numpy()),
                stored_as=stored_as,
            )
        )
        self.on_rows(len(rows))

    def _stored_rows(self, earlier: ProvedRange) -> pa.RecordBatch | None:
        if earlier.stored_as is None:
            return None
        with reading(self.sides.connection):
            return read_rows(self.sides.connection, self.worker_id, earlier.stored_as)
