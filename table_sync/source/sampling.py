"""Small reads that tell how large a table is, whether the login may read it, and how fast it comes."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from table_sync.model.columns import SourceTable
from table_sync.model.design import TableDesign
from table_sync.source import expressions
from table_sync.source.questions import ask, optional
from table_sync.source.server import Session

# Below this many by the catalogue's estimate, rows are counted.
_COUNTED_ROWS = 100_000
_SAMPLE_ROWS, _SAMPLE_BYTES = 50_000, 16 * 2**20
_CHUNK_ROWS, _CHUNK_ROWS_OF_LONG_VALUES = 5000, 20


class Sample(NamedTuple):
    rows: int
    seconds: float


def count_rows(session: Session, tables: Sequence[TableDesign]) -> list[int | None]:
    """None for a table that the login may not read."""
    estimates = [each.rows if (each.rows or 0) >= _COUNTED_ROWS else None for each in tables]
    questions = [
        optional(
            f"SELECT COUNT_BIG(*) FROM {expressions.table_reference(table.name)}{' WHERE 1 = 0' * bool(estimate)}"
        )
        for table, estimate in zip(tables, estimates, strict=True)
    ]
    answers = zip(ask(session, questions), estimates, strict=True)
    return [estimate or int(rows[0][0]) if rows else None for rows, estimate in answers]


def timed_read(session: Session, table: SourceTable) -> Sample:
    read = (expressions.value(c, is_before_2016=table.is_before_2016) for c in table.columns if c.family)
    values = ", ".join(f"{value} AS c{place}" for place, value in enumerate(read))
    statement = f"SELECT TOP ({_SAMPLE_ROWS}) {values} FROM {expressions.table_reference(table.name)} AS t"
    is_long = any(column.is_unbounded for column in table.columns)
    session.connect()
    started = time.perf_counter()
    batch, _ = session.arrow(
        statement, [], _CHUNK_ROWS_OF_LONG_VALUES if is_long else _CHUNK_ROWS, _SAMPLE_BYTES
    )
    return Sample(len(batch), time.perf_counter() - started)
