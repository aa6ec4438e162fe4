"""Calls on what the target knows of each database's move: its state, its exclusions and its reports."""

from fastapi import APIRouter, Response
from pydantic import Field

from dagster_project.admin.backend.models import Body
from dagster_project.admin.backend.replies import download
from dagster_project.admin.backend.shared import Backend, new_router
from table_sync.model import Refused
from table_sync.move import (
    Cutover,
    CutoverSummary,
    DatabaseStatus,
    database_statuses,
    exclude_objects,
    exclude_tables,
    list_cutovers,
    read_cutover,
    report_html,
)


class ExclusionRequest(Body):
    tables: list[str] = Field([], max_length=10_000)
    # As a plan or a blocker names them.
    objects: list[str] = Field([], max_length=10_000)
    undo: bool = False


def database_routes(backend: Backend) -> APIRouter:
    router = new_router()

    @router.get("/databases")
    def statuses() -> list[DatabaseStatus]:
        """How far each database is, and what blocks its cut-over. Doesn't touch the source."""
        return database_statuses(backend.databases)

    @router.post("/exclusions", status_code=204)
    async def exclude(request: ExclusionRequest) -> None:
        """Records that tables or objects stay behind on purpose, or takes that back."""
        if bool(request.tables) == bool(request.objects):
            raise Refused("Give either tables or objects.", "tables")
        record, names = (
            (exclude_tables, request.tables) if request.tables else (exclude_objects, request.objects)
        )
        await backend.ask(lambda: record(backend.databases, names, undo=request.undo))

    @router.get("/cutovers")
    def cutovers() -> list[CutoverSummary]:
        """The latest cut-overs and rehearsals, newest first."""
        return list_cutovers(backend.target)

    @router.get("/cutovers/{id}")
    def cutover(id: int) -> Cutover:
        """The report of one, as JSON."""
        return read_cutover(backend.target, id)

    @router.get("/cutovers/{id}/report.html", response_class=Response)
    def report(id: int) -> Response:
        """The report of one, as a page."""
        return download(report_html(read_cutover(backend.target, id)), f"cutover-{id}.html")

    return router
