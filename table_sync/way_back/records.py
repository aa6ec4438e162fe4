"""Brings a worker's record up to what the application wrote, so that its passes can go on after an undo."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import sqlalchemy as sa

from table_sync.model.groups import groups_of
from table_sync.model.keys import KEY, Key, Span, listing_of
from table_sync.model.ledger import ABSENT
from table_sync.model.limits import Limits
from table_sync.model.record import NEVER, Contents, RangeState
from table_sync.registry import key_ranges
from table_sync.registry.way_back import read_entries
from table_sync.source.placing import bounds_below
from table_sync.source.reader import Reader
from table_sync.source.server import Session
from table_sync.target.connection import cursor
from table_sync.target.keyless import hashes_held
from table_sync.way_back.rows import SourceRows
from table_sync.way_back.tables import Table

_ENTRIES_AT_ONCE = 20_000


@dataclass(frozen=True)
class Amendment:
    """Every row is then compared again, since SQL Server has rounded times and given its own rowversions."""

    table: Table
    # By the id of a range: the keys that it loses, and those that it gets.
    changed: dict[int, tuple[list[Key], list[Key]]] = field(default_factory=dict)
    added: Sequence[tuple[Span, pa.RecordBatch]] = ()

    def store(self, connection: sa.Connection) -> None:
        worker_id, kind = self.table.worker.id, self.table.plan.key_kind
        if not self.table.key:
            key_ranges.forget_all(connection, worker_id)
        for range_id, (lost, held) in self.changed.items():
            contents = key_ranges.read_contents(connection, range_id)
            contents = contents.after(kind.array([*lost, *held]), listing_of(kind.array(held)))
            key_ranges.change_ranges(connection, {range_id: _stored(contents)})
        key_ranges.add_ranges(
            connection, worker_id, [(span, _stored(Contents.of(rows))) for span, rows in self.added]
        )
        if self.table.key:
            key_ranges.mark_unfilled(
                connection, worker_id, [pair.source.name for pair in self.table.copying.pairs]
            )


def amendment(table: Table, session: Session, connection: sa.Connection, limits: Limits) -> Amendment:
    if not table.key:
        # A negative digest marks a row that may be the old self of one that the source has.
        hashes = hashes_held(connection, table.copying)
        rows = listing_of(pa.array(-1 - np.arange(len(hashes))), pa.array(hashes))
        return Amendment(table, added=[(Span(-1, 0), rows)])
    with connection.begin(), cursor(connection) as opened:
        opened.execute(b"SET LOCAL idle_in_transaction_session_timeout = 0")
        entries = list(read_entries(connection, table.worker.id).values())
        ranges = key_ranges.read_ranges(connection, table.worker.id)
        source, held = SourceRows(table, session, opened, limits), list[Key]()
        for group in groups_of(entries, _ENTRIES_AT_ONCE):
            found = source.with_keys([entry.key for entry in group])
            for entry in group:
                # A mirror deletes a row that a late writer has deleted, and copies one that it has inserted.
                row, was_written = found.get(entry.name), entry.is_open or entry.accepted != (ABSENT,)
                if was_written and (row or (table.plan.mode.follows_changes and not entry.is_open)):
                    held.append(row.key if row else entry.key)
    lost = [entry.first_key for entry in entries if entry.first_key is not None]

    def places(keys: Sequence[Key]) -> list[int]:
        bounds, kind = [each.high for each in ranges], table.plan.key_kind
        return list(bounds_below(session, table.selection.source_key, kind.array(keys), bounds).tolist())

    changed: dict[int, tuple[list[Key], list[Key]]] = defaultdict(lambda: ([], []))
    above = []
    for side, keys in enumerate((lost, held)):
        for key, place in zip(keys, places(keys), strict=True):
            if place < len(ranges):
                changed[ranges[place].id][side].append(key)
            elif side:
                above.append(key)
    return Amendment(
        table, changed, _ranges_for(table, session, limits, ranges[-1].high if ranges else None, above)
    )


def _ranges_for(
    table: Table, session: Session, limits: Limits, low: Key | None, keys: Sequence[Key]
) -> list[tuple[Span, pa.RecordBatch]]:
    """For the keys above the record."""
    kind = table.plan.key_kind
    if not keys:
        return []
    if kind.is_ordered_alike:
        groups = list(groups_of(sorted(keys), limits.mirror_batch_rows))
        bounds = [low, *(group[-1] for group in groups)]
        return [
            (Span(*bounds[place : place + 2]), listing_of(kind.array(group)))
            for place, group in enumerate(groups)
        ]
    # Only the source can order these. A pass splits a range that is too large.
    whole = replace(table.selection, row_filter=None)
    return [
        (
            Span(low, Reader(session, whole, limits.batch_bytes).last_key() or keys[0]),
            listing_of(kind.array(keys)),
        )
    ]


def _stored(contents: Contents) -> dict[str, object]:
    rows = len(contents.delivered[KEY])
    counts = {"source_count": rows + len(contents.gaps), "target_count": rows}
    return key_ranges.stored(contents) | counts | {"state": RangeState.UNLISTED, "checked_at": NEVER}
