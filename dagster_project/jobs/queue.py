"""The jobs that run queued tasks and load their results."""

import dagster as dg

from dagster_project.assets.scraped_videos import RUN_SECONDS, scraped_videos
from dagster_project.resources.databases import TargetResource
from dagster_project.resources.task_queue import TaskQueueResource
from dagster_project.resources.youtube import YouTubeResource
from dagster_project.runs.heartbeat import at_work
from dagster_project.runs.tags import OWN_RUN
from dagster_project.tasks.catalog import Catalog
from dagster_project.tasks.queue_file import Upkeep
from queue_db import Outcome, QueueWorker

# The queue keeps every task's history; Dagster's log is too costly to repeat it.
_MOST_FAILURES_LOGGED = 20


@dg.op(description="Runs tasks, highest priority first, until none is ready.")
def run_tasks(
    context: dg.OpExecutionContext,
    task_queue: TaskQueueResource,
    target: TargetResource,
    youtube: YouTubeResource,
) -> None:
    failures = 0

    def report(outcome: Outcome) -> None:
        nonlocal failures
        if outcome.ending == "failed" and (failures := failures + 1) <= _MOST_FAILURES_LOGGED:
            context.log.warning(str(outcome))

    with at_work(context), task_queue.open() as queue:
        handler = Catalog(youtube.api_key).run
        worker = QueueWorker(queue, handler, strategy="PRIORITY", name=f"dagster-{context.run.run_id[:8]}")
        endings = worker.work(
            until_empty=True,
            max_seconds=RUN_SECONDS,
            between_tasks=Upkeep(queue, task_queue.settings_for(target)),
            report=report,
        )
    context.add_output_metadata({ending: endings[ending] for ending in ("completed", "failed", "dropped")})


@dg.job(executor_def=dg.in_process_executor, description="Works through the task queue.", run_tags=OWN_RUN)
def work_queue() -> None:
    run_tasks()


load_scrapes = dg.define_asset_job(
    "load_scrapes",
    [scraped_videos],
    executor_def=dg.in_process_executor,
    description="Loads finished scrapes into the target.",
    run_tags=OWN_RUN,
)
