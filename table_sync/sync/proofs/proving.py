"""Works out the checksum of a source's rows, range by range, reading only rows that an earlier proof lacks."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from table_sync.model import fingerprints
from table_sync.model.checksums import Checksum
from table_sync.model.errors import Unreachable
from table_sync.model.groups import groups_of
from table_sync.model.keys import KEY, MARK, Marks, Span, diff, last_key, without
from table_sync.model.limits import Limits
from table_sync.model.plan import Plan
from table_sync.model.proofs import ProvedRange
from table_sync.planning.sides import Sides
from table_sync.registry.proofs import read_rows, store_rows
from table_sync.registry.reading import reading
from table_sync.source import range_sums
from table_sync.source.placing import bounds_below
from table_sync.source.reader import read_ahead
from table_sync.sync.decide.changes import SHARE_READ_WHOLE
from table_sync.target.checksums import source_hashes

_HASH = "hash"
# A smaller table is compared again as quickly as anything stored of it could be read.
_FEWEST_ROWS_KEPT = 1000
# Few enough for a busy server to hash them well within the read timeout, and for their stored rows to fit in memory.
RANGES_AT_ONCE = 40


@dataclass(frozen=True)
class Proved:
    """Some adjoining ranges of a table, as they are now."""

    ranges: Sequence[ProvedRange]
    rows_read: int = 0
    # The keys that were inserted, updated or deleted since the earlier proof. None where that isn't known.
    changed: Sequence[pa.Array] | None = ()

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        parts = list(parts)
        is_known = all(part.changed is not None for part in parts)
        return cls(
            [each for part in parts for each in part.ranges],
            sum(part.rows_read for part in parts),
            [keys for part in parts for keys in part.changed or () if len(keys)] if is_known else None,
        )

    @property
    def rows(self) -> int:
        return _rows_in(self.ranges)


def signature_of(plan: Plan, address: str) -> str:
    """Two copies of a database can give different rows the same rowversion, so the server's address counts too."""
    paddings = [pair.drops_padding for pair in plan.pairs]
    return hashlib.sha256(repr((address, plan.basis.signature, paddings)).encode()).hexdigest()


def is_large(rows: int, limits: Limits) -> bool:
    """Whether it pays to follow a table's changes, where a smaller one is just compared again."""
    return rows >= min(_FEWEST_ROWS_KEPT, limits.mirror_batch_rows)


def still_hold(sides: Sides, ranges: Sequence[ProvedRange]) -> bool:
    """Whether the source's rows have the fingerprints that were proved. A table without a key has one range."""
    if not sides.plan.mode.has_key:
        return [sides.keyless.fingerprint()] == [each.fingerprint for each in ranges]
    return all(
        range_sums.fingerprints(sides.session, sides.reader.selection, [each.span for each in group])
        == [each.fingerprint for each in group]
        for group in groups_of(ranges, RANGES_AT_ONCE)
    )


def places_of_keys(sides: Sides, ranges: Sequence[ProvedRange], keys: pa.Array) -> np.ndarray:
    """For each key, the position of its range."""
    bounds = [each.high for each in ranges if each.high is not None]
    return bounds_below(sides.session, sides.reader.selection.source_key, keys, bounds)


def count_all(sides: Sides) -> int | None:
    """This can use the table's narrowest index, where counts by range read all its pages. None if it takes too long."""
    with suppress(Unreachable):
        return range_sums.counts(sides.session, sides.reader.selection, [Span()])[0]
    return None


def count_each(sides: Sides, ranges: Sequence[ProvedRange]) -> list[int]:
    groups = ([each.span for each in group] for group in groups_of(ranges, RANGES_AT_ONCE))
    return [
        count for spans in groups for count in range_sums.counts(sides.session, sides.reader.selection, spans)
    ]


@dataclass(frozen=True)
class Prover:
    sides: Sides
    worker_id: int
    stores_rows: bool
    on_rows: Callable[[int], None] = lambda _: None

    def prove_all(self) -> Proved:
        return self._read(Span()) if self.sides.plan.mode.has_key else self._read_snapshot()

    def rescan(self, earlier: Sequence[ProvedRange]) -> Proved:
        """Has the source work out every row's mark, and reads the rows that have another."""
        limits, parts = self.sides.limits, list[Proved]()
        groups = list(groups_of(earlier, max(1, limits.batch_rows // limits.mirror_batch_rows)))
        for group in groups:
            # Where changes are scattered, a fingerprint would only hash the rows twice. A large table has some.
            seems_still = parts[-1].changed == () if parts else len(groups) == 1 or not group[0].stored_as
            if seems_still and still_hold(self.sides, group):
                parts.append(Proved(group))
                self.on_rows(_rows_in(group))
            elif not self.sides.plan.mode.has_key:
                return self.prove_all()
            else:
                parts.append(self._relisted(group))
        return Proved.joined(parts)

    def amend(self, earlier: Sequence[ProvedRange], keys: pa.Array, *, counts: bool = False) -> Proved:
        """Reads those keys again, and takes every other row for unchanged.

        With `counts`, a range in which the source then has another number of rows is listed, to find out why.
        """
        fresh = self._rows_of(keys)
        places = places_of_keys(self.sides, earlier, keys)
        named = _by_place(keys, places)
        found = _by_place(fresh, places[pc.index_in(fresh[KEY], keys).to_numpy()])

        def amended(wanted: Sequence[int]) -> Iterator[tuple[int, pa.RecordBatch | None]]:
            for group in groups_of(wanted, RANGES_AT_ONCE):
                for place, rows in zip(group, self._stored([earlier[each] for each in group]), strict=True):
                    if rows is not None and place in named:
                        rows = pa.concat_batches([without(rows, named[place]), found.get(place, fresh[:0])])
                    yield place, rows

        parts = [Proved([each]) for each in earlier]
        with ThreadPoolExecutor(1, "counter") as counter:
            total = counter.submit(count_all, self.sides) if counts else None
            for place, rows in amended(list(named)):
                parts[place] = self._taken_in(earlier[place], rows)
        if total and total.result() != sum(part.rows for part in parts):
            theirs = count_each(self.sides, earlier)
            for place, rows in amended(
                [each for each, part in enumerate(parts) if part.rows != theirs[each]]
            ):
                parts[place] = self._recounted(earlier[place].span, rows)
        return Proved.joined([Proved((), len(fresh), [keys]), *parts])

    def _recounted(self, span: Span, rows: pa.RecordBatch | None) -> Proved:
        """Where rows were only deleted, their keys are enough to tell which."""
        if rows is None:
            return self._read(span)
        keys = self.sides.reader.without_marks().listing(span, len(rows) + 1)[KEY]
        is_left = pc.is_in(rows[KEY], keys)
        if is_left.true_count < len(keys) or len(keys) > 2 * self.sides.limits.mirror_batch_rows:
            return self._listed(span, rows)
        return Proved([self._range(span, rows.filter(is_left))], 0, [rows[KEY].filter(pc.invert(is_left))])

    def _taken_in(self, earlier: ProvedRange, rows: pa.RecordBatch | None) -> Proved:
        if rows is None:
            return self._read(earlier.span)
        if len(rows) > 2 * self.sides.limits.mirror_batch_rows:
            # Only the source's order tells where to cut it.
            return self._listed(earlier.span, rows)
        is_same = (
            _checksum(rows) == earlier.checksum
            and self.sides.reader.fingerprint_of(rows) == earlier.fingerprint
        )
        return Proved([earlier if is_same else self._range(earlier.span, rows)])

    def _relisted(self, group: Sequence[ProvedRange]) -> Proved:
        span, stored = Span(group[0].low, group[-1].high), self._stored(group)
        if any(each is None for each in stored):
            return self._read(span)
        return self._listed(span, pa.concat_batches(stored), group)

    def _listed(self, span: Span, then: pa.RecordBatch, group: Sequence[ProvedRange] = ()) -> Proved:
        """`group` are the ranges that `then` came from, if it is just as it was stored."""
        reader, most = self.sides.reader, len(then) + self.sides.limits.batch_rows
        if len(now := reader.listing(span, most)) == most:
            return self._read(span)
        new, changed, kept, gone = diff(now, then)
        written = pa.concat_arrays([new[KEY], changed[KEY]])
        if group and not (len(written) or len(gone)):
            self.on_rows(len(now))
            return Proved(group)
        if len(written) > len(now) * SHARE_READ_WHOLE:
            read = self._read(span)
            return Proved(read.ranges, read.rows_read, [written, gone])
        fresh = self._rows_of(written)
        rows = pa.concat_batches([kept, fresh])
        in_order = rows.take(pc.index_in(now[KEY], rows[KEY]).drop_null())
        return Proved(list(self._ranges(span, in_order)), len(fresh), [written, gone])

    def _read(self, span: Span) -> Proved:
        ranges: list[ProvedRange] = []
        low = span.low
        with closing(read_ahead(self.sides.reader.pages(span, self.sides.limits.batch_rows))) as pages:
            for page in pages:
                high = span.high if page.is_last else last_key(page.batch)
                ranges += self._ranges(Span(low, high), self._hashed(page.batch))
                low = high
        return Proved(ranges, _rows_in(ranges), None)

    def _read_snapshot(self) -> Proved:
        checksum, total = Checksum(), 0
        for batch in self.sides.keyless.batches():
            checksum += _checksum(self._hashed(batch))
            total += fingerprints.plain_sums(batch[MARK])[1]
            self.on_rows(len(batch))
        fingerprint = fingerprints.spelled(Marks.DIGEST.value, (checksum.rows, total))
        whole = ProvedRange(low=None, high=None, fingerprint=fingerprint, checksum=checksum)
        return Proved([whole], checksum.rows, None)

    def _rows_of(self, keys: pa.Array) -> pa.RecordBatch:
        """The keys, marks and hashes of those that exist."""
        none = pa.array([], pa.int64())
        batches = self.sides.reader.batches(keys, self.sides.limits.batch_rows)
        return pa.concat_batches(
            [pa.record_batch([keys[:0], none, none], [KEY, MARK, _HASH]), *map(self._hashed, batches)]
        )

    def _hashed(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        hashes = source_hashes(self.sides.connection, self.sides.plan, batch)
        return pa.record_batch(
            [batch[KEY], batch[MARK].cast(pa.int64()), pa.array(hashes)], [KEY, MARK, _HASH]
        )

    def _ranges(self, span: Span, rows: pa.RecordBatch) -> Iterator[ProvedRange]:
        """Cuts rows that are in the source's order into even ranges."""
        count = max(1, round(len(rows) / self.sides.limits.mirror_batch_rows))
        low = span.low
        for number in range(count):
            piece = rows[number * len(rows) // count : (number + 1) * len(rows) // count]
            high = span.high if number == count - 1 else last_key(piece)
            yield self._range(Span(low, high), piece)
            low = high

    def _range(self, span: Span, rows: pa.RecordBatch) -> ProvedRange:
        stored_as = None
        if self.stores_rows and (span != Span() or is_large(len(rows), self.sides.limits)):
            with reading(self.sides.connection):
                stored_as = store_rows(self.sides.connection, self.worker_id, rows)
        self.on_rows(len(rows))
        fingerprint = self.sides.reader.fingerprint_of(rows)
        return ProvedRange(
            low=span.low,
            high=span.high,
            fingerprint=fingerprint,
            checksum=_checksum(rows),
            stored_as=stored_as,
        )

    def _stored(self, ranges: Sequence[ProvedRange]) -> list[pa.RecordBatch | None]:
        names = [each.stored_as for each in ranges if each.stored_as]
        with reading(self.sides.connection):
            found = read_rows(self.sides.connection, self.worker_id, names) if names else {}
        return [found.get(each.stored_as or "") for each in ranges]


def _by_place(rows: pa.Array | pa.RecordBatch, places: np.ndarray) -> dict[int, pa.Array | pa.RecordBatch]:
    ordered = rows.take(np.argsort(places, kind="stable"))
    distinct, sizes = np.unique(places, return_counts=True)
    ends = np.cumsum(sizes)
    return {
        int(place): ordered[end - size : end] for place, size, end in zip(distinct, sizes, ends, strict=True)
    }


def _checksum(rows: pa.RecordBatch) -> Checksum:
    return Checksum.of(rows[_HASH].to_numpy())


def _rows_in(ranges: Sequence[ProvedRange]) -> int:
    return sum(each.checksum.rows for each in ranges)
