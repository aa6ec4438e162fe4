"""Work that outlasts a request. It is started by one call and looked at by later ones."""

import logging
import threading
import uuid
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import BaseModel

from dagster_project.admin.backend.threads import Threads
from table_sync.model.errors import NotFound, PassRunning, RowferryError
from table_sync.model.results import Progress

Kind = Literal["add-all", "import", "verify", "constraints", "cutover"]

_AT_ONCE = 4
_FINISHED_KEPT = 30

log = logging.getLogger(__name__)


class Operation(BaseModel):
    """Changed only by the thread that does its work."""

    id: str
    kind: Kind
    request: dict[str, Any]
    admin: str
    started_at: datetime
    status: Literal["running", "ok", "error"] = "running"
    # Of the table at hand.
    progress: Progress | None = None
    result: Any = None
    error: str | None = None

    def report(self, progress: Progress) -> None:
        self.progress = progress


class Operations:
    """Kept in this process's memory. What an operation did to the databases stays after a restart."""

    def __init__(self) -> None:
        self._threads = Threads(_AT_ONCE)
        self._known: dict[str, Operation] = {}
        self._lock = threading.Lock()

    def start(
        self, kind: Kind, request: BaseModel, admin: str, work: Callable[[Operation], object]
    ) -> Operation:
        operation = Operation(
            id=uuid.uuid4().hex,
            kind=kind,
            request=request.model_dump(),
            admin=admin,
            started_at=datetime.now(UTC),
        )
        with self._lock:
            running = [known for known in self._known.values() if known.status == "running"]
            if any((known.kind, known.request) == (kind, operation.request) for known in running):
                raise PassRunning("The same operation is already running. Wait for it to finish.")
            if len(running) >= _AT_ONCE:
                raise PassRunning(f"{_AT_ONCE} operations are running, which is the limit. Try again soon.")
            finished = [known.id for known in self._known.values() if known.status != "running"]
            for old in finished[:-_FINISHED_KEPT]:
                del self._known[old]
            self._known[operation.id] = operation
        self._threads.submit(lambda: _run(operation, work))
        return operation

    def get(self, operation_id: str) -> Operation:
        if operation := self._known.get(operation_id):
            return operation
        raise NotFound(
            "The server no longer knows that operation; it may have been restarted. Start it again."
        )

    def newest_first(self) -> list[Operation]:
        with self._lock:
            return list(reversed(self._known.values()))


def _run(operation: Operation, work: Callable[[Operation], object]) -> None:
    try:
        operation.result = work(operation)
    except RowferryError as error:
        operation.error = str(error)
    except Exception:
        log.exception("The operation %s failed.", operation.kind)
        operation.error = "The operation failed. The server's log says why."
    operation.status = "ok" if operation.error is None else "error"
