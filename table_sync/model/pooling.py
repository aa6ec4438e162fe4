"""Joins small batches of rows."""

import math
from collections.abc import Iterable, Iterator

import pyarrow as pa


def pooled(
    batches: Iterable[pa.RecordBatch], most_bytes: int, most_rows: float = math.inf
) -> Iterator[pa.RecordBatch]:
    """A batch that is larger already stays as it is."""
    pool: list[pa.RecordBatch] = []
    size = rows = 0
    for batch in filter(len, batches):
        if pool and (size + batch.nbytes > most_bytes or rows + len(batch) > most_rows):
            yield pa.concat_batches(pool)
            pool, size, rows = [], 0, 0
        pool.append(batch)
        size, rows = size + batch.nbytes, rows + len(batch)
    if pool:
        yield pa.concat_batches(pool)
