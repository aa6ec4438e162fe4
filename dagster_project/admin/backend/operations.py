"""Work that outlasts a request. It is started by one call and looked at by later ones."""

import logging
import threading
import uuid
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import BaseModel, SerializeAsAny

from dagster_project.admin.backend.threads import Threads
from table_sync.model import NotFound, PassRunning, Progress, Remedy, Report, RowferryError

Kind = Literal["plan", "add-all", "import", "sync", "verify", "delete-extra", "constraints", "cutover"]

_AT_ONCE = 4
_FINISHED_KEPT = 30

log = logging.getLogger(__name__)


class Outcome(Report):
    """What came of an operation that ran to its end, in a few words."""

    text: str
    is_good: bool


class AlreadyRunning(PassRunning):
    def __init__(self, operation_id: str) -> None:
        super().__init__("The same operation is already running.")
        self.operation_id = operation_id


class _Cancelled(BaseException):
    """Not an Exception, which a pass would record as its own failure."""


class Operation(BaseModel):
    """Changed only by the thread that does its work, but for `is_cancelling`."""

    id: str
    kind: Kind
    request: dict[str, Any]
    admin: str
    started_at: datetime
    # "ok" says that it ran to its end. Whether all was well is in `outcome`.
    status: Literal["running", "ok", "error", "cancelled"] = "running"
    is_cancelling: bool = False
    progress: SerializeAsAny[Progress] | None = None
    outcome: Outcome | None = None
    result: Any = None
    # Of a cut-over or a rehearsal: all but its tables, which are the result.
    report: dict[str, Any] | None = None
    error: str | None = None
    remedies: tuple[Remedy, ...] = ()

    def advance(self, progress: Progress) -> None:
        """Unwinds the work once someone has cancelled it."""
        if self.is_cancelling:
            raise _Cancelled
        self.progress = progress


Work = Callable[[Operation], tuple[object, Outcome]]


class Operations:
    """Kept in this process's memory. What an operation did to the databases stays after a restart."""

    def __init__(self) -> None:
        self._threads = Threads(_AT_ONCE)
        self._known: dict[str, Operation] = {}
        self._lock = threading.Lock()

    def start(self, kind: Kind, request: BaseModel, admin: str, work: Work) -> Operation:
        operation = Operation(
            id=uuid.uuid4().hex,
            kind=kind,
            request=request.model_dump(),
            admin=admin,
            started_at=datetime.now(UTC),
        )
        with self._lock:
            running = [known for known in self._known.values() if known.status == "running"]
            for known in running:
                if (known.kind, known.request) == (kind, operation.request):
                    raise AlreadyRunning(known.id)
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


def _run(operation: Operation, work: Work) -> None:
    try:
        operation.result, operation.outcome = work(operation)
    except _Cancelled:
        operation.status = "cancelled"
        return
    except RowferryError as error:
        operation.error, operation.remedies = str(error), error.remedies
    except Exception:
        log.exception("The operation %s failed.", operation.kind)
        operation.error = "The operation failed. The server's log says why."
    operation.status = "ok" if operation.error is None else "error"
