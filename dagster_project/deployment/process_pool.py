"""Starts, watches and stops the processes of this machine's runs."""

import multiprocessing
import multiprocessing.forkserver
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess

import dagster as dg
import psutil

from dagster_project.deployment.dagster_internals import InstanceRef

# A process whose passes succeeded serves the next ones too, and so keeps its connections to both databases.
_REUSED_FOR_JOB = "sync_worker"
_MOST_IDLE = 3
_IDLE_SECONDS = 60
_RUNS_PER_PROCESS = 200

_SECONDS_TO_STOP = 8

if sys.platform == "linux":
    _context = multiprocessing.get_context("forkserver")
    _context.set_forkserver_preload([f"{__package__}.executing"])
else:
    _context = multiprocessing.get_context("spawn")


@dataclass(eq=False)
class _Child:
    process: BaseProcess
    pipe: Connection
    # None while the process is idle.
    run_id: str | None


class ProcessPool:
    def __init__(self, instance: dg.DagsterInstance) -> None:
        self._instance = instance
        self._children: list[_Child] = []
        self._idle: list[_Child] = []
        self._change = threading.Condition()
        self._is_stopping = False

    def start(self, run: dg.DagsterRun) -> None:
        """Returns at once. A run whose process ends without a verdict is failed."""
        with self._change:
            idle = [child for child in self._idle if child.process.is_alive()]
            if self._is_stopping:
                self._instance.report_run_canceled(run)
            elif idle and run.job_name == _REUSED_FOR_JOB:
                self._idle.remove(idle[-1])
                idle[-1].run_id = run.run_id
                self._change.notify_all()
            else:
                self._fork(run.run_id)

    def stop(self) -> None:
        """Cancels every run, and kills those that take too long about it."""
        with self._change:
            self._is_stopping = True
            self._change.notify_all()
            for child in self._children:
                with suppress(Exception):
                    if (run := self._run_of(child)) and not run.is_finished:
                        self._instance.report_run_canceling(run, "rowferry is stopping.")
                child.process.terminate()
            if self._change.wait_for(lambda: not self._children, _SECONDS_TO_STOP):
                return
            for child in self._children:
                with suppress(psutil.NoSuchProcess):
                    for step in psutil.Process(child.process.pid).children(recursive=True):
                        step.kill()
                child.process.kill()
            self._change.wait_for(lambda: not self._children, _SECONDS_TO_STOP)

    def _fork(self, run_id: str) -> None:
        ours, theirs = _context.Pipe()
        with theirs:
            process = _context.Process(target=_serve, args=[self._instance.get_ref(), theirs])
            process.start()
        self._children.append(child := _Child(process, ours, run_id))
        threading.Thread(target=self._tend, args=[child], name="run-process", daemon=True).start()

    def _tend(self, child: _Child) -> None:
        try:
            with child.pipe, suppress(EOFError, OSError):
                for runs_left in reversed(range(_RUNS_PER_PROCESS)):
                    child.pipe.send(child.run_id)
                    child.pipe.recv()
                    if not (runs_left and self._wait_for_another_run(child)):
                        break
            child.process.join()
            self._end_if_unfinished(child)
        finally:
            with self._change:
                self._children.remove(child)
                self._change.notify_all()

    def _wait_for_another_run(self, child: _Child) -> bool:
        run = self._run_of(child)
        if run is None or run.job_name != _REUSED_FOR_JOB or not run.is_success:
            return False
        with self._change:
            if len(self._idle) >= _MOST_IDLE:
                return False
            child.run_id = None
            self._idle.append(child)
            self._change.wait_for(lambda: child.run_id or self._is_stopping, _IDLE_SECONDS)
            if child.run_id is None:
                self._idle.remove(child)
            return child.run_id is not None

    def _end_if_unfinished(self, child: _Child) -> None:
        run = self._run_of(child)
        if run is None or run.is_finished:
            return
        if run.status == dg.DagsterRunStatus.CANCELING:
            self._instance.report_run_canceled(run)
        else:
            message = f"The run's process ended with exit code {child.process.exitcode}."
            self._instance.report_run_failed(run, message)

    def _run_of(self, child: _Child) -> dg.DagsterRun | None:
        return None if child.run_id is None else self._instance.get_run_by_id(child.run_id)


def warm_up() -> None:
    """Starts the fork server now, so that its imports overlap with the caller's."""
    if sys.platform == "linux":
        multiprocessing.forkserver.ensure_running()


def _serve(instance_ref: InstanceRef, pipe: Connection) -> None:
    from dagster_project.deployment.executing import serve

    serve(instance_ref, pipe)
