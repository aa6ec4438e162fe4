"""A queue worker: claims tasks, runs them and beats meanwhile."""

import logging
import os
import secrets
import socket
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from queue_db.encoding import checked_strategy
from queue_db.errors import InvalidRequest, PermanentError, QueueError, RetryLater
from queue_db.records import HEARTBEAT, Task
from queue_db.task_queue import TaskQueue

Progress = Callable[[str], None]
Handler = Callable[[Task, Progress], Any]

logger = logging.getLogger(__name__)


class ClaimLost(BaseException):
    """Ends a task that was cancelled or recovered. A task's own `except Exception` doesn't catch it."""


@dataclass(frozen=True)
class Outcome:
    """How one try ended: completed, failed (it may be retried) or dropped (the claim had ended)."""

    task: Task
    ending: str
    error: str | None = None

    def __str__(self) -> str:
        ending = "dropped: it was cancelled or recovered" if self.ending == "dropped" else self.ending
        cause = f": {self.error}" if self.ending == "failed" else "."
        return f"Task {self.task.id} ({self.task.task_type}) {ending}{cause}"


class QueueWorker:
    def __init__(
        self,
        queue: TaskQueue,
        handler: Handler,
        *,
        strategy: str = "LIFO",
        name: str | None = None,
        beat_seconds: float = HEARTBEAT.total_seconds(),
    ) -> None:
        """`handler` gets the task and a function that reports progress, and returns the result."""
        self.id = f"{name or socket.gethostname()}-{os.getpid()}-{secrets.token_hex(3)}"
        self._queue = queue
        self._handler = handler
        self._strategy = checked_strategy(strategy)
        self._beat_seconds = beat_seconds

    def work(
        self,
        *,
        until_empty: bool = False,
        max_seconds: float = float("inf"),
        poll_seconds: float = 0.5,
        between_tasks: Callable[[], object] = lambda: None,
        report: Callable[[Outcome], object] = lambda outcome: None,
    ) -> Counter[str]:
        """Counts the endings. `until_empty` stops when no task is ready; none starts after `max_seconds`."""
        endings: Counter[str] = Counter()
        deadline = time.monotonic() + max_seconds
        with self._beating():
            while time.monotonic() < deadline:
                between_tasks()
                if task := self._queue.claim(self.id, self._strategy):
                    outcome = self._run(task)
                    endings[outcome.ending] += 1
                    report(outcome)
                elif until_empty:
                    break
                else:
                    time.sleep(poll_seconds)
        return endings

    def _run(self, task: Task) -> Outcome:
        try:
            return self._try(task) if self._queue.start(task) else Outcome(task, "dropped")
        except ClaimLost:
            return Outcome(task, "dropped")
        except BaseException:
            # Interrupted, or the file is in trouble. If this write fails too, recovery brings the task back.
            with suppress(QueueError):
                self._queue.release(task)
            raise

    def _try(self, task: Task) -> Outcome:
        def progress(message: str) -> None:
            if not self._queue.progress(task, message):
                raise ClaimLost

        try:
            result = self._handler(task, progress)
        except (PermanentError, RetryLater) as error:
            return self._fail(task, error)
        except (Exception, SystemExit) as error:
            logger.debug("Task %s raised.", task.id, exc_info=True)
            return self._fail(task, f"{type(error).__name__}: {error}")
        try:
            return Outcome(task, "completed" if self._queue.complete(task, result) else "dropped")
        except InvalidRequest as error:
            return self._fail(task, PermanentError(error))

    def _fail(self, task: Task, error: str | Exception) -> Outcome:
        return Outcome(task, "failed" if self._queue.fail(task, error) else "dropped", str(error))

    @contextmanager
    def _beating(self) -> Iterator[None]:
        done = threading.Event()

        def beat() -> None:
            while not done.wait(self._beat_seconds):
                try:
                    self._queue.heartbeat(self.id)
                except QueueError as error:
                    logger.warning("A heartbeat was missed. %s", error)

        self._queue.heartbeat(self.id, self._strategy)
        thread = threading.Thread(target=beat, name="queue-heartbeat", daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()
            with suppress(QueueError):
                self._queue.sign_off(self.id)
