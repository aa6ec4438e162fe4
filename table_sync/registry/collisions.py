"""What a child's pass needs to know of its parents' records."""

import json
from typing import NamedTuple

import sqlalchemy as sa

from table_sync.model.keys import Key
from table_sync.model.set_aside import COLLISION
from table_sync.registry.tables.record import key_ranges, rejected_rows
from table_sync.registry.tables.workers import workers

_IS_COLLISION = rejected_rows.c.reason.startswith(COLLISION)
_IS_OF_DATABASE = sa.func.lower(workers.c.source_database) == sa.func.lower(
    sa.bindparam("database", type_=sa.Text)
)
_HAS_COLLISIONS = sa.select(
    sa.select(rejected_rows.c.key).join(workers).where(_IS_OF_DATABASE, _IS_COLLISION).exists()
)


class ParentRecord(NamedTuple):
    # None without a record, and for keys that aren't numbers.
    highest: int | None
    # The source's keys that someone else's row has taken in the target.
    colliding: list[Key]


def has_collisions(connection: sa.Connection, source_database: str) -> bool:
    return bool(connection.scalar(_HAS_COLLISIONS, {"database": source_database}))


def read_parent_record(connection: sa.Connection, worker_id: int) -> ParentRecord:
    """In one statement: the parent's pass may commit a collision, and the range that covers it, at any moment."""
    high = key_ranges.c.high
    highest = sa.select(sa.func.max(sa.cast(high, sa.BigInteger))).where(
        key_ranges.c.worker_id == worker_id, sa.func.jsonb_typeof(high) == "number"
    )
    keys = sa.select(sa.func.array_agg(rejected_rows.c.key)).where(
        rejected_rows.c.worker_id == worker_id, _IS_COLLISION
    )
    found = connection.execute(sa.select(highest.scalar_subquery(), keys.scalar_subquery())).one()
    return ParentRecord(found[0], list(map(json.loads, found[1] or [])))
