"""Calls on the task queue."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import Field

from dagster_project.admin.backend.models import Body
from dagster_project.admin.backend.scheduler import Sensors, switched_off
from dagster_project.admin.backend.shared import new_router
from dagster_project.settings import Settings
from dagster_project.tasks.catalog import Catalog
from dagster_project.tasks.queue_file import add_task, open_queue
from dagster_project.tasks.task_type import TaskType
from queue_db import SILENCE, TWO_BEATS_MISSED, Recovery, TaskDetail, TaskSummary, WorkerStatus
from table_sync.model import Report

# A queue worker that is gone and holds no task stays on the list so long.
_GONE_LISTED = timedelta(hours=1)
_WORKERS_LISTED = 20
_MOST_WORKERS = 1000


@dataclass(frozen=True)
class QueueWorkerState(WorkerStatus):
    # Of a silent one that holds a task: when the task can be recovered, and whether that needs nobody.
    task_returns_at: datetime | None
    returns_by_itself: bool


class QueueOverview(Report):
    stats: dict[str, Any]
    workers: list[QueueWorkerState]


class TaskChoice(Report):
    name: str
    example: dict[str, Any]


class NewTaskRequest(Body):
    task_type: str
    parameters: Any = "{}"
    priority: int = 5
    run_after: str | None = None
    # Any unique text. A request that is sent again with it adds no second task.
    request_id: str | None = Field(None, max_length=200)


def queue_routes(settings: Settings, sensors: Sensors | None) -> APIRouter:
    router = new_router("/queue")

    @router.get("")
    def overview() -> QueueOverview:
        """The counts and the queue workers."""
        with open_queue(settings) as queue:
            stats, found = queue.database.get_stats(), queue.list_workers(_MOST_WORKERS)
        recovers = settings.recovery and not (sensors and "recovery" in switched_off(sensors.troubles()))
        workers = [_state(worker, recovers) for worker in found if _is_listed(worker)]
        workers.sort(key=lambda worker: (worker.task_returns_at is None, worker.state == "stopped"))
        active = sum(worker.state == "active" for worker in workers)
        return QueueOverview(stats={**stats, "active_workers": active}, workers=workers[:_WORKERS_LISTED])

    @router.get("/types")
    def types() -> list[TaskChoice]:
        """The task types, with their parameters."""
        return [_choice(kind) for kind in Catalog().types.values()]

    @router.get("/tasks")
    def tasks(
        status: str = "", before_id: int | None = None, limit: Annotated[int, Query(ge=1, le=1000)] = 50
    ) -> list[TaskSummary]:
        """Newest first. For the next page, pass the last id as `before_id`."""
        with open_queue(settings) as queue:
            return queue.list_tasks(status=status or None, before_id=before_id, limit=limit)

    @router.post("/tasks", status_code=201)
    def add(new: NewTaskRequest) -> TaskDetail:
        """Adds a task. One that is sent twice with the same `request_id` is added once."""
        with open_queue(settings) as queue:
            added = add_task(
                queue,
                new.task_type,
                new.parameters,
                priority=new.priority,
                after=new.run_after,
                request_id=new.request_id,
            )
            return queue.get_task(added)

    @router.get("/tasks/{id}")
    def task(id: int) -> TaskDetail:
        """The task with its result and its history."""
        with open_queue(settings) as queue:
            return queue.get_task(id)

    @router.post("/tasks/{id}/cancel")
    def cancel(id: int) -> TaskDetail:
        """Cancels a task that has not finished."""
        with open_queue(settings) as queue:
            queue.cancel(id)
            return queue.get_task(id)

    @router.post("/tasks/{id}/retry")
    def retry(id: int) -> TaskDetail:
        """Queues a failed or cancelled task again."""
        with open_queue(settings) as queue:
            queue.retry(id)
            return queue.get_task(id)

    @router.post("/recover")
    def recover() -> Recovery:
        """Takes back the tasks of silent queue workers."""
        with open_queue(settings) as queue:
            return queue.recover()

    return router


def _is_listed(worker: WorkerStatus) -> bool:
    return worker.current_task_id is not None or worker.seconds_since_heartbeat < _GONE_LISTED.total_seconds()


def _state(worker: WorkerStatus, recovers: bool) -> QueueWorkerState:
    is_silent = (
        worker.state != "stopped" and worker.seconds_since_heartbeat > TWO_BEATS_MISSED.total_seconds()
    )
    holds_a_task = is_silent and worker.current_task_id is not None
    return QueueWorkerState(
        **vars(replace(worker, state="silent") if is_silent else worker),
        task_returns_at=datetime.fromisoformat(worker.last_heartbeat) + SILENCE if holds_a_task else None,
        returns_by_itself=recovers,
    )


def _choice(kind: TaskType[Any]) -> TaskChoice:
    schemas = kind.parameters.model_json_schema().get("properties", {})
    example = {name: schema.get("examples", [schema.get("default")])[0] for name, schema in schemas.items()}
    return TaskChoice(name=kind.name, example=example)
