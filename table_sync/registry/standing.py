"""Where a worker stands when a pass begins, in one statement."""

from typing import NamedTuple

import sqlalchemy as sa

from table_sync.registry.key_ranges import Record, record_in
from table_sync.registry.premises import PREMISE_COLUMNS, Premises, premises_in
from table_sync.registry.tables.passes import load_ranges, premises
from table_sync.registry.tables.record import records
from table_sync.registry.tables.workers import workers

_HAS_PARTS = sa.exists().where(load_ranges.c.worker_id == workers.c.id).label("has_parts")
_READ = (
    sa.select(records, *PREMISE_COLUMNS, _HAS_PARTS)
    .select_from(workers.outerjoin(records).outerjoin(premises, premises.c.worker_id == workers.c.id))
    .where(workers.c.id == sa.bindparam("id"))
)


class Standing(NamedTuple):
    record: Record | None
    # Whether a split load was left unfinished.
    has_parts: bool
    premises: Premises


def read_standing(connection: sa.Connection, worker_id: int) -> Standing:
    row = connection.execute(_READ, {"id": worker_id}).first()
    if row is None:
        return Standing(None, False, Premises())
    return Standing(record_in(row), row.has_parts, premises_in(row))
