"""Brings into Dagster's history what no run of a worker's own has put there."""

from collections.abc import Sequence

import dagster as dg
import sqlalchemy as sa

from dagster_project.runs.events import Pass
from dagster_project.runs.syncing import FAILED_IN_TAG
from dagster_project.runs.tags import PARTITION
from dagster_project.sensors.run_requests import run_for
from dagster_project.translator import TableTranslator
from table_sync.model import Worker
from table_sync.registry import mark_in_dagster, passes_not_in_dagster

_PASSES_PER_TICK = 50
_FAILURES_PER_TICK = 3


def report_other_passes(
    instance: dg.DagsterInstance, engine: sa.Engine, workers: Sequence[Worker], translator: TableTranslator
) -> None:
    """Passes that the command line or the console ran, or whose process died."""
    by_id = {worker.id: worker for worker in workers}
    reported = []
    for past in passes_not_in_dagster(engine, _PASSES_PER_TICK):
        if worker := by_id.get(past.result.worker_id):
            ended = Pass(worker, past.result, (past.finished_at - past.started_at).total_seconds())
            for event in [ended.partition_event(), *ended.table_events(instance, translator)]:
                instance.report_runless_asset_event(event)
            reported.append(past.id)
    if reported:
        mark_in_dagster(engine, reported)


def runs_for_new_failures(
    instance: dg.DagsterInstance, workers: Sequence[Worker], seen: set[int]
) -> list[dg.RunRequest]:
    """Only a failed run of its own turns a partition red, and carries its table's name.

    So a worker that began to fail in a shared run gets one that repeats the error. Updates `seen`.
    """
    failing = {worker.id: worker for worker in workers if worker.last_run_status == "error"}
    seen.intersection_update(failing)
    requests: list[dg.RunRequest] = []
    for worker in failing.values():
        if worker.id not in seen and worker.last_run_id and len(requests) < _FAILURES_PER_TICK:
            seen.add(worker.id)
            run = instance.get_run_by_id(worker.last_run_id)
            if run is not None and PARTITION not in run.tags:
                requests.append(run_for([worker], {FAILED_IN_TAG: run.run_id}))
    return requests
