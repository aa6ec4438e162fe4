"""The sensor that starts due workers, and keeps Dagster's partitions and history up to date."""

from collections.abc import Sequence

import dagster as dg
import sqlalchemy as sa
from dagster._core.storage.dagster_run import NOT_FINISHED_STATUSES
from dagster._core.storage.tags import PARTITION_NAME_TAG

from dagster_project.assets.partitions import match_partitions
from dagster_project.assets.pass_events import SYNCED_TABLE, pass_event
from dagster_project.assets.run_plan import LOOK_AHEAD, RunPlan
from dagster_project.assets.synced_table import sync_worker
from dagster_project.deployment.heartbeat import SILENT_RUN, is_silent
from dagster_project.deployment.terminal import QUIET_RUN
from dagster_project.resources.databases import TargetResource
from dagster_project.resources.migration_gate import MigrationGate
from dagster_project.settings import load_settings
from table_sync.model.errors import Unreachable
from table_sync.model.workers import Worker
from table_sync.registry.history import mark_in_dagster, passes_not_in_dagster
from table_sync.registry.leases import dead_passes
from table_sync.scheduling.due import Schedule, due_at, is_loading, read_schedule, workers_to_start
from table_sync.scheduling.ordering import parents_first, parents_of

# A run costs more than a pass with little to copy. Above this many workers, a tick's workers share one.
MOST_WORKERS_WITH_OWN_RUNS = 12
_PASSES_REPORTED_PER_TICK = 50


@dg.sensor(
    job=sync_worker,
    # Shorter than the daemon's loop, which passes over a sensor that is a moment short of its interval.
    minimum_interval_seconds=3,
    default_status=dg.DefaultSensorStatus.RUNNING,
    description="Starts a pass for each enabled worker whose interval has passed.",
)
def due_workers(
    context: dg.SensorEvaluationContext, target: TargetResource, migration_gate: MigrationGate
) -> list[dg.RunRequest] | dg.SkipReason:
    if closed := migration_gate.skip_reason(context.log):
        return closed
    settings = load_settings()
    try:
        schedule = read_schedule(target.engine)
        match_partitions(context.instance, (worker.id for worker in schedule.workers))
        _report_other_passes(context.instance, target.engine, schedule.workers)
        died = {holder.worker_id: holder.run_id for holder in dead_passes(target.engine)}
        parents = _parents(target.engine, schedule.workers)
    except Unreachable as error:
        return dg.SkipReason(str(error))
    starting = workers_to_start(
        schedule,
        _queued_workers(context.instance, schedule.workers, set(died.values())),
        limit=settings.max_starts_per_tick,
        max_passes=settings.max_passes,
        look_ahead=LOOK_AHEAD,
        parents=parents,
    )
    if not starting:
        return dg.SkipReason("No worker is due.")
    are_many = sum(due_at(worker) is not None for worker in schedule.workers) > MOST_WORKERS_WITH_OWN_RUNS
    # A table that took its process down may do so again, and must then take no other table with it.
    sharing = [worker for worker in starting if are_many and worker.id not in died]
    groups = [sharing, *([worker] for worker in starting if worker not in sharing)]
    return [_request(group, schedule) for group in groups if group]


def _request(workers: Sequence[Worker], schedule: Schedule) -> dg.RunRequest:
    tags = RunPlan([worker.id for worker in workers], schedule.now).tags
    if len(workers) > 1:
        return dg.RunRequest(run_config=QUIET_RUN, tags=tags)
    tags["table"] = workers[0].source_name
    return dg.RunRequest(run_config=QUIET_RUN, tags=tags, partition_key=str(workers[0].id))


def _parents(engine: sa.Engine, workers: Sequence[Worker]) -> dict[int, set[int]]:
    """Without the foreign keys that close a cycle. They matter only during a load."""
    if not any(map(is_loading, workers)):
        return {}
    parents = parents_of(engine, workers)
    order = parents_first(parents)
    return {child: parents[child].intersection(order[:place]) for place, child in enumerate(order)}


def _queued_workers(
    instance: dg.DagsterInstance, workers: Sequence[Worker], dead_runs: set[str | None]
) -> set[int]:
    """The workers that a live run has yet to serve. Fails the runs that died."""
    queued: set[int] = set()
    for record in instance.get_run_records(dg.RunsFilter(statuses=NOT_FINISHED_STATUSES)):
        run = record.dagster_run
        if is_silent(record) or run.run_id in dead_runs:
            if run.job_name == sync_worker.name and run.status == dg.DagsterRunStatus.STARTED:
                instance.report_run_failed(run, SILENT_RUN)
        elif run.job_name == sync_worker.name or SYNCED_TABLE in (run.asset_selection or ()):
            queued.update(worker.id for worker in _yet_to_serve(record, workers))
    return queued


def _yet_to_serve(record: dg.RunRecord, workers: Sequence[Worker]) -> list[Worker]:
    tags = record.dagster_run.tags
    plan = RunPlan.from_tags(tags)
    keys = {tags.get(PARTITION_NAME_TAG)} if plan is None else set(map(str, plan.worker_ids))
    since = record.create_timestamp if plan is None else plan.planned_at
    return [
        worker
        for worker in workers
        if str(worker.id) in keys and (worker.last_run_finished_at or since) <= since
    ]


def _report_other_passes(instance: dg.DagsterInstance, engine: sa.Engine, workers: Sequence[Worker]) -> None:
    """Passes that the command line or the console ran, or whose process died."""
    by_id = {worker.id: worker for worker in workers}
    reported = []
    for past in passes_not_in_dagster(engine, _PASSES_REPORTED_PER_TICK):
        if worker := by_id.get(past.result.worker_id):
            seconds = (past.finished_at - past.started_at).total_seconds()
            instance.report_runless_asset_event(pass_event(worker, past.result, seconds))
            reported.append(past.id)
    if reported:
        mark_in_dagster(engine, reported)
