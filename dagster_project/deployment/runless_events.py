"""Passes that ran outside Dagster belong to no run, so deleting runs leaves their events behind."""

from datetime import UTC, datetime

import dagster as dg
import sqlalchemy as sa

from dagster_project.deployment.dagster_internals import (
    RUNLESS_RUN_ID,
    AssetEventTagsTable,
    SqlEventLogStorage,
    SqlEventLogStorageTable,
)


class RunlessEvents(SqlEventLogStorage):
    """For the storage of `up`, in which every event is rowferry's."""

    def delete_runless_events(self, kept_ids: list[int], before: datetime, failed_before: datetime) -> None:
        events, tags = SqlEventLogStorageTable, AssetEventTagsTable
        succeeded = events.c.dagster_event_type == dg.DagsterEventType.ASSET_MATERIALIZATION.value
        is_old = sa.and_(
            events.c.run_id == RUNLESS_RUN_ID,
            events.c.asset_key.is_not(None),
            events.c.id.not_in(kept_ids),
            (succeeded & (events.c.timestamp < _stored(before)))
            | (events.c.timestamp < _stored(failed_before)),
        )
        with self.index_connection() as connection:
            connection.execute(tags.delete().where(tags.c.event_id.in_(sa.select(events.c.id).where(is_old))))
            connection.execute(events.delete().where(is_old))


def _stored(moment: datetime) -> datetime:
    return moment.astimezone(UTC).replace(tzinfo=None)
