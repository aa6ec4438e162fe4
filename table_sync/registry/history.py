"""Finished passes: the snapshot on the worker's row, and one history row each."""

from collections.abc import Collection, Sequence
from dataclasses import asdict
from datetime import datetime

import sqlalchemy as sa

from table_sync.model.results import PassResult, Report
from table_sync.registry import notifications
from table_sync.registry.tables.passes import passes
from table_sync.registry.tables.record import rejected_rows
from table_sync.registry.tables.workers import workers
from table_sync.registry.workers import update_worker

ERROR_LENGTH = 2000
PASSES_KEPT_PER_WORKER = 500


class PastPass(Report):
    id: int
    started_at: datetime
    finished_at: datetime
    run_id: str | None
    result: PassResult


def record_pass(
    connection: sa.Connection,
    result: PassResult,
    started_at: datetime,
    run_id: str | None,
    *,
    in_dagster: bool,
) -> notifications.Notification | None:
    """Writes the snapshot, the history row and, when one is due, a notification."""
    worker_id = result.worker_id
    # One statement adds the history row, forgets old ones, and reads the error that the snapshot still has.
    history_row = passes.insert().values(
        worker_id=worker_id,
        started_at=started_at,
        status=result.status,
        result=result.model_dump(mode="json"),
        run_id=run_id,
        in_dagster=in_dagster,
    )
    last_error = sa.select(workers.c.last_error).where(workers.c.id == worker_id).scalar_subquery()
    previous_error = connection.scalar(
        history_row.add_cte(_old_passes(worker_id).cte()).returning(last_error)
    )
    snapshot: dict[str, object] = {
        "last_run_status": result.status,
        "last_error": result.error,
        "last_remedies": [asdict(remedy) for remedy in result.remedies],
        "last_run_finished_at": sa.func.now(),
        "last_run_id": run_id,
        "catching_up": result.catching_up,
        "up_to_date": result.up_to_date,
        "rows_set_aside": _count_set_aside(worker_id, ~rejected_rows.c.is_waiting),
        "rows_waiting": _count_set_aside(worker_id, rejected_rows.c.is_waiting),
    }
    if result.status == "ok":
        snapshot["last_success_at"] = sa.func.now()
    # A pass that got as far as counting moves the figures on, also with rows set aside.
    if result.status == "ok" or result.target_row_count is not None:
        snapshot |= {
            "last_run_started_at": started_at,
            "last_source_row_count": result.source_row_count,
            "last_target_row_count": result.target_row_count,
            "last_inserted_count": result.rows_inserted,
            "last_updated_count": result.rows_updated,
            "last_deleted_count": result.rows_deleted,
            "last_max_pk_source": result.source_max_pk,
            "last_max_pk_target": result.new_target_max_pk,
            "counts_as_of": result.counts_as_of,
            "checked_as_of": result.checked_as_of,
        }
    worker = update_worker(connection, worker_id, **snapshot)
    return notifications.notify(connection, worker, result, previous_error)


def error_text(message: str) -> str:
    """Cuts a message to the stored length, and to the characters that Postgres can hold."""
    return message.replace("\0", "").encode(errors="replace").decode()[:ERROR_LENGTH]


def recent_passes(engine: sa.Engine, worker_id: int, limit: int) -> list[PastPass]:
    """Newest first."""
    query = passes.select().where(passes.c.worker_id == worker_id).order_by(passes.c.id.desc())
    return _read(engine, query.limit(limit))


def last_whole_passes(
    connection: sa.Connection, worker_ids: Collection[int], before: datetime
) -> dict[int, datetime]:
    """When each worker began its last pass that ended before that moment, and not for lack of time."""
    is_whole = passes.c.result["catching_up"].as_boolean().is_not(True)
    query = sa.select(passes.c.worker_id, sa.func.max(passes.c.started_at)).where(
        passes.c.worker_id.in_(worker_ids), passes.c.finished_at <= before, is_whole
    )
    return dict(connection.execute(query.group_by(passes.c.worker_id)).all())


def passes_not_in_dagster(engine: sa.Engine, limit: int) -> list[PastPass]:
    """Passes that the command line or the console ran, or whose process died. Oldest first."""
    return _read(engine, passes.select().where(~passes.c.in_dagster).order_by(passes.c.id).limit(limit))


def mark_in_dagster(engine: sa.Engine, pass_ids: Sequence[int]) -> None:
    with engine.begin() as connection:
        connection.execute(passes.update().where(passes.c.id.in_(pass_ids)).values(in_dagster=True))


def _count_set_aside(worker_id: int, condition: sa.ColumnElement[bool]) -> sa.ScalarSelect[int]:
    return (
        sa.select(sa.func.count()).where(rejected_rows.c.worker_id == worker_id, condition).scalar_subquery()
    )


def _read(engine: sa.Engine, query: sa.Executable) -> list[PastPass]:
    with engine.connect() as connection:
        return [PastPass.model_validate(dict(row)) for row in connection.execute(query).mappings()]


def _old_passes(worker_id: int) -> sa.Delete:
    """Makes room for one more."""
    own = passes.c.worker_id == worker_id
    newest_old = sa.select(passes.c.id).where(own).order_by(passes.c.id.desc())
    cutoff = newest_old.offset(PASSES_KEPT_PER_WORKER - 1).limit(1).scalar_subquery()
    return passes.delete().where(own, passes.c.id <= cutoff)
