"""Calls that assess a database before anything is written."""

from typing import Annotated

from fastapi import APIRouter, Response

from dagster_project.admin.backend import outcomes
from dagster_project.admin.backend.models import DatabaseRequest
from dagster_project.admin.backend.operations import Operation, Outcome
from dagster_project.admin.backend.replies import download
from dagster_project.admin.backend.shared import Backend, new_router
from dagster_project.wording import worded
from table_sync.model import NotFound
from table_sync.move import assess_database, assessment_html
from table_sync.workers import WorkerChanges


def plan_routes(backend: Backend) -> APIRouter:
    router = new_router("/operations")

    @router.post("/plan", status_code=202)
    def start_plan(request: DatabaseRequest, admin: Annotated[str, backend.admin]) -> Operation:
        """As `rowferry plan`."""

        def work(operation: Operation) -> tuple[object, Outcome]:
            changes = WorkerChanges(source_server=request.source_server, target_schema=request.target_schema)
            plan = assess_database(
                backend.databases, request.source_database, request.source_schema or None, changes
            )
            operation.page = assessment_html(plan, worded).encode()
            return plan, outcomes.of_plan(plan)

        return backend.operations.start("plan", request, admin, work)

    @router.get("/{id}/plan.html", response_class=Response)
    def plan_page(id: str) -> Response:
        """A finished plan as one page, to hand to a team."""
        if (page := backend.operations.get(id).page) is None:
            raise NotFound("That operation is not a finished plan.", "id")
        return download(page.decode(), "plan.html")

    return router
