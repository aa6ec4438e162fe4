"""What a child's pass needs to know of its parents' records."""

import json

import sqlalchemy as sa

from table_sync.model.keys import Key
from table_sync.model.set_aside import COLLISION
from table_sync.registry.tables.record import key_ranges, rejected_rows
from table_sync.registry.tables.workers import workers


def colliding_keys(connection: sa.Connection, source_database: str) -> dict[int, list[Key]]:
    """By worker, the source's keys that someone else's row has taken in the target."""
    query = (
        sa.select(rejected_rows.c.worker_id, sa.func.array_agg(rejected_rows.c.key))
        .join(workers)
        .where(sa.func.lower(workers.c.source_database) == sa.func.lower(source_database))
        .where(rejected_rows.c.reason.startswith(COLLISION))
        .group_by(rejected_rows.c.worker_id)
    )
    return {worker_id: list(map(json.loads, keys)) for worker_id, keys in connection.execute(query)}


def highest_recorded(connection: sa.Connection, worker_id: int) -> int | None:
    """None without a record, and for keys that aren't numbers."""
    high = key_ranges.c.high
    query = sa.select(sa.func.max(sa.cast(high, sa.BigInteger)))
    highest: int | None = connection.scalar(
        query.where(key_ranges.c.worker_id == worker_id, sa.func.jsonb_typeof(high) == "number")
    )
    return highest
