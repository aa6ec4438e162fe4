"""Compares tables without a key: each row must be in the target as often as in the source."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from itertools import repeat
from pathlib import Path

import numpy as np

from table_sync.model.results import Progress
from table_sync.planning.sides import Sides
from table_sync.target.checksums import held_hashes, held_rows, shown_source_rows, source_hashes
from table_sync.target.keys import Integers
from table_sync.verify.found import Differences
from table_sync.verify.spool import IdentitySpool

_UNFIT = "(a row with a value that the target can't hold)"


def find_surplus(
    sides: Sides, folder: Path, on_progress: Callable[[Progress], None], most_named: int
) -> Differences:
    """A row that differs in a value is both missing and extra."""
    source, target = IdentitySpool(folder / "source"), IdentitySpool(folder / "target")
    first = Differences.none(most_named)
    for batch in sides.keyless.batches():
        source.add(source_hashes(sides.connection, sides.plan, batch))
        first.rows_compared += len(batch)
        on_progress(Progress(rows=first.rows_compared))
    for hashes in held_hashes(sides.connection, sides.plan, sides.limits.target_page_rows):
        target.add(hashes)
    most = max(most_named, sides.limits.differences_looked_at_again)
    missing, first.missing.count = _first_and_rest(source.surplus_over(target), most)
    extra, first.extra.count = _first_and_rest(target.surplus_over(source), most)
    suspects = np.concatenate([missing, extra])
    first.copies = dict(zip(suspects.tolist(), source.copies_of(suspects).tolist(), strict=True))
    return _looked_at_again(sides, first.copies, first)


def lasting_surplus(sides: Sides, earlier: Differences) -> Differences:
    if earlier.count > sides.limits.differences_looked_at_again:
        return earlier
    return _looked_at_again(
        sides, earlier.copies, Differences.none(earlier.extra.most_named, earlier.rows_compared)
    )


def _looked_at_again(sides: Sides, earlier_copies: dict[int, int], found: Differences) -> Differences:
    """The target may have as many copies of a row as the source had earlier, as it has now, or any number between."""
    if not earlier_copies:
        return found
    suspects = np.array(list(earlier_copies), np.int64)
    held = defaultdict(list)
    for row_hash, shown, address in held_rows(sides.connection, sides.plan, suspects):
        held[row_hash].append((shown, address))
    copies, names = _in_source(sides, suspects)
    for row_hash, earlier in earlier_copies.items():
        fewest, most = sorted((earlier, copies[row_hash]))
        rows = held[row_hash]
        if (lacking := fewest - len(rows)) > 0:
            found.missing.add(lacking, repeat(names.get(row_hash, _UNFIT), min(lacking, found.missing.room)))
        elif (surplus := len(rows) - most) > 0:
            found.add_extra(surplus, rows[:surplus])
    found.copies = {row_hash: copies[row_hash] for row_hash in earlier_copies}
    return found


def _in_source(sides: Sides, suspects: Integers) -> tuple[Counter[int], dict[int, str]]:
    copies: Counter[int] = Counter()
    names: dict[int, str] = {}
    for batch in sides.keyless.batches():
        hashes = source_hashes(sides.connection, sides.plan, batch)
        if len(places := np.flatnonzero(np.isin(hashes, suspects))):
            copies.update(hashes[places].tolist())
            names |= shown_source_rows(sides.connection, sides.plan, batch.take(places))
    return copies, names


def _first_and_rest(surplus: Iterator[Integers], most: int) -> tuple[Integers, int]:
    """The first `most` distinct hashes, and the number of rows that have another."""
    first, rest = np.empty(0, np.int64), 0
    for hashes in surplus:
        first = np.union1d(first, hashes)[:most]
        rest += int(np.isin(hashes, first, invert=True).sum())
    return first, rest
