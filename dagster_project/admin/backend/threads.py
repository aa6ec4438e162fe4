"""Database work off the server's own threads, so that a silent database holds up no other request."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import Any, TypeVar

from table_sync.model import Unreachable

T = TypeVar("T")


class Threads:
    """A bounded pool. Unlike the standard library's, it doesn't keep the process alive after Ctrl-C."""

    def __init__(self, count: int) -> None:
        self._free = count
        self._waiting: deque[tuple[Future[Any], Callable[[], object]]] = deque()
        self._lock = threading.Lock()

    def submit(self, work: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()
        with self._lock:
            self._waiting.append((future, work))
            if self._free:
                self._free -= 1
                threading.Thread(target=self._drain, name="console", daemon=True).start()
        return future

    async def within(self, seconds: float | None, work: Callable[[], T], too_late: str) -> T:
        """Work that has begun goes on after the time is up; work that hasn't is dropped."""
        try:
            return await asyncio.wait_for(asyncio.wrap_future(self.submit(work)), seconds)
        except TimeoutError:
            raise Unreachable(too_late) from None

    def _drain(self) -> None:
        while True:
            with self._lock:
                if not self._waiting:
                    self._free += 1
                    return
                future, work = self._waiting.popleft()
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(work())
                except Exception as error:
                    future.set_exception(error)


async def wait_for_some(futures: Iterable[Future[Any]], seconds: float) -> None:
    """Returns when all are done or the time is up, and cancels none."""
    if pending := [asyncio.wrap_future(future) for future in futures if not future.done()]:
        await asyncio.wait(pending, timeout=seconds)
