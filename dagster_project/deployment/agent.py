"""What `agent` runs: a Celery worker for runs, and a thread that helps with large loads."""

import os
import socket
import threading
import time
from collections.abc import Callable
from contextlib import closing
from typing import Any

import dagster as dg
from dagster_celery.config import TASK_EXECUTE_JOB_NAME
from dagster_celery.tags import DAGSTER_CELERY_TASK_ID_TAG

from dagster_project.deployment.cluster.broker import QUEUE, celery_launcher, require_broker
from dagster_project.deployment.instance import open_instance
from dagster_project.deployment.process_pool import ProcessPool, warm_up
from dagster_project.deployment.terminal import log_only_warnings
from dagster_project.settings import Settings
from dagster_project.wording import explained
from table_sync.model import RowferryError
from table_sync.planning import Databases
from table_sync.registry import check_gate, workers_with_open_ranges
from table_sync.sync import help_load

_LOOK_SECONDS = 1
_HANDOVER_SECONDS = 10
_PAUSE_AFTER_ERROR_SECONDS = 10


def join(settings: Settings, name: str | None, stop: threading.Event, say: Callable[[str], None]) -> None:
    """Blocks until `stop` is set, and then cancels this machine's runs."""
    name = name or f"{socket.gethostname()}-{os.getpid()}"
    require_broker(settings)
    log_only_warnings()
    with closing(settings.databases()) as databases:
        # A missing or malformed source URL would otherwise fail every run that this agent takes.
        for server in databases.source_names or [""]:
            databases.source_of(server)
        with open_instance(settings) as instance:
            warm_up()
            processes = ProcessPool(instance)
            worker = _celery_worker(settings, name, instance, processes)
            threads = [
                threading.Thread(target=worker.start, name="celery", daemon=True),
                threading.Thread(
                    target=_help_with_loads, args=[databases, stop, say], name="loads", daemon=True
                ),
            ]
            for thread in threads:
                thread.start()
            say(f"Agent {name} has joined. Ctrl-C stops it.")
            try:
                while not stop.wait(_LOOK_SECONDS):
                    if not all(thread.is_alive() for thread in threads) and not stop.is_set():
                        raise RowferryError("A part of the agent stopped; the log above says why.")
            finally:
                _stop_taking_runs(threads[0])
                processes.stop()


def _celery_worker(
    settings: Settings, name: str, instance: dg.DagsterInstance, processes: ProcessPool
) -> Any:
    celery = celery_launcher(settings).celery

    # dagster-celery's own task runs inside the worker. This one uses a process, as on one machine, so that a run
    # can be cancelled and its death is noticed. It takes nothing from the message but the run's id.
    def execute_job(execute_job_args_packed: dict[str, Any]) -> None:
        run = _once_handed_over(instance, execute_job_args_packed["pipeline_run_id"])
        if run is not None and run.status == dg.DagsterRunStatus.STARTING:
            instance.add_run_tags(run.run_id, {"agent": name})
            processes.start(run)

    celery.task(name=TASK_EXECUTE_JOB_NAME)(execute_job)
    return celery.WorkController(
        hostname=name,
        queues=[QUEUE],
        pool_cls="solo",
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )


def _once_handed_over(instance: dg.DagsterInstance, run_id: str) -> dg.DagsterRun | None:
    """The control host tags a run just after sending it, and of two writers of tags one loses its own."""
    give_up_at = time.monotonic() + _HANDOVER_SECONDS
    while (run := instance.get_run_by_id(run_id)) and DAGSTER_CELERY_TASK_ID_TAG not in run.tags:
        if time.monotonic() > give_up_at:
            break
        time.sleep(0.05)
    return run


def _stop_taking_runs(celery_thread: threading.Thread) -> None:
    from celery.worker import state

    state.should_stop = 0
    celery_thread.join(timeout=3)


def _help_with_loads(databases: Databases, stop: threading.Event, say: Callable[[str], None]) -> None:
    while not stop.wait(_LOOK_SECONDS):
        try:
            if check_gate(databases.target).is_open:
                for worker_id in workers_with_open_ranges(databases.target):
                    if rows := help_load(databases, worker_id):
                        say(f"Copied {rows:,} rows of worker {worker_id}'s load.")
        except RowferryError as error:
            say(f"Couldn't help with a load: {explained(error)}")
            stop.wait(_PAUSE_AFTER_ERROR_SECONDS)
