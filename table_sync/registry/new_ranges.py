"""Adds several ranges to the record in one round trip."""

from collections.abc import Mapping, Sequence

import sqlalchemy as sa

from table_sync.model.keys import Span
from table_sync.registry.tables.record import key_ranges


def add_ranges(
    connection: sa.Connection, worker_id: int, ranges: Sequence[tuple[Span, Mapping[str, object]]]
) -> list[int]:
    """Returns their ids. All must set the same columns."""
    rows = [{"worker_id": worker_id, "low": span.low, "high": span.high, **values} for span, values in ranges]
    statement = key_ranges.insert().returning(key_ranges.c.id, sort_by_parameter_order=True)
    return list(connection.scalars(statement, rows)) if rows else []
