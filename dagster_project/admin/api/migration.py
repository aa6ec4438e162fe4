"""Calls that start the long steps of a migration, and report on them."""

from typing import Annotated

from fastapi import APIRouter
from pydantic import Field

from dagster_project.admin.backend.models import Body, WorkersRequest
from dagster_project.admin.backend.operations import Operation
from dagster_project.admin.backend.shared import Backend, new_router
from table_sync.model.workers import Mode
from table_sync.move.adding import add_all
from table_sync.move.cutover import cut_over, undo_cutover
from table_sync.registry.workers import get_worker
from table_sync.schema.constraints import add_constraints
from table_sync.verify.verification import verify_all
from table_sync.workers.importing import import_workers
from table_sync.workers.options import WorkerChanges


class AddAllRequest(Body):
    source_database: str = Field(min_length=1)
    source_schema: str | None = None
    mode: Mode | None = None
    create: bool = False
    dry_run: bool = False


class ImportRequest(Body):
    table: str = "public.db_migration_workers"


class VerifyRequest(WorkersRequest):
    repair: bool = False
    allow_deletes: bool = False


class ConstraintsRequest(WorkersRequest):
    dry_run: bool = False


class CutoverRequest(WorkersRequest):
    undo: bool = False


def migration_routes(backend: Backend) -> APIRouter:
    router = new_router("/operations")
    databases = backend.databases
    operations = backend.operations

    @router.get("")
    def recent() -> list[Operation]:
        """The latest operations, without their results."""
        return [operation.model_copy(update={"result": None}) for operation in operations.newest_first()]

    @router.get("/{id}")
    def one(id: str) -> Operation:
        """Ask until `status` is no longer `running`."""
        return operations.get(id)

    @router.post("/add-all", status_code=202)
    def start_add_all(request: AddAllRequest, admin: Annotated[str, backend.admin]) -> Operation:
        chosen = request.model_dump(include={"mode"}, exclude_none=True)
        changes = WorkerChanges(owner_user_id=admin, **chosen)

        def work(_: Operation) -> object:
            database, schema = request.source_database, request.source_schema or None
            return add_all(databases, database, schema, request.create, request.dry_run, changes)

        return operations.start("add-all", request, admin, work)

    @router.post("/import", status_code=202)
    def start_import(request: ImportRequest, admin: Annotated[str, backend.admin]) -> Operation:
        return operations.start("import", request, admin, lambda _: import_workers(databases, request.table))

    @router.post("/verify", status_code=202)
    def start_verify(request: VerifyRequest, admin: Annotated[str, backend.admin]) -> Operation:
        def work(operation: Operation) -> object:
            workers = [get_worker(backend.target, worker_id) for worker_id in request.ids]
            return verify_all(databases, workers, request.repair, request.allow_deletes, operation.report)

        return operations.start("verify", request, admin, work)

    @router.post("/constraints", status_code=202)
    def start_constraints(request: ConstraintsRequest, admin: Annotated[str, backend.admin]) -> Operation:
        return operations.start(
            "constraints", request, admin, lambda _: add_constraints(databases, request.ids, request.dry_run)
        )

    @router.post("/cutover", status_code=202)
    def start_cutover(request: CutoverRequest, admin: Annotated[str, backend.admin]) -> Operation:
        def work(operation: Operation) -> object:
            if request.undo:
                return undo_cutover(databases, request.ids)
            return cut_over(databases, request.ids, operation.report)

        return operations.start("cutover", request, admin, work)

    return router
