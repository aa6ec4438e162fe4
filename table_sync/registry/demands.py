"""How much of a source server's time its workers' checks would take."""

import sqlalchemy as sa

from table_sync.registry.tables.record import records
from table_sync.registry.tables.workers import workers


def demands_of_others(connection: sa.Connection, worker_id: int, source_server: str) -> list[float]:
    """Each as a share of the time. A worker whose cost isn't known yet may want all of it."""
    demand = sa.func.coalesce(records.c.wanted_seconds / workers.c.interval_seconds, 1.0)
    query = sa.select(demand).select_from(workers.join(records))
    is_scheduled = workers.c.worker_enabled & workers.c.sealed_at.is_(None)
    others = query.where(workers.c.id != worker_id, workers.c.source_server == source_server, is_scheduled)
    return list(connection.scalars(others.where(workers.c.mode != "snapshot")))
