"""Messages to a worker's owner about finished passes, late writers and write-backs."""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import Literal

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from table_sync.model.counts import counted
from table_sync.model.results import PassResult, Report
from table_sync.model.workers import Worker
from table_sync.registry.sending import defer
from table_sync.registry.tables.notifications import notifications, told_reasons
from table_sync.registry.tables.record import rejected_rows
from table_sync.registry.tables.workers import workers

Kind = Literal["ok", "error", "recovered"]

_WRITTEN = ("rows_inserted", "rows_updated", "rows_deleted")
# Counts change from pass to pass while the reason stays, and keys and values from row to row.
_COUNTS = r"-?\d[\d,]*( (source )?rows?( is| are)?)?"
_VALUES = r"=\([^)]*\)|Failing row contains .*|'[^']*'|[0-9a-fA-F]{8}-[0-9a-fA-F-]{27}"
_MOST_REASONS = 100


class Notification(Report):
    id: int
    worker_id: int
    owner_user_id: str | None
    kind: Kind
    message: str
    created_at: datetime


def notify(
    connection: sa.Connection, worker: Worker, result: PassResult, previous_error: str | None
) -> Notification | None:
    """Stores what is news about the pass, if anything is, and returns it."""
    written = {name: getattr(result, name) for name in _WRITTEN}
    if result.error is not None:
        news = _news_of_failure(connection, worker, result, previous_error)
        return _add(connection, worker, "error", news) if news and worker.notify_on_error else None
    if previous_error is not None:
        defer(connection, told_reasons.delete().where(told_reasons.c.worker_id == worker.id))
        if worker.notify_on_error:
            return _add(connection, worker, "recovered", f"recovered, and {_work(written)}.")
    if worker.notify_on_success and any(written.values()):
        return _fold_success(connection, worker, written)
    return None


def notify_of_error(connection: sa.Connection, worker: Worker, outcome: str) -> Notification | None:
    """For what no pass found."""
    return _add(connection, worker, "error", outcome) if worker.notify_on_error else None


def notify_of_recovery(connection: sa.Connection, worker: Worker, outcome: str) -> Notification | None:
    return _add(connection, worker, "recovered", outcome) if worker.notify_on_error else None


def unread(engine: sa.Engine, admin_id: str, limit: int) -> list[Notification]:
    """Errors first, then the newest. Every admin sees the notifications of workers that have no owner."""
    order = notifications.c.kind != "error", notifications.c.created_at.desc(), notifications.c.id.desc()
    query = notifications.select().where(_unread_by(admin_id)).order_by(*order).limit(limit)
    with engine.connect() as connection:
        return [Notification.model_validate(dict(row)) for row in connection.execute(query).mappings()]


def disown(connection: sa.Connection, owner: str) -> None:
    """Every admin then hears of that owner's workers."""
    for table in (workers, notifications):
        connection.execute(table.update().where(table.c.owner_user_id == owner).values(owner_user_id=None))


def mark_read(engine: sa.Engine, admin_id: str, ids: Sequence[int] | None = None) -> None:
    """Deletes those notifications, or all of the admin's."""
    chosen = sa.true() if ids is None else notifications.c.id.in_(ids)
    with engine.begin() as connection:
        connection.execute(notifications.delete().where(_unread_by(admin_id), chosen))


def _news_of_failure(
    connection: sa.Connection, worker: Worker, result: PassResult, previous_error: str | None
) -> str | None:
    """The pass's error names only the first row that is set aside, so the others' reasons are looked up."""
    untold = _untold_reasons(connection, worker.id) if result.rows_rejected else []
    if previous_error is None or _gist(result.error or "") != _gist(previous_error):
        return f"failed: {result.error}"
    return f"set a row aside for a further reason: {untold[0]}" if untold else None


def _untold_reasons(connection: sa.Connection, worker_id: int) -> list[str]:
    """An example of each reason that the worker's last failure didn't have. They count as told from now on."""
    rows = rejected_rows.c
    reason = sa.func.concat_ws(": ", rows.column_name, rows.reason)
    gist = sa.func.regexp_replace(reason, f"{_VALUES}|{_COUNTS}", "#", "g").label("gist")
    failing = sa.select(gist, sa.func.min(reason)).where(rows.worker_id == worker_id, ~rows.is_waiting)
    query = failing.group_by("gist").order_by(sa.func.min(rows.position)).limit(_MOST_REASONS)
    examples: dict[str, str] = dict(connection.execute(query).all())
    told = connection.scalar(sa.select(told_reasons.c.reasons).where(told_reasons.c.worker_id == worker_id))
    now = {"reasons": list(examples)}
    stored = insert(told_reasons).values(worker_id=worker_id, **now)
    defer(connection, stored.on_conflict_do_update(index_elements=["worker_id"], set_=now))
    return [example for gist, example in examples.items() if told is not None and gist not in told]


def _fold_success(connection: sa.Connection, worker: Worker, written: dict[str, int]) -> Notification:
    """A worker has one unread success, which adds up its passes. What is returned speaks of this pass alone."""
    own = sa.and_(notifications.c.worker_id == worker.id, notifications.c.kind == "ok")
    earlier = connection.execute(notifications.delete().where(own).returning(notifications)).first()
    before = (earlier and earlier.totals) or {}
    totals = {name: count + before.get(name, 0) for name, count in (written | {"passes": 1}).items()}
    passes = f" in {totals['passes']:,} passes" if before else ""
    # It keeps its id, so that it pops up only once.
    same = {"id": earlier.id} if earlier else {}
    folded = _add(connection, worker, "ok", f"{_work(totals)}{passes}.", totals=totals, **same)
    return folded.model_copy(update={"message": _about(worker, f"{_work(written)}.")})


def _add(connection: sa.Connection, worker: Worker, kind: Kind, outcome: str, **more: object) -> Notification:
    values = {"worker_id": worker.id, "owner_user_id": worker.owner_user_id, "kind": kind, **more}
    statement = notifications.insert().values(message=_about(worker, outcome), **values)
    row = connection.execute(statement.returning(notifications)).mappings().one()
    return Notification.model_validate(dict(row))


def _about(worker: Worker, outcome: str) -> str:
    return f"Worker {worker.id} ({worker.source_name} → {worker.target_name}) {outcome}"


def _work(written: dict[str, int]) -> str:
    inserted, updated, deleted = (written[name] for name in _WRITTEN)
    further = [f"{verb} {count:,}" for verb, count in (("updated", updated), ("deleted", deleted)) if count]
    return ", ".join([f"copied {counted(inserted)}", *further])


def _unread_by(admin_id: str) -> sa.ColumnElement[bool]:
    return sa.or_(notifications.c.owner_user_id == admin_id, notifications.c.owner_user_id.is_(None))


def _gist(error: str) -> str:
    return re.sub(_COUNTS, "#", error)
