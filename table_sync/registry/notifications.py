"""Messages to a worker's owner about finished passes."""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import Literal

import sqlalchemy as sa

from table_sync.model.results import PassResult, Report
from table_sync.model.workers import Worker
from table_sync.registry.tables.notifications import notifications

Kind = Literal["ok", "error", "recovered"]


class Notification(Report):
    id: int
    worker_id: int
    owner_user_id: str | None
    kind: Kind
    message: str
    created_at: datetime


def kind_to_send(worker: Worker, error: str | None, previous_error: str | None) -> Kind | None:
    if error is not None:
        is_news = previous_error is None or _reason(error) != _reason(previous_error)
        return "error" if worker.notify_on_error and is_news else None
    if previous_error is not None and worker.notify_on_error:
        return "recovered"
    return "ok" if worker.notify_on_success else None


def notify(
    connection: sa.Connection, worker: Worker, result: PassResult, previous_error: str | None
) -> Notification | None:
    kind = kind_to_send(worker, result.error, previous_error)
    if kind is None:
        return None
    outcome = {
        "ok": f"copied {result.rows_inserted:,} rows.",
        "recovered": f"recovered, and copied {result.rows_inserted:,} rows.",
        "error": f"failed: {result.error}",
    }[kind]
    statement = notifications.insert().values(
        worker_id=worker.id,
        owner_user_id=worker.owner_user_id,
        kind=kind,
        message=f"Worker {worker.id} ({worker.source_name} → {worker.target_name}) {outcome}",
    )
    return Notification.model_validate(
        dict(connection.execute(statement.returning(notifications)).mappings().one())
    )


def unread(engine: sa.Engine, admin_id: str, limit: int) -> list[Notification]:
    """Newest first. Every admin sees the notifications of workers that have no owner."""
    query = (
        notifications.select().where(_unread_by(admin_id)).order_by(notifications.c.id.desc()).limit(limit)
    )
    with engine.connect() as connection:
        return [Notification.model_validate(dict(row)) for row in connection.execute(query).mappings()]


def mark_read(engine: sa.Engine, admin_id: str, ids: Sequence[int] | None = None) -> None:
    """Deletes those notifications, or all of the admin's."""
    chosen = sa.true() if ids is None else notifications.c.id.in_(ids)
    with engine.begin() as connection:
        connection.execute(notifications.delete().where(_unread_by(admin_id), chosen))


def _unread_by(admin_id: str) -> sa.ColumnElement[bool]:
    return sa.or_(notifications.c.owner_user_id == admin_id, notifications.c.owner_user_id.is_(None))


def _reason(error: str) -> str:
    """Counts and keys change from pass to pass while the reason stays."""
    return re.sub(r"-?\d[\d,]*( (source )?rows?( is| are)?)?", "#", error)
