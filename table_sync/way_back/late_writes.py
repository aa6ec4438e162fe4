"""Tells a late writer's changes to the source from those of write-backs."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa
import sqlalchemy as sa

from table_sync.model import fingerprints
from table_sync.model.checksums import Checksum
from table_sync.model.errors import Unreachable
from table_sync.model.groups import groups_of
from table_sync.model.keys import Key, listing_of
from table_sync.model.ledger import ABSENT, Entry, Standing
from table_sync.model.limits import Limits
from table_sync.registry.reading import reading
from table_sync.registry.way_back import read_entries, read_standings
from table_sync.source import range_sums
from table_sync.source.placing import bounds_below
from table_sync.source.server import Session
from table_sync.sync.proofs.proving import RANGES_AT_ONCE
from table_sync.target.connection import cursor
from table_sync.way_back.rows import SourceRows
from table_sync.way_back.tables import Table

_ENTRIES_AT_ONCE = 20_000
_MOST_LOOKS = 5


class Strays(NamedTuple):
    # By the place of a range of the proof: its fingerprint without the write-backs, where that isn't the proof's.
    fingerprints: dict[int, str]
    # The places of the ranges in which a row of the ledger isn't as the write-backs left it.
    with_changed_entries: set[int]


def has_late_write(table: Table, session: Session, connection: sa.Connection, limits: Limits) -> bool:
    """Takes no lease. A write-back that commits meanwhile can spoil one look, and never two under one version."""
    assert table.proof is not None
    suspects, earlier = set(range(len(table.proof.ranges))), None
    for _ in range(_MOST_LOOKS):
        with reading(connection):
            version = _version(connection, table)
            entries = read_entries(connection, table.worker.id)
        with connection.begin(), cursor(connection) as opened:
            opened.execute(b"SET LOCAL idle_in_transaction_session_timeout = 0")
            suspects &= _suspects(SourceRows(table, session, opened, limits), entries, suspects)
            is_steady = earlier == _version(connection, table)
        if not suspects or is_steady:
            return bool(suspects)
        earlier = version
    raise Unreachable(f"Write-backs kept changing {table.worker.source_name} during the check. Try again.")


def find_strays(source: SourceRows, entries: Iterable[Entry], places: Collection[int]) -> Strays:
    """For a table with a key, in those ranges of its proof."""
    table = source.table
    assert table.proof is not None
    entries = list(entries)
    placed = zip(entries, places_of(source, [each.key for each in entries]), strict=True)
    now: dict[int, list[int]] = defaultdict(list)
    first: dict[int, list[int]] = defaultdict(list)
    changed = set()
    for group in groups_of([each for each in placed if each[1] in places], _ENTRIES_AT_ONCE):
        rows = source.with_keys([entry.key for entry, _ in group])
        for entry, place in group:
            row = rows.get(entry.name)
            now[place] += [row.mark] if row and row.is_selected else []
            first[place] += [] if entry.first_mark is None else [entry.first_mark]
            changed |= set() if (row.hash if row else ABSENT) in entry.accepted else {place}
    strays = {}
    for some in groups_of(sorted(places), RANGES_AT_ONCE):
        ranges = [table.proof.ranges[place] for place in some]
        found = range_sums.fingerprints(source.session, table.selection, [each.span for each in ranges])
        for place, proved, whole in zip(some, ranges, found, strict=True):
            others = fingerprints.taken_from(whole, _fingerprint(table, now[place]))
            if (
                as_sealed := fingerprints.added(others, _fingerprint(table, first[place]))
            ) != proved.fingerprint:
                strays[place] = as_sealed or ""
    return Strays(strays, changed)


def places_of(source: SourceRows, keys: Sequence[Key]) -> list[int]:
    """For each key, its range in the proof."""
    table = source.table
    bounds = [each.high for each in (table.proof.ranges if table.proof else ()) if each.high is not None]
    found = bounds_below(source.session, table.selection.source_key, table.plan.key_kind.array(keys), bounds)
    return list(found.tolist())


def state_of(checksum: Checksum) -> int:
    """Stands in the ledger for all the rows of a table without a key."""
    return (checksum.total + checksum.rows) % 2**63


def _suspects(source: SourceRows, entries: Mapping[str, Entry], places: Collection[int]) -> set[int]:
    if source.table.key:
        strays = find_strays(source, entries.values(), places)
        return strays.fingerprints.keys() | strays.with_changed_entries
    state = state_of(sum((Checksum.of(source.hashes(batch)) for batch in source.every_batch()), Checksum()))
    return {0 for entry in entries.values() if state not in entry.accepted}


def _version(connection: sa.Connection, table: Table) -> int:
    return read_standings(connection, [table.worker.id]).get(table.worker.id, Standing()).version


def _fingerprint(table: Table, marks: Sequence[int]) -> str:
    numbers = pa.array(marks, pa.int64())
    return fingerprints.of(table.proved.marks, listing_of(numbers, numbers))
