"""Calls that read, change and remove workers."""

from collections.abc import Callable
from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import TypeAdapter

from dagster_project.admin.backend.models import EnableRequest, MigrationWorkerConfig, MigrationWorkerState
from dagster_project.admin.backend.shared import Backend, new_router
from table_sync.model import NotFound, Refused, SetAside, Worker
from table_sync.registry import (
    PASSES_KEPT_PER_WORKER,
    PastPass,
    get_worker,
    list_set_aside,
    recent_passes,
    set_enabled,
)
from table_sync.workers import add_worker, edit_worker, remove_worker

_WORKER_LIST = TypeAdapter(list[MigrationWorkerState])


def worker_routes(backend: Backend, admin_names: Callable[[], list[str]] | None) -> APIRouter:
    router = new_router("/worker")

    @router.get("/state", response_model=list[MigrationWorkerState])
    def state() -> Response:
        """Every worker's row. Doesn't touch the source."""
        # Every open tab polls this, and the rows need no second validation.
        return Response(_WORKER_LIST.dump_json(backend.worker_states()), media_type="application/json")

    @router.get("/owners")
    def owners() -> list[str] | None:
        """Who can own a worker. Null where the application has admins of its own."""
        return admin_names() if admin_names else None

    @router.post("/enable", status_code=204)
    def enable(request: EnableRequest) -> None:
        """Pauses or resumes several workers. An unknown id changes none."""
        chosen = [worker.id for worker in backend.workers(request.ids) if worker.sealed_at is None]
        set_enabled(backend.target, chosen, request.enabled)

    @router.post("/upsert")
    async def upsert(
        config: MigrationWorkerConfig, admin: Annotated[str, backend.admin]
    ) -> MigrationWorkerState:
        """Updates the worker with that `id`, else adds one. Fields left out keep their values."""
        return MigrationWorkerState.of(await backend.ask(lambda: _upsert(backend, config, admin, owners())))

    @router.delete("/{id}")
    def delete(id: int) -> MigrationWorkerState:
        """Removes the configuration alone. No data changes on either side."""
        backend.live.forget(id)
        return MigrationWorkerState.of(remove_worker(backend.databases, id))

    @router.get("/{id}/passes")
    def passes(id: int, limit: Annotated[int, Query(ge=1, le=PASSES_KEPT_PER_WORKER)] = 60) -> list[PastPass]:
        """The worker's latest passes, newest first."""
        return recent_passes(backend.target, get_worker(backend.target, id).id, limit)

    @router.get("/{id}/rejected")
    def rejected(id: int, limit: Annotated[int, Query(ge=1, le=10_000)] = 1000) -> list[SetAside]:
        """The rows that are set aside, with their reasons."""
        return list_set_aside(backend.target, get_worker(backend.target, id).id, limit)

    return router


def _upsert(backend: Backend, config: MigrationWorkerConfig, admin: str, owners: list[str] | None) -> Worker:
    worker = _stored(backend, config)
    owner = config.owner_user_id
    # An imported worker may come with an owner who is no admin, and its row must still save.
    if owners is not None and owner and (worker is None or owner != worker.owner_user_id):
        config = config.model_copy(update={"owner_user_id": _admin_named(owner, owners)})
    if worker is None:
        return add_worker(
            backend.databases,
            config.changes(owner_user_id=admin),
            config.create,
            adopt=config.adopt,
            must_be_new=config.must_be_new,
        )
    return edit_worker(backend.databases, worker.id, config.changes(), config.create, adopt=config.adopt)


def _stored(backend: Backend, config: MigrationWorkerConfig) -> Worker | None:
    try:
        return None if config.id is None else get_worker(backend.target, config.id)
    except NotFound:
        if config.source_table is None:
            raise
        return None


def _admin_named(name: str, admins: list[str]) -> str:
    for admin in admins:
        if admin.casefold() == name.strip().casefold():
            return admin
    raise Refused(
        f"There is no admin {name!r}, so nobody would hear of a failure. The admins: {', '.join(admins)}.",
        "owner_user_id",
    )
