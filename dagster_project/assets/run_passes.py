"""Runs the passes of one Dagster run side by side."""

import queue
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from dagster_project.assets.run_plan import LOOK_AHEAD
from table_sync.model.errors import PassRunning, Refused
from table_sync.model.results import PassResult, Progress
from table_sync.model.workers import Worker
from table_sync.planning.databases import Databases
from table_sync.scheduling.due import time_until_due
from table_sync.sync.passes import run_pass
from table_sync.sync.state.options import PassOptions

_PROGRESS_SECONDS = 5
_SECONDS_TO_STOP = 5
# Other processes ask for a slot this often. A run that took each one straight back would shut them out.
_HANDOVER_SECONDS = 0.25


@dataclass(frozen=True)
class Finished:
    result: PassResult
    seconds: float


@dataclass(frozen=True)
class Skipped:
    reason: str


News = Progress | Finished | Skipped


class _Stopped(BaseException):
    """Ends a pass after a batch, as Ctrl-C would."""


def run_passes(
    databases: Databases, workers: Sequence[Worker], options: PassOptions, *, when_due: bool
) -> Iterator[tuple[Worker, News]]:
    """Yields on the caller's thread, which alone may write to the run. No pass's failure touches another."""
    news: queue.SimpleQueue[tuple[Worker, News]] = queue.SimpleQueue()
    slots = threading.Semaphore(databases.max_passes)
    stop = threading.Event()
    waits = {worker.id: _seconds_until_due(databases, worker) if when_due else 0 for worker in workers}

    def serve(worker: Worker) -> Finished | Skipped:
        stop.wait(waits[worker.id] or 0)
        with _taken(slots):
            if stop.is_set():
                raise _Stopped
            # The worker may have been paused, or run by hand, while it waited.
            if when_due and ((wait := _seconds_until_due(databases, worker)) is None or stop.wait(wait)):
                return Skipped("It is no longer due.")
            started = told = time.monotonic()

            def on_progress(progress: Progress) -> None:
                nonlocal told
                if stop.is_set():
                    raise _Stopped
                if told == started or time.monotonic() - told > _PROGRESS_SECONDS:
                    told = time.monotonic()
                    news.put((worker, progress))

            return Finished(run_pass(databases, worker.id, options, on_progress), time.monotonic() - started)

    def serve_and_tell(worker: Worker) -> None:
        with suppress(_Stopped):
            try:
                news.put((worker, serve(worker)))
            except Exception as error:
                news.put((worker, _outcome_of(error, worker, when_due)))

    threads = [threading.Thread(target=serve_and_tell, args=[worker], daemon=True) for worker in workers]
    for thread in threads:
        thread.start()
    try:
        unfinished = len(threads)
        while unfinished:
            worker, item = news.get()
            unfinished -= not isinstance(item, Progress)
            yield worker, item
    finally:
        stop.set()
        deadline = time.monotonic() + _SECONDS_TO_STOP
        for thread in threads:
            thread.join(max(0, deadline - time.monotonic()))


@contextmanager
def _taken(slots: threading.Semaphore) -> Iterator[None]:
    if not slots.acquire(blocking=False):
        slots.acquire()
        time.sleep(_HANDOVER_SECONDS)
    try:
        yield
    finally:
        slots.release()


def _seconds_until_due(databases: Databases, worker: Worker) -> float | None:
    """None when the worker's turn is a later run's."""
    left = time_until_due(databases.target, worker.id)
    return None if left is None or left > LOOK_AHEAD else max(0, left.total_seconds())


def _outcome_of(error: Exception, worker: Worker, when_due: bool) -> Finished | Skipped:
    if isinstance(error, PassRunning) or (when_due and isinstance(error, Refused)):
        return Skipped(str(error))
    return Finished(PassResult(worker_id=worker.id, status="error", error=str(error) or repr(error)), 0)
