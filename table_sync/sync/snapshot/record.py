"""A snapshot's record: each delivered row's digest in the source (KEY) and its hash in the target (MARK).

The rows fall into buckets by their digests. Bucket n is stored as the range above n - 1 and up to n.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from table_sync.model import fingerprints
from table_sync.model.keys import KEY, Marks, Span, listing_of
from table_sync.model.set_aside import SetAside
from table_sync.registry import key_ranges, rows_set_aside
from table_sync.registry.key_ranges import Contents, KeyRange
from table_sync.source.keyless import Buckets
from table_sync.sync.state.recorder import Recorder

NO_ROWS = listing_of(pa.array([], pa.int64()), pa.array([], pa.int64()))
# Buckets may grow to so many times their size before all are made anew.
_GROWTH = 4


@dataclass(frozen=True)
class SnapshotRecord:
    recorder: Recorder
    ranges: list[KeyRange]
    bucket_rows: int

    @property
    def rows(self) -> int:
        return sum(each.delivered_count for each in self.ranges)

    @property
    def everything(self) -> Buckets:
        return Buckets(len(self.ranges), range(len(self.ranges)))

    def differing(self, in_source: dict[int, str]) -> Buckets:
        """A bucket with a row set aside always differs, so that row is tried again."""
        empty = _fingerprint(NO_ROWS)
        chosen = [n for n, each in enumerate(self.ranges) if in_source.get(n, empty) != each.fingerprint]
        return Buckets(len(self.ranges), chosen)

    def delivered(self, numbers: Iterable[int]) -> pa.RecordBatch:
        found = key_ranges.read_many_contents(self.recorder.connection, [self.ranges[n].id for n in numbers])
        return pa.concat_batches([NO_ROWS, *(each.delivered for each in found.values())])

    def store(self, buckets: Buckets, delivered: pa.RecordBatch, set_aside: Sequence[SetAside]) -> None:
        """Replaces those buckets, in the caller's transaction."""
        connection, worker_id = self.recorder.connection, self.recorder.worker_id
        others = set(range(buckets.count)).difference(buckets.chosen)
        rows = len(delivered) + sum(self.ranges[n].delivered_count for n in others)
        dropped = [self.ranges[n].id for n in buckets.chosen]
        # Rows set aside in the other buckets would have made those differ too, so none is lost here.
        if rows >= buckets.count * self.bucket_rows * _GROWTH:
            delivered = pa.concat_batches([delivered, self.delivered(others)])
            count = rows // self.bucket_rows + 1
            buckets, dropped = Buckets(count, range(count)), [each.id for each in self.ranges]
        waiting = defaultdict(list)
        for row in {row.key: row for row in set_aside}.values():
            waiting[abs(int(row.key)) % buckets.count].append(row)
        numbers = np.abs(delivered[KEY].to_numpy()) % buckets.count
        order = np.argsort(numbers)
        starts = np.searchsorted(numbers[order], np.arange(buckets.count + 1))
        for n in buckets.chosen:
            own = delivered.take(order[starts[n] : starts[n + 1]])
            stored = key_ranges.add_range(
                connection,
                worker_id,
                Span(n - 1, n),
                **key_ranges.stored(Contents.of(own)),
                fingerprint=None if waiting[n] else _fingerprint(own),
                source_count=len(own),
                target_count=len(own),
            )
            rows_set_aside.add(connection, worker_id, stored.id, waiting[n])
        # Last, so that a row which is still set aside has moved to its new range, and keeps its age.
        key_ranges.drop_ranges(connection, dropped)


def _fingerprint(listing: pa.RecordBatch) -> str:
    return fingerprints.spelled(Marks.DIGEST.value, fingerprints.plain_sums(listing[KEY]))
