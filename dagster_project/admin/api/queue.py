"""Calls on the task queue."""

from typing import Annotated, Any

from fastapi import APIRouter, Query

from dagster_project.admin.backend.models import Body
from dagster_project.admin.backend.shared import new_router
from dagster_project.settings import Settings
from dagster_project.tasks.catalog import Catalog
from dagster_project.tasks.queue_file import add_task, open_queue
from dagster_project.tasks.task_type import TaskType
from queue_db import Recovery, TaskDetail, TaskSummary, WorkerStatus
from table_sync.model.results import Report


class QueueOverview(Report):
    stats: dict[str, Any]
    workers: list[WorkerStatus]


class TaskChoice(Report):
    name: str
    example: dict[str, Any]


class NewTaskRequest(Body):
    task_type: str
    parameters: Any = "{}"
    priority: int = 5
    run_after: str | None = None


def queue_routes(settings: Settings) -> APIRouter:
    router = new_router("/queue")

    @router.get("")
    def overview() -> QueueOverview:
        with open_queue(settings) as queue:
            return QueueOverview(stats=dict(queue.database.get_stats()), workers=queue.list_workers(20))

    @router.get("/types")
    def types() -> list[TaskChoice]:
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
        with open_queue(settings) as queue:
            added = add_task(queue, new.task_type, new.parameters, priority=new.priority, after=new.run_after)
            return queue.get_task(added)

    @router.get("/tasks/{id}")
    def task(id: int) -> TaskDetail:
        """The task with its result and its history."""
        with open_queue(settings) as queue:
            return queue.get_task(id)

    @router.post("/tasks/{id}/cancel")
    def cancel(id: int) -> TaskDetail:
        with open_queue(settings) as queue:
            queue.cancel(id)
            return queue.get_task(id)

    @router.post("/tasks/{id}/retry")
    def retry(id: int) -> TaskDetail:
        with open_queue(settings) as queue:
            queue.retry(id)
            return queue.get_task(id)

    @router.post("/recover")
    def recover() -> Recovery:
        """Takes back the tasks of silent queue workers."""
        with open_queue(settings) as queue:
            return queue.recover()

    return router


def _choice(kind: TaskType[Any]) -> TaskChoice:
    schemas = kind.parameters.model_json_schema().get("properties", {})
    example = {name: schema.get("examples", [schema.get("default")])[0] for name, schema in schemas.items()}
    return TaskChoice(name=kind.name, example=example)
