"""The asset `synced_table`, and the job `sync_worker` that runs its passes."""

from collections.abc import Iterator
from pathlib import Path

import dagster as dg
from dagster._cli.utils import TMP_DAGSTER_HOME_PREFIX
from dagster._core.events import AssetMaterializationPlannedData

from dagster_project.assets.partitions import worker_partitions
from dagster_project.assets.pass_events import (
    SYNCED_TABLE,
    describe,
    describe_progress,
    describe_result,
    pass_event,
    pass_metadata,
)
from dagster_project.assets.run_passes import Finished, Skipped, run_passes
from dagster_project.assets.run_plan import RunPlan
from dagster_project.cli.output import warn
from dagster_project.deployment.heartbeat import beating
from dagster_project.resources.databases import SourceResource
from table_sync.model.errors import RowferryError
from table_sync.model.results import Progress
from table_sync.model.workers import Worker
from table_sync.planning.databases import Databases
from table_sync.registry.gate import require_open_gate
from table_sync.registry.workers import find_worker, list_workers
from table_sync.sync.state.options import PassOptions

# A scheduled load gives its slot back this often, so that huge tables can't hold up the others.
SCHEDULED_PASS_SECONDS = 30


class PassConfig(dg.Config):
    full: bool = False


@dg.asset(
    key=SYNCED_TABLE,
    partitions_def=worker_partitions,
    group_name="rowferry",
    kinds={"sqlserver", "postgres"},
    output_required=False,
    description="The Postgres tables that follow SQL Server tables. Each partition is a worker, by its id.",
)
def synced_table(  # type: ignore[no-untyped-def]  # Dagster would take the annotation for the table's type.
    context: dg.AssetExecutionContext, config: PassConfig, source: SourceResource
):
    with beating(context.instance, context.run.run_id):
        try:
            yield from _sync(context, source.databases, full=config.full)
        except RowferryError as error:
            raise dg.Failure(str(error)) from None


sync_worker = dg.define_asset_job(
    "sync_worker",
    dg.AssetSelection.assets(SYNCED_TABLE).without_checks(),
    description="One pass for a worker, or for each of the workers that were due together.",
    executor_def=dg.in_process_executor,
)


def _sync(
    context: dg.AssetExecutionContext, databases: Databases, *, full: bool
) -> Iterator[dg.MaterializeResult[None] | dg.AssetMaterialization | dg.AssetObservation]:
    require_open_gate(databases.target)
    plan = RunPlan.from_tags(context.run.tags)
    is_scheduled = plan is not None and context.run.parent_run_id is None
    options = PassOptions(
        full=full,
        time_limit_seconds=SCHEDULED_PASS_SECONDS if is_scheduled else None,
        run_id=context.run.run_id,
        in_dagster=is_scheduled or _keeps_history(context.instance),
    )
    workers = _workers(context, databases, plan)
    context.log.info("Syncing " + ", ".join(map(describe, workers)))
    errors = []
    for worker, news in run_passes(databases, workers, options, when_due=is_scheduled):
        match news:
            case Progress():
                context.log.info(describe_progress(worker, news))
            case Skipped(reason):
                context.log.info(f"Skipped {describe(worker)}. {reason}")
            case Finished(result, seconds) if result.status == "error":
                errors.append(describe_result(worker, result))
                if is_scheduled:
                    warn(errors[-1])
                _mark_as_attempted(context, worker)
                yield pass_event(worker, result, seconds)
            case Finished(result, seconds) if context.has_partition_key:
                context.log.info(describe_result(worker, result))
                yield dg.MaterializeResult(metadata=pass_metadata(worker, result, seconds))
            case Finished(result, seconds):
                yield pass_event(worker, result, seconds)
    if errors:
        raise dg.Failure("\n".join(errors))


def _workers(context: dg.AssetExecutionContext, databases: Databases, plan: RunPlan | None) -> list[Worker]:
    if plan is not None:
        existing = {worker.id: worker for worker in list_workers(databases.target)}
        return [existing[worker_id] for worker_id in plan.worker_ids if worker_id in existing]
    if not context.has_partition_key:
        raise dg.Failure("Choose a partition: the id of a worker, as `rowferry list` shows it.")
    return [find_worker(databases.target, context.partition_key, None)]


def _mark_as_attempted(context: dg.AssetExecutionContext, worker: Worker) -> None:
    """Dagster shows a partition as failed when a failed run planned it and didn't materialize it."""
    if context.has_partition_key:
        return
    planned = dg.DagsterEvent(
        dg.DagsterEventType.ASSET_MATERIALIZATION_PLANNED.value,
        context.run.job_name,
        event_specific_data=AssetMaterializationPlannedData(SYNCED_TABLE, partition=str(worker.id)),
    )
    context.instance.report_dagster_event(planned, context.run.run_id)


def _keeps_history(instance: dg.DagsterInstance) -> bool:
    """Without DAGSTER_HOME, Dagster's commands use a throwaway instance; the sensor then reports the pass."""
    return instance.is_persistent and not Path(instance.root_directory).name.startswith(
        TMP_DAGSTER_HOME_PREFIX
    )
