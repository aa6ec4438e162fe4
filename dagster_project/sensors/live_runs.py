"""What the runs that are under way still owe their workers."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime

import dagster as dg

from dagster_project.jobs.sync_worker import sync_worker
from dagster_project.runs.events import SYNCED_TABLE
from dagster_project.runs.heartbeat import SILENT_RUN, is_silent
from dagster_project.runs.plan import RunPlan, tagged_workers
from dagster_project.runs.syncing import FAILED_IN_TAG
from dagster_project.runs.tags import PARTITION, UNFINISHED, is_tagged_as_own
from table_sync.scheduling import Schedule


@dataclass
class Owed:
    # The workers that a live run has yet to serve.
    queued: set[int] = field(default_factory=set)
    # For each worker that is in a shift, the end of its last one.
    shift_ends: dict[int, datetime] = field(default_factory=dict)


def owed_by_live_runs(
    instance: dg.DagsterInstance, schedule: Schedule, dead_runs: Collection[str | None]
) -> Owed:
    """Fails the runs that died."""
    owed = Owed()
    for record in instance.get_run_records(dg.RunsFilter(statuses=UNFINISHED)):
        run = record.dagster_run
        is_own_job = run.job_name == sync_worker.name and is_tagged_as_own(run)
        if is_silent(record) or run.run_id in dead_runs:
            if is_own_job and run.status == dg.DagsterRunStatus.STARTED:
                instance.report_run_failed(run, SILENT_RUN)
        elif (is_own_job or SYNCED_TABLE in (run.asset_selection or ())) and FAILED_IN_TAG not in run.tags:
            _add(owed, record, schedule)
    return owed


def _add(owed: Owed, record: dg.RunRecord, schedule: Schedule) -> None:
    tags = record.dagster_run.tags
    plan = RunPlan.from_tags(tags) or RunPlan(tagged_workers(tags), record.create_timestamp)
    keys = {tags[PARTITION]} if PARTITION in tags else set(map(str, plan.worker_ids))
    for worker in (worker for worker in schedule.workers if str(worker.id) in keys):
        if plan.ends_at and schedule.now < plan.ends_at:
            owed.shift_ends[worker.id] = max(plan.ends_at, owed.shift_ends.get(worker.id, plan.ends_at))
            owed.queued.add(worker.id)
        elif (worker.last_run_finished_at or plan.planned_at) <= plan.planned_at:
            owed.queued.add(worker.id)
