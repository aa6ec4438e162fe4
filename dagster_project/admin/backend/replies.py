"""The one place where errors become HTTP statuses, and the limit on bodies."""

from collections.abc import Callable, Coroutine, Iterable
from dataclasses import asdict
from typing import Any

from fastapi import HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.routing import APIRoute
from starlette.types import Message, Receive

from dagster_project.admin.backend.operations import AlreadyRunning
from table_sync.model import NotFound, PassRunning, Refused, Remedy, RowferryError, Unreachable

BODY_LIMIT_BYTES = 1024 * 1024

_STATUSES = ((NotFound, 404), (Refused, 422), (PassRunning, 409), (Unreachable, 503), (RowferryError, 502))
_MEDIA_TYPES = {"csv": "text/csv", "html": "text/html"}
# By pydantic's name for the kind of mistake. Its own sentences speak to programmers.
_COMPLAINTS = {
    "int": "Write a whole number",
    "int_from_float": "Write a whole number",
    "int_parsing_size": "That number is too large",
    "float": "Write a number",
    "bool": "Write true or false",
    "string": "Write text",
    "list": "Give a list",
    "tuple": "Give a list",
    "dict": "Give an object",
    "literal_error": "Choose {expected}",
    "missing": "This is needed",
    "extra_forbidden": "There is no such field",
    "string_too_short": "This can't be blank",
    "string_too_long": "Write at most {max_length} characters",
    "string_pattern_mismatch": "Holds a character that no database can store",
    "too_short": "Give at least {min_length}",
    "too_long": "Give at most {max_length}",
    "greater_than_equal": "Write {ge} or more",
    "less_than_equal": "Write {le} or less",
    "less_than": "Write less than {lt}",
}


class AdminRoute(APIRoute):
    """Carries its own error handling, so that it answers alike in any application."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_errors(request: Request) -> Response:
            try:
                return await handle(Request(request.scope, limit_body(request.receive)))
            except RequestValidationError as error:
                return _invalid(error)
            except AlreadyRunning as error:
                return problem(409, str(error), operation_id=error.operation_id)
            except RowferryError as error:
                status = next(status for kind, status in _STATUSES if isinstance(error, kind))
                return problem(status, str(error), getattr(error, "field", None), error.remedies)

        return handle_errors


def problem(
    status: int, detail: str, field: str | None = None, remedies: Iterable[Remedy] = (), **more: object
) -> JSONResponse:
    # Input can hold halves of surrogate pairs, which no reply can.
    detail, named = (text.encode(errors="replace").decode() for text in (detail, field or ""))
    body = {"detail": detail, "field": named or None, "remedies": [asdict(remedy) for remedy in remedies]}
    return JSONResponse(body | more, status)


def download(content: str | bytes, name: str) -> Response:
    """A file to save. It holds users' text, so it never opens as a page of this site."""
    headers = {"Content-Disposition": f'attachment; filename="{name}"', "Content-Security-Policy": "sandbox"}
    return Response(content, headers=headers, media_type=_MEDIA_TYPES[name.rpartition(".")[2]])


def limit_body(receive: Receive) -> Receive:
    size = 0

    async def counted() -> Message:
        nonlocal size
        message = await receive()
        size += len(message.get("body", b""))
        if size > BODY_LIMIT_BYTES:
            raise HTTPException(413, f"The request's body is larger than {BODY_LIMIT_BYTES // 2**20} MiB.")
        return message

    return counted


def _invalid(error: RequestValidationError) -> JSONResponse:
    first = error.errors()[0]
    field = next((part for part in first["loc"][1:] if isinstance(part, str)), None)
    if field is None:
        return problem(422, "The body must be a JSON object, sent as application/json.")
    complaint = _COMPLAINTS.get(first["type"].removesuffix("_parsing").removesuffix("_type"), "{message}")
    message = first["msg"].removeprefix("Value error, ").rstrip(".")
    return problem(422, f"{field}: {complaint.format(message=message, **first.get('ctx', {}))}.", field)
