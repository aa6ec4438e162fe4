"""Learns what differs in a range: by listing all of it, or by looking up some of its keys."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from table_sync.model.columns import Family
from table_sync.model.keys import KEY, among, listing_of, without
from table_sync.model.plan import Plan
from table_sync.planning.sides import Sides
from table_sync.registry import key_ranges, rows_set_aside
from table_sync.registry.key_ranges import Contents, KeyRange
from table_sync.registry.rows_set_aside import Pending
from table_sync.source.placing import bounds_below
from table_sync.sync.follow.budget import Budget
from table_sync.sync.follow.splitting import pieces
from table_sync.sync.state.recorder import Recorder

# Above this share of a range, reading it all is quicker than asking for keys.
_SHARE_READ_WHOLE = 1 / 8
_FEW_KEYS = 1000


@dataclass(frozen=True)
class Finding:
    plan: Plan
    range: KeyRange
    contents: Contents
    pending: Sequence[Pending]
    # The keys that were looked up. None when the whole range was listed.
    keys: pa.Array | None
    # What the source has of them.
    listing: pa.RecordBatch

    @cached_property
    def delivered(self) -> pa.RecordBatch:
        return self.contents.delivered if self.keys is None else among(self.contents.delivered, self.keys)

    @cached_property
    def set_aside(self) -> pa.Array:
        rows = listing_of(self.plan.key_kind.array([row.key for row in self.pending]))
        return (rows if self.keys is None else among(rows, self.keys))[KEY]

    @cached_property
    def removed(self) -> pa.Array:
        """The delivered keys that a mirror's source no longer has."""
        if not self.plan.is_mirror:
            return self.listing[KEY][:0]
        gone, from_key = without(self.delivered, self.listing[KEY])[KEY], self.plan.settings.from_key
        return gone if from_key is None else gone.filter(pc.greater_equal(gone, from_key))

    @cached_property
    def new_deletes(self) -> int:
        """A delete that is set aside has passed the guard before."""
        return len(without(listing_of(self.removed), self._deletes_set_aside))

    @cached_property
    def source_count(self) -> int:
        """Of the whole range."""
        if self.keys is None:
            return len(self.listing)
        gaps = among(listing_of(self.contents.gaps), self.keys)[KEY]
        known = pc.unique(pa.concat_arrays([self.delivered[KEY], self.set_aside, gaps]))
        counted = without(listing_of(known), self._deletes_set_aside)
        return max(0, self.range.source_count + len(self.listing) - len(counted))

    @property
    def _deletes_set_aside(self) -> pa.Array:
        return self.plan.key_kind.array([row.key for row in self.pending if row.is_gone])


def is_many(keys: pa.Array, of_rows: int) -> bool:
    return len(keys) > max(_FEW_KEYS, of_rows * _SHARE_READ_WHOLE)


@dataclass(frozen=True)
class Finder:
    sides: Sides
    recorder: Recorder

    def by_range(self, keys: pa.Array, ranges: Sequence[KeyRange]) -> dict[int, pa.Array]:
        """The keys in each range, by its id. Those that no range covers are left to the load."""
        sides, from_key = self.sides, self.sides.plan.settings.from_key
        keys = pc.unique(keys if from_key is None else keys.filter(pc.greater_equal(keys, from_key)))
        highs = [each.high for each in ranges]
        places = bounds_below(sides.session, sides.reader.selection.source_key, keys, highs)
        covered = (place for place in np.unique(places) if place < len(ranges))
        return {ranges[place].id: keys.filter(places == place) for place in covered}

    def listed(self, key_range: KeyRange, budget: Budget) -> Iterator[Finding]:
        """Several where the range had grown so much that it was split."""
        for piece, listing in pieces(self.sides, self.recorder, key_range, budget):
            [finding] = self._findings([piece], {piece.id: None}, {piece.id: listing})
            yield (
                self._with_new_spellings(finding) if self._has_text_key and len(finding.removed) else finding
            )

    def looked_up(self, ranges: Sequence[KeyRange], keys: Mapping[int, pa.Array]) -> list[Finding]:
        wanted = pa.concat_arrays([keys[each.id] for each in ranges])
        nothing = listing_of(wanted[:0])
        found = pa.concat_batches([nothing, *self.sides.reader.look_up(wanted)])
        return self._findings(ranges, keys, {each.id: among(found, keys[each.id]) for each in ranges})

    def may_be_respelled(self, finding: Finding) -> bool:
        """A key that comes or goes may be an old one in other letter case, which only a listing shows."""
        keys = finding.listing[KEY] if finding.keys is None else finding.keys
        return self._has_text_key and not len(keys) == len(finding.listing) == len(finding.delivered)

    @property
    def _has_text_key(self) -> bool:
        return self.sides.plan.is_mirror and any(
            pair.source.family is Family.TEXT for pair in self.sides.plan.key
        )

    def _with_new_spellings(self, finding: Finding) -> Finding:
        """Where the target takes a new key for a removed one, the row is updated, and keeps its children."""
        new = without(finding.listing, finding.delivered[KEY])[KEY]
        if not len(new):
            return finding
        (old_places, old_rows), (new_places, new_rows) = map(self.sides.target.find, (finding.removed, new))
        _, olds, news = np.intersect1d(old_rows, new_rows, return_indices=True)
        if not len(olds):
            return finding
        # Without a mark, the row counts as changed.
        respelled = listing_of(new.take(new_places[news]))
        contents = finding.contents.after(finding.removed.take(old_places[olds]), respelled)
        with self.recorder.recording() as connection:
            key_ranges.change_range(
                connection, finding.range.id, fingerprint=None, **key_ranges.stored(contents)
            )
        return replace(finding, contents=contents)

    def _findings(
        self,
        ranges: Sequence[KeyRange],
        keys: Mapping[int, pa.Array | None],
        listings: Mapping[int, pa.RecordBatch],
    ) -> list[Finding]:
        ids = [each.id for each in ranges]
        with self.recorder.reading() as connection:
            contents = key_ranges.read_many_contents(connection, ids)
            pending = rows_set_aside.pending_in(connection, ids)
        return [
            Finding(
                self.sides.plan, each, contents[each.id], pending[each.id], keys[each.id], listings[each.id]
            )
            for each in ranges
        ]
