"""The recovery scheduler: it cleans up after processes that died."""

import dagster as dg

from dagster_project.resources.databases import TargetResource
from dagster_project.resources.migration_gate import MigrationGate
from dagster_project.resources.task_queue import TaskQueueResource
from dagster_project.sensors.queued_tasks import QUIET
from dagster_project.settings import load_settings
from table_sync.model.errors import Unreachable
from table_sync.registry.leases import dead_passes, record_dead_passes
from table_sync.registry.webhook import post_notification


@dg.op(description="Takes back the tasks of silent queue workers.")
def recover_tasks(context: dg.OpExecutionContext, task_queue: TaskQueueResource) -> None:
    with task_queue.open() as queue:
        recovered = queue.recover()
    context.add_output_metadata({"requeued": len(recovered.requeued), "failed": len(recovered.failed)})


@dg.op(description="Records an error for each sync pass whose process died.")
def recover_passes(
    context: dg.OpExecutionContext, target: TargetResource, migration_gate: MigrationGate
) -> None:
    # A run that is started by hand recovers tasks whatever the gate says.
    if not migration_gate.check().is_open:
        return
    notifications = record_dead_passes(target.engine)
    if webhook := load_settings().webhook_url:
        for notification in filter(None, notifications):
            post_notification(webhook.get_secret_value(), notification.message)
    context.add_output_metadata({"dead_passes": len(notifications)})


@dg.job(executor_def=dg.in_process_executor, description="Cleans up after processes that died.")
def recover() -> None:
    recover_tasks()
    recover_passes()


@dg.schedule(
    job=recover,
    cron_schedule="* * * * *",
    default_status=dg.DefaultScheduleStatus.RUNNING,
    description="Starts a run when tasks are abandoned or the process of a pass has died.",
)
def recovery(
    context: dg.ScheduleEvaluationContext,
    task_queue: TaskQueueResource,
    target: TargetResource,
    migration_gate: MigrationGate,
) -> dg.RunRequest | dg.SkipReason:
    if not load_settings().recovery:
        return dg.SkipReason("ROWFERRY_RECOVERY is off.")
    if target.is_configured and (closed := migration_gate.skip_reason(context.log)):
        return closed
    if _has_dead_passes(target) or _has_abandoned_tasks(task_queue):
        return dg.RunRequest(run_config=QUIET)
    return dg.SkipReason("Nothing needs recovery.")


def _has_dead_passes(target: TargetResource) -> bool:
    try:
        return target.is_configured and bool(dead_passes(target.engine))
    except Unreachable:
        # An outage of the target must not hold up the queue's tasks.
        return False


def _has_abandoned_tasks(task_queue: TaskQueueResource) -> bool:
    with task_queue.open() as queue:
        return bool(queue.abandoned_tasks())
