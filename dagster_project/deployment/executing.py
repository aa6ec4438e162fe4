"""What happens inside a run's process.

The fork server imports this module once, and each process starts as a copy of it. That saves the seconds of
CPU that importing Dagster and the drivers would take each time.
"""

import gc
import multiprocessing
import os
import signal
import threading
from contextlib import suppress
from multiprocessing.connection import Connection

import dagster as dg

from dagster_project.deployment.dagster_internals import InstanceRef, capture_interrupts, execute_stored_run
from dagster_project.deployment.location import current_definitions, refresh_tables
from dagster_project.deployment.terminal import log_only_warnings
from dagster_project.runs.tags import is_tagged_as_own

_WATCH_SECONDS = 2

log_only_warnings()
current_definitions().get_repository_def().load_all_definitions()
# Otherwise each run's first collection would touch, and so copy, all the memory that it shares.
gc.freeze()


def serve(instance_ref: InstanceRef, pipe: Connection) -> None:
    """Executes each run whose id arrives, and answers when it has ended. Returns once the pipe closes."""
    if hasattr(os, "setpgrp"):
        # Ctrl-C then reaches only the parent, which cancels its runs in good order.
        os.setpgrp()
    with (
        dg.DagsterInstance.from_ref(instance_ref) as instance,
        suppress(EOFError, ConnectionError, KeyboardInterrupt),
    ):
        while True:
            _execute(instance, pipe.recv())
            pipe.send(None)


def _execute(instance: dg.DagsterInstance, run_id: str) -> None:
    done = threading.Event()
    watcher = threading.Thread(target=_interrupt_when_unwanted, args=[instance, run_id, done], daemon=True)
    with capture_interrupts():
        watcher.start()
        # A run of none of rowferry's jobs materializes or checks assets that someone chose.
        if (run := instance.get_run_by_id(run_id)) and not is_tagged_as_own(run):
            refresh_tables()
        execute_stored_run(run_id, instance, lambda _event: None, set_exit_code_on_failure=False)
        done.set()
        watcher.join()


def _interrupt_when_unwanted(instance: dg.DagsterInstance, run_id: str, done: threading.Event) -> None:
    """The storage carries a cancellation, because the one who cancels may be on another machine."""
    parent = multiprocessing.parent_process()
    while not done.wait(_WATCH_SECONDS):
        if (parent is not None and not parent.is_alive()) or _was_given_up(instance, run_id):
            os.kill(os.getpid(), signal.SIGINT)
            return


def _was_given_up(instance: dg.DagsterInstance, run_id: str) -> bool:
    try:
        run = instance.get_run_by_id(run_id)
    except Exception:
        # Storage that is down for a moment is no reason to stop.
        return False
    return run is None or run.is_failure_or_canceled or run.status == dg.DagsterRunStatus.CANCELING
