"""Tells between which bounds each of some keys lies, whether or not the table has them."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from table_sync.model.keys import Key
from table_sync.source.keys import SourceKey, values_table
from table_sync.source.server import Session
from table_sync.source.sql import Sql

# For the keys, and as many again for the bounds.
_PARAMETERS = 900


def bounds_below(session: Session, key: SourceKey, keys: pa.Array, bounds: Sequence[Key]) -> np.ndarray:
    """For each key, how many of the ascending bounds are less than it."""
    if pa.types.is_integer(keys.type):
        return np.asarray(np.searchsorted(np.array(bounds, np.int64), keys.to_numpy()))
    # Only the server knows the order of any other key.
    below, size = np.zeros(len(keys), np.int64), _PARAMETERS // len(key.columns)
    for start in range(0, len(bounds), size):
        # A key that stayed below an earlier bound is placed.
        unplaced = np.flatnonzero(below == start)
        for first in range(0, len(unplaced), size):
            places = unplaced[first : first + size]
            below[places] += _ranks(session, key, keys.take(places).to_pylist(), bounds[start : start + size])
    return below


def _ranks(session: Session, key: SourceKey, keys: Sequence[Key], bounds: Sequence[Key]) -> list[int]:
    names = [f"p{place}" for place in range(len(key.columns))]
    rows = [[Sql(str(number)), *key.values(each)] for number, each in enumerate([*keys, *bounds])]
    both = values_table(rows, "v", ["n", *names])
    order = ", ".join(f"v.{name}" for name in [*names, "n"])
    ranks, passed = [0] * len(keys), 0
    for (number,) in session.rows(f"SELECT v.n FROM {both.text} ORDER BY {order}", both.parameters):
        if number < len(keys):
            ranks[number] = passed
        else:
            passed += 1
    return ranks
