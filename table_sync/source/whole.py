"""Reads every row of a view, in whatever order the server likes."""

from collections.abc import Generator

import pyarrow as pa

from table_sync.model.columns import SourceTable
from table_sync.source import expressions
from table_sync.source.server import Session

_BATCH_BYTES = 8 * 2**20
# What a value of any size is taken to need, and what the driver reserves for the smallest.
_UNBOUNDED_BYTES, _LEAST_BYTES = 16_000, 50


def read_whole(session: Session, table: SourceTable) -> Generator[pa.RecordBatch, None, None]:
    """One array for each of the table's columns."""
    read = (expressions.value(column, is_before_2016=table.is_before_2016) for column in table.columns)
    values = ", ".join(f"{value} AS c{place}" for place, value in enumerate(read))
    row_bytes = sum(
        _UNBOUNDED_BYTES if c.is_unbounded else max(2 * c.size, _LEAST_BYTES) for c in table.columns
    )
    statement = f"SELECT {values} FROM {expressions.table_reference(table.name)} AS t"
    yield from session.arrow_batches(statement, [], max(1, _BATCH_BYTES // row_bytes))
