"""Calls that read, change and remove workers."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import TypeAdapter

from dagster_project.admin.backend import Backend, new_router
from dagster_project.admin.models import MigrationWorkerConfig, MigrationWorkerState
from table_sync.model.errors import NotFound
from table_sync.model.set_aside import SetAside
from table_sync.model.workers import Worker
from table_sync.registry.history import PASSES_KEPT_PER_WORKER, PastPass, recent_passes
from table_sync.registry.rows_set_aside import list_set_aside
from table_sync.registry.workers import get_worker, list_workers
from table_sync.workers.setup import add_worker, edit_worker, remove_worker

_WORKER_LIST = TypeAdapter(list[Worker])


def worker_routes(backend: Backend) -> APIRouter:
    router = new_router("/worker")

    @router.get("/state", response_model=list[MigrationWorkerState])
    def state() -> Response:
        """Every worker's row. Doesn't touch the source."""
        # Every open tab polls this, and the rows need no second validation.
        return Response(_WORKER_LIST.dump_json(list_workers(backend.target)), media_type="application/json")

    @router.post("/upsert", response_model=MigrationWorkerState)
    async def upsert(config: MigrationWorkerConfig, admin: Annotated[str, backend.admin]) -> Worker:
        """Updates the worker with that `id`, else adds one. Fields left out keep their values."""
        return await backend.ask(lambda: _upsert(backend, config, admin))

    @router.delete("/{id}", response_model=MigrationWorkerState)
    def delete(id: int) -> Worker:
        """Removes the configuration alone. No data changes on either side."""
        backend.live.forget(id)
        return remove_worker(backend.databases, id)

    @router.get("/{id}/passes")
    def passes(id: int, limit: Annotated[int, Query(ge=1, le=PASSES_KEPT_PER_WORKER)] = 60) -> list[PastPass]:
        """The worker's latest passes, newest first."""
        return recent_passes(backend.target, get_worker(backend.target, id).id, limit)

    @router.get("/{id}/rejected")
    def rejected(id: int, limit: Annotated[int, Query(ge=1, le=10_000)] = 1000) -> list[SetAside]:
        """The rows that are set aside, with their reasons."""
        return list_set_aside(backend.target, get_worker(backend.target, id).id, limit)

    return router


def _upsert(backend: Backend, config: MigrationWorkerConfig, admin: str) -> Worker:
    if config.id is not None:
        try:
            get_worker(backend.target, config.id)
        except NotFound:
            if config.source_table is None:
                raise
        else:
            return edit_worker(backend.databases, config.id, config.changes())
    return add_worker(backend.databases, config.changes(owner_user_id=admin), create=config.create)
