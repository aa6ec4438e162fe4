"""The job that runs queued tasks, and the asset that loads finished scrapes into the target."""

import time
from datetime import datetime

import dagster as dg
from pydantic import TypeAdapter, ValidationError

from dagster_project.deployment.heartbeat import beating
from dagster_project.resources.databases import TargetResource
from dagster_project.resources.task_queue import TaskQueueResource
from dagster_project.resources.youtube import YouTubeResource
from dagster_project.settings import load_settings
from dagster_project.tasks.catalog import Catalog
from dagster_project.tasks.queue_file import Upkeep
from dagster_project.tasks.youtube.scraped_videos import Scrape, load_scrape
from dagster_project.tasks.youtube.scrapes import SCRAPE_TYPE_NAMES
from dagster_project.tasks.youtube.video import Video
from queue_db import Outcome, QueueWorker, TaskDetail
from table_sync.registry.gate import require_open_gate

# A run ends now and then even under a steady flow of tasks, so that new code and settings take effect.
RUN_SECONDS = 600
# The queue keeps every task's history; Dagster's log is too costly to repeat it.
_MOST_FAILURES_LOGGED = 20

_VIDEOS = TypeAdapter(list[Video])


@dg.op(description="Runs tasks, highest priority first, until none is ready.")
def run_tasks(
    context: dg.OpExecutionContext, task_queue: TaskQueueResource, youtube: YouTubeResource
) -> None:
    failures = 0

    def report(outcome: Outcome) -> None:
        nonlocal failures
        if outcome.ending == "failed" and (failures := failures + 1) <= _MOST_FAILURES_LOGGED:
            context.log.warning(str(outcome))

    with beating(context.instance, context.run.run_id), task_queue.open() as queue:
        handler = Catalog(youtube.api_key).run
        worker = QueueWorker(queue, handler, strategy="PRIORITY", name=f"dagster-{context.run.run_id[:8]}")
        endings = worker.work(
            until_empty=True,
            max_seconds=RUN_SECONDS,
            between_tasks=Upkeep(queue, load_settings()),
            report=report,
        )
    context.add_output_metadata({ending: endings[ending] for ending in ("completed", "failed", "dropped")})


@dg.job(executor_def=dg.in_process_executor, description="Works through the task queue.")
def work_queue() -> None:
    run_tasks()


@dg.asset(group_name="scrapes", kinds={"postgres"})
def scraped_videos(
    context: dg.AssetExecutionContext, task_queue: TaskQueueResource, target: TargetResource
) -> dg.MaterializeResult[None]:
    """The videos of every finished scrape, in the target's table rowferry.scraped_videos."""
    require_open_gate(target.engine)
    scrapes = rows = 0
    deadline = time.monotonic() + RUN_SECONDS
    with beating(context.instance, context.run.run_id), task_queue.open() as queue:
        while time.monotonic() < deadline and (waiting := queue.unexported_tasks(SCRAPE_TYPE_NAMES, limit=1)):
            task = queue.get_task(waiting[0])
            try:
                rows += load_scrape(target.engine, _scrape(task))
                scrapes += 1
            except ValidationError:
                context.log.warning(f"Task {task.id} was passed over: its result is not a list of videos.")
            # After the load: a crash in between repeats it, and a repeat adds no row.
            queue.mark_exported(task.id)
    return dg.MaterializeResult(metadata={"scrapes_loaded": scrapes, "rows_inserted": rows})


load_scrapes = dg.define_asset_job(
    "load_scrapes",
    [scraped_videos],
    executor_def=dg.in_process_executor,
    description="Loads finished scrapes into the target.",
)


def _scrape(task: TaskDetail) -> Scrape:
    videos = [video.model_dump() for video in _VIDEOS.validate_python(task.result_data)]
    finished = datetime.fromisoformat(task.completed_at or task.updated_at)
    return Scrape(task.id, task.task_type, task.parameters, finished, videos)
