"""A pass's hold on its worker's record, and what a written batch adds to that."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from table_sync.model.keys import KEY, MARK, without
from table_sync.model.set_aside import SetAside, SetAsideAt
from table_sync.planning.databases import Databases
from table_sync.registry import key_ranges
from table_sync.registry.key_ranges import KeyRange, Record
from table_sync.registry.leases import Lease
from table_sync.registry.premises import Premises, write_premises
from table_sync.registry.reading import reading
from table_sync.registry.standing import read_standing
from table_sync.sync.state.parents import Parents
from table_sync.target.writer import Outcome


@dataclass
class Recorder:
    connection: sa.Connection
    lease: Lease
    parents: Parents
    # These two are as the pass found them.
    first_record: Record | None
    has_parts: bool
    premises: Premises
    has_notes: bool = False

    @property
    def worker_id(self) -> int:
        return self.lease.worker_id

    def recording(self) -> AbstractContextManager[sa.Connection]:
        """A transaction on rowferry's own tables that commits only while the lease is held."""
        return self.lease.renewed(self.connection)

    def reading(self) -> AbstractContextManager[sa.Connection]:
        return reading(self.connection)

    def read_ranges(self) -> list[KeyRange]:
        with self.reading() as connection:
            return key_ranges.read_ranges(connection, self.worker_id)

    def read_delivered(self, key_range: KeyRange) -> pa.RecordBatch:
        with self.reading() as connection:
            return key_ranges.read_contents(connection, key_range.id).delivered

    def change_premises(self, **changes: Any) -> None:
        """In the caller's transaction."""
        self.premises, self.has_notes = replace(self.premises, **changes), False
        write_premises(self.connection, self.worker_id, self.premises)

    def note(self, **changes: Any) -> None:
        """For premises that the next pass would find again by itself. `save_notes` stores them all at once."""
        if (premises := replace(self.premises, **changes)) != self.premises:
            self.premises, self.has_notes = premises, True

    def save_notes(self) -> None:
        if self.has_notes:
            with self.recording():
                self.change_premises()


def open_recorder(databases: Databases, connection: sa.Connection, lease: Lease) -> Recorder:
    with reading(connection):
        return Recorder(connection, lease, Parents(databases), *read_standing(connection, lease.worker_id))


def keyed(keys: pa.Array, rows: Sequence[SetAsideAt]) -> list[SetAside]:
    return [
        SetAside(keys[row.position].as_py(), row.column, row.reason, row.remedies, row.sqlstate)
        for row in rows
    ]


def stored_listing(batch: pa.RecordBatch, outcome: Outcome) -> pa.RecordBatch:
    """The keys and marks of the rows that the target now holds."""
    listing = batch.select([KEY, MARK])
    positions = pa.array([row.position for row in outcome.set_aside], pa.int64())
    return without(listing, listing[KEY].take(positions))
