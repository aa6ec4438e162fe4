"""Calls that hand a database over to the application, and that bring it back."""

from typing import Annotated, Self

from fastapi import APIRouter
from pydantic import model_validator

from dagster_project.admin.backend import outcomes
from dagster_project.admin.backend.models import WorkersRequest
from dagster_project.admin.backend.operations import Operation, Outcome
from dagster_project.admin.backend.shared import Backend, new_router
from table_sync.move import (
    check_sealed,
    cut_over,
    finish_cutover,
    places_of,
    undo_cutover,
    with_way_back,
    write_back,
)

_EITHER = ("rehearse", "check", "undo", "finish")


class CutoverRequest(WorkersRequest):
    undo: bool = False
    # With `undo`: nothing is written back.
    discard: bool = False
    # Refuses while a table of these workers' databases has no worker.
    whole: bool = False
    rehearse: bool = False
    full: bool = False
    # Only checks the sealed tables for late writers.
    check: bool = False
    # Ends the way back.
    finish: bool = False

    @model_validator(mode="after")
    def _asks_one_thing(self) -> Self:
        if sum(getattr(self, name) for name in _EITHER) > 1:
            raise ValueError(f"Give at most one of {', '.join(_EITHER)}")
        return self


class WriteBackRequest(WorkersRequest):
    dry_run: bool = False
    # Postgres's row wins where both sides were changed.
    overwrite: bool = False


def cutover_routes(backend: Backend) -> APIRouter:
    router = new_router("/operations")
    databases, start = backend.databases, backend.operations.start

    @router.post("/cutover", status_code=202)
    def start_cutover(request: CutoverRequest, admin: Annotated[str, backend.admin]) -> Operation:
        """As `rowferry cutover`. `whole` stands for `--all`."""

        def work(operation: Operation) -> tuple[object, Outcome]:
            if request.finish:
                return finish_cutover(databases, request.ids), Outcome(text="finished", is_good=True)
            if request.undo:
                undone = undo_cutover(databases, request.ids, operation.advance, discard=request.discard)
                operation.report = undone.model_dump(exclude={"workers"})
                return undone.workers, Outcome(text="undone", is_good=True)
            options = request.model_dump(include={"whole", "rehearse", "full"})
            if request.check:
                cutover = check_sealed(databases, request.ids, operation.advance)
            else:
                cutover = cut_over(databases, request.ids, operation.advance, **options)
            operation.report = cutover.model_dump(exclude={"tables"})
            return cutover.tables, outcomes.of_cutover(cutover)

        return start("cutover", request, admin, work)

    @router.post("/write-back", status_code=202)
    def start_write_back(request: WriteBackRequest, admin: Annotated[str, backend.admin]) -> Operation:
        """As `rowferry write-back`, for these workers' whole databases."""

        def work(operation: Operation) -> tuple[object, Outcome]:
            names = map(str, places_of(backend.workers(request.ids)))
            places = [place for name in names for place in with_way_back(databases, name)]
            options = request.model_dump(include={"dry_run", "overwrite"})
            results = [write_back(databases, place, operation.advance, **options)[0] for place in places]
            return results, outcomes.of_write_backs(results, dry_run=request.dry_run)

        return start("write-back", request, admin, work)

    return router
