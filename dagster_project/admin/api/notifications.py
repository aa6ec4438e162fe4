"""Calls on an admin's unread notifications."""

from typing import Annotated

from fastapi import APIRouter
from pydantic import Field

from dagster_project.admin.backend.models import Body
from dagster_project.admin.backend.shared import Backend, new_router
from table_sync.registry import Notification, mark_read, unread

SHOWN = 100


class ReadRequest(Body):
    # None means all of the admin's.
    ids: list[Annotated[int, Field(ge=0, lt=2**63)]] | None = Field(default=None, max_length=1000)


def notification_routes(backend: Backend) -> APIRouter:
    router = new_router("/notifications")

    @router.get("")
    def notifications(admin: Annotated[str, backend.admin]) -> list[Notification]:
        """The unread ones: errors first, then the newest."""
        return unread(backend.target, admin, SHOWN)

    @router.post("/read", status_code=204)
    def read(request: ReadRequest, admin: Annotated[str, backend.admin]) -> None:
        """Marks these as read, or all."""
        mark_read(backend.target, admin, request.ids)

    return router
