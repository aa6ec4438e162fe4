"""A pass's hold on its worker's record, and what a written batch adds to that."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import pyarrow as pa
import sqlalchemy as sa

from table_sync.model.keys import KEY, MARK, without
from table_sync.model.set_aside import SetAside, SetAsideAt
from table_sync.registry import key_ranges
from table_sync.registry.key_ranges import KeyRange
from table_sync.registry.leases import Lease
from table_sync.target.writer import Outcome


@dataclass(frozen=True)
class Recorder:
    connection: sa.Connection
    lease: Lease

    @property
    def worker_id(self) -> int:
        return self.lease.worker_id

    @contextmanager
    def recording(self) -> Iterator[sa.Connection]:
        """A transaction on rowferry's own tables that commits only while the lease is held."""
        with self.connection.begin():
            self.lease.renew(self.connection)
            yield self.connection

    def read_ranges(self) -> list[KeyRange]:
        with self.connection.begin():
            return key_ranges.read_ranges(self.connection, self.worker_id)


def keyed(keys: pa.Array, rows: Sequence[SetAsideAt]) -> list[SetAside]:
    return [SetAside(keys[row.position].as_py(), row.column, row.reason, row.remedies) for row in rows]


def stored_listing(batch: pa.RecordBatch, outcome: Outcome) -> pa.RecordBatch:
    """The keys and marks of the rows that the target now holds."""
    listing = batch.select([KEY, MARK]).slice(0, outcome.handled)
    positions = pa.array([row.position for row in outcome.set_aside], pa.int64())
    return without(listing, listing[KEY].take(positions))
