"""Calls that start the long steps of a migration, and report on them."""

from typing import Annotated

from fastapi import APIRouter
from pydantic import Field

from dagster_project.admin.backend import outcomes
from dagster_project.admin.backend.models import Body, DatabaseRequest, NameList, Routines, WorkersRequest
from dagster_project.admin.backend.operations import Operation, Outcome
from dagster_project.admin.backend.shared import Backend, new_router
from table_sync.model import SETTINGS, OverallProgress, server_name
from table_sync.move import add_all, places_of
from table_sync.registry import list_workers
from table_sync.schema import add_constraints, list_routines, prove_routines
from table_sync.verify import delete_extra, verify_all
from table_sync.workers import WorkerChanges, import_workers, some_of

_FOR_EVERY_TABLE = [name for name, each in SETTINGS.items() if each.suits == "database"]


class AddAllRequest(DatabaseRequest, some_of(_FOR_EVERY_TABLE)):  # type: ignore[misc]
    exclude: NameList = ()
    create: bool = False
    adopt: bool = False
    dry_run: bool = False

    def changes(self, owner: str) -> WorkerChanges:
        given = self.model_dump(include={*_FOR_EVERY_TABLE, "target_schema"}, exclude_none=True)
        return WorkerChanges(owner_user_id=owner, **given)


class ImportRequest(Body):
    table: str = "public.db_migration_workers"
    source_server: str = ""


class VerifyRequest(WorkersRequest):
    repair: bool = False
    allow_deletes: bool = False
    overwrite: bool = False
    all_keys: bool = False


class DeleteExtraRequest(Body):
    # By worker id, the number of rows that someone agreed to.
    most_deletes: dict[int, Annotated[int, Field(ge=0)]] = Field(min_length=1, max_length=10_000)


class ConstraintsRequest(WorkersRequest):
    dry_run: bool = False


class RoutinesRequest(WorkersRequest):
    # First calls those that only read on both servers.
    prove: bool = False


def adding_routes(backend: Backend) -> APIRouter:
    router = new_router("/operations")
    databases, start = backend.databases, backend.operations.start

    @router.post("/add-all", status_code=202)
    def start_add_all(request: AddAllRequest, admin: Annotated[str, backend.admin]) -> Operation:
        """As `rowferry add-all`."""

        def work(operation: Operation) -> tuple[object, Outcome]:
            result = add_all(
                databases,
                request.source_database,
                request.source_schema or None,
                request.create,
                request.dry_run,
                request.changes(admin),
                exclude=request.exclude,
                adopt=request.adopt,
                on_progress=operation.advance,
            )
            return result, outcomes.of_adding(result, list_workers(databases.target), dry_run=request.dry_run)

        return start("add-all", request, admin, work)

    @router.post("/import", status_code=202)
    def start_import(request: ImportRequest, admin: Annotated[str, backend.admin]) -> Operation:
        """As `rowferry import`."""

        def work(_: Operation) -> tuple[object, Outcome]:
            workers = import_workers(databases, request.table, server_name(request.source_server))
            return workers, outcomes.of_import(workers)

        return start("import", request, admin, work)

    @router.post("/constraints", status_code=202)
    def start_constraints(request: ConstraintsRequest, admin: Annotated[str, backend.admin]) -> Operation:
        """As `rowferry add-constraints`."""

        def work(operation: Operation) -> tuple[object, Outcome]:
            def on_step(step: str) -> None:
                operation.advance(OverallProgress(step=step, rows=0))

            result = add_constraints(databases, request.ids, request.dry_run, on_step)
            return result, outcomes.of_constraints(result, dry_run=request.dry_run)

        return start("constraints", request, admin, work)

    return router


def proving_routes(backend: Backend) -> APIRouter:
    router = new_router("/operations")
    databases, start = backend.databases, backend.operations.start

    @router.post("/verify", status_code=202)
    def start_verify(request: VerifyRequest, admin: Annotated[str, backend.admin]) -> Operation:
        """As `rowferry verify`."""

        def work(operation: Operation) -> tuple[object, Outcome]:
            results = verify_all(
                databases,
                backend.workers(request.ids),
                request.repair,
                request.allow_deletes,
                operation.advance,
                all_keys=request.all_keys,
                overwrite=request.overwrite,
            )
            return results, outcomes.of_comparison(results)

        return start("verify", request, admin, work)

    @router.post("/delete-extra", status_code=202)
    def start_delete_extra(request: DeleteExtraRequest, admin: Annotated[str, backend.admin]) -> Operation:
        """Deletes the rows that only the target has, up to the number agreed for each worker."""

        def work(operation: Operation) -> tuple[object, Outcome]:
            results = delete_extra(databases, request.most_deletes, operation.advance)
            return results, outcomes.of_comparison(results)

        return start("delete-extra", request, admin, work)

    @router.post("/routines", status_code=202)
    def start_routines(request: RoutinesRequest, admin: Annotated[str, backend.admin]) -> Operation:
        """Lists the routines with both their texts, and with `prove` proves them first."""

        def work(operation: Operation) -> tuple[object, Outcome]:
            results = []
            for name in map(str, places_of(backend.workers(request.ids))):
                proving = (
                    prove_routines(databases, name, on_progress=operation.advance) if request.prove else None
                )
                results.append(
                    Routines(database=name, routines=list_routines(databases, name), proving=proving)
                )
            return results, outcomes.of_routines(results)

        return start("routines", request, admin, work)

    return router
