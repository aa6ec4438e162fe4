"""Calls that follow or cancel a long operation."""

from fastapi import APIRouter

from dagster_project.admin.backend.operations import Operation
from dagster_project.admin.backend.shared import Backend, new_router


def operation_routes(backend: Backend) -> APIRouter:
    router = new_router("/operations")
    operations = backend.operations

    @router.get("")
    def recent() -> list[Operation]:
        """The latest operations, without their results."""
        return operations.newest_first()

    @router.get("/{id}")
    def one(id: str) -> Operation:
        """An operation with its result. Ask until `status` is no longer `running`."""
        return operations.get(id)

    @router.post("/{id}/cancel", status_code=202)
    def cancel(id: str) -> Operation:
        """Stops the work when it next reports progress. If it ends before that, its result stands."""
        operation = operations.get(id)
        operation.is_cancelling = operation.status == "running"
        return operation

    return router
