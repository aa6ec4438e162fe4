"""Runs the passes of one Dagster run side by side."""

import queue
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from dagster_project.runs.plan import RunPlan
from dagster_project.wording import explained
from table_sync.model import PassResult, PassRunning, Progress, Refused, RowferryError, Worker
from table_sync.planning import Databases, both_sides
from table_sync.scheduling import Turn, next_turn
from table_sync.sync import PassOptions, run_pass

_PROGRESS_SECONDS = 5
_SECONDS_TO_STOP = 5
# Other processes ask for a slot this often. A run that took each one straight back would shut them out.
_HANDOVER_SECONDS = 0.25
_SECONDS_WHILE_HELD = 0.5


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


def take_turns(
    databases: Databases, workers: Sequence[Worker], options: PassOptions, plan: RunPlan | None
) -> Iterator[tuple[Worker, News]]:
    """Without a plan, one pass each, at once. A worker comes as it was before its pass.

    Yields on the caller's thread, which alone may write to the run. No pass's failure touches another.
    """
    news: queue.SimpleQueue[tuple[Worker, News] | None] = queue.SimpleQueue()
    turns = _Turns(
        databases, options, plan, news.put, threading.Semaphore(databases.max_passes), threading.Event()
    )
    threads = [threading.Thread(target=turns.serve, args=[worker], daemon=True) for worker in workers]
    for thread in threads:
        thread.start()
    try:
        for _ in threads:
            yield from iter(news.get, None)
    finally:
        turns.stop.set()
        deadline = time.monotonic() + _SECONDS_TO_STOP
        for thread in threads:
            thread.join(max(0, deadline - time.monotonic()))


def failed_pass(worker: Worker, error: Exception) -> PassResult:
    remedies = error.remedies if isinstance(error, RowferryError) else ()
    return PassResult(worker_id=worker.id, status="error", error=str(error) or repr(error), remedies=remedies)


@dataclass(frozen=True)
class _Turns:
    databases: Databases
    options: PassOptions
    plan: RunPlan | None
    # None says that a worker is done.
    tell: Callable[[tuple[Worker, News] | None], None]
    slots: threading.Semaphore
    stop: threading.Event

    def serve(self, worker: Worker) -> None:
        try:
            with suppress(_Stopped):
                if self.plan is None:
                    with self._slot():
                        self._pass(worker)
                else:
                    self._when_due(worker, self.plan)
        except Exception as error:
            if isinstance(error, PassRunning) or (self.plan and isinstance(error, Refused)):
                self.tell((worker, Skipped(explained(error))))
            else:
                self.tell((worker, Finished(failed_pass(worker, error), 0)))
        finally:
            self.tell(None)

    def _when_due(self, worker: Worker, plan: RunPlan) -> None:
        if plan.begins_at is not None:
            self._get_ready(worker)
        while turn := self._awaited_turn(worker, plan):
            try:
                with self._slot() as has_waited:
                    # The worker may have been paused, or run by hand, meanwhile.
                    if has_waited and not self._awaited_turn(worker, plan):
                        return
                    if self._pass(turn.worker).catching_up or plan.ends_at is None:
                        return
            except PassRunning:
                # The last pass of the shift before may still be ending.
                if plan.ends_at is None or turn.now >= plan.ends_at:
                    raise
                self._wait(_SECONDS_WHILE_HELD)

    def _get_ready(self, worker: Worker) -> None:
        """Logs in and reads the catalogues while the shift before is still on, so that no pass waits for that."""
        with self._slot(), suppress(RowferryError), both_sides(self.databases, worker):
            pass

    def _awaited_turn(self, worker: Worker, plan: RunPlan) -> Turn | None:
        """Returns once the worker is due, or with None when this run owes it no more."""
        while turn := next_turn(self.databases.target, worker.id):
            seconds = plan.seconds_until(turn)
            if not seconds:
                return None if seconds is None else turn
            self._wait(seconds)
        return None

    def _pass(self, worker: Worker) -> PassResult:
        started = told = time.monotonic()

        def on_progress(progress: Progress) -> None:
            nonlocal told
            if self.stop.is_set():
                raise _Stopped
            if time.monotonic() - told > _PROGRESS_SECONDS:
                told = time.monotonic()
                self.tell((worker, progress))

        result = run_pass(self.databases, worker.id, self.options, on_progress)
        self.tell((worker, Finished(result, time.monotonic() - started)))
        return result

    @contextmanager
    def _slot(self) -> Iterator[bool]:
        """Yields whether it had to wait."""
        has_waited = not self.slots.acquire(blocking=False) and self.slots.acquire()
        try:
            self._wait(_HANDOVER_SECONDS if has_waited else 0)
            yield has_waited
        finally:
            self.slots.release()

    def _wait(self, seconds: float) -> None:
        if self.stop.wait(seconds):
            raise _Stopped
