"""Notes that `verify` keeps on disk, so that its memory doesn't grow with the table."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from table_sync.target.keys import Integers

_IDENTITIES_AT_ONCE = 250_000


class IdentitySpool:
    """A bag of bigints: filled first, then searched."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._sorted: Integers | None = None
        path.touch()

    def add(self, identities: Integers) -> None:
        self._sorted = None
        with self._path.open("ab") as file:
            file.write(identities.tobytes())

    def lacks(self, identities: Integers) -> Integers:
        if not len(held := self._read()):
            return identities
        nearest = held[np.searchsorted(held, identities).clip(max=len(held) - 1)]
        return np.compress(nearest != identities, identities)

    def repeats(self) -> Iterator[Integers]:
        """Each identity once for every time that it was added again."""
        held = self._read()
        for start in range(0, len(held), _IDENTITIES_AT_ONCE):
            part = held[start : start + _IDENTITIES_AT_ONCE + 1]
            yield np.compress(part[1:] == part[:-1], part[1:])

    def surplus_over(self, other: "IdentitySpool") -> Iterator[Integers]:
        """Each identity once for every time that this bag has it more often than the other."""
        held, theirs = self._read(), other._read()
        for start in range(0, len(held), _IDENTITIES_AT_ONCE):
            part = held[start : start + _IDENTITIES_AT_ONCE]
            earlier_copies = start + np.arange(len(part)) - np.searchsorted(held, part)
            yield np.compress(earlier_copies >= _copies(theirs, part), part)

    def copies_of(self, identities: Integers) -> Integers:
        return _copies(self._read(), identities)

    def _read(self) -> Integers:
        if self._sorted is None:
            self._sorted = (
                np.memmap(self._path, np.int64) if self._path.stat().st_size else np.empty(0, np.int64)
            )
            self._sorted.sort()
        return self._sorted


def _copies(held: Integers, identities: Integers) -> Integers:
    return np.searchsorted(held, identities, "right") - np.searchsorted(held, identities)


class ListingSpool:
    """Listings, read back in the order in which they were added."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._count = 0

    def add(self, listing: pa.RecordBatch) -> None:
        with pa.ipc.new_stream(self._folder / f"{self._count}.arrows", listing.schema) as stream:
            stream.write_batch(listing)
        self._count += 1

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        for number in range(self._count):
            yield pa.ipc.open_stream((self._folder / f"{number}.arrows").read_bytes()).read_next_batch()
