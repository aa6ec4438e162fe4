"""The asset that loads finished scrapes into the target."""

import time

import dagster as dg

from dagster_project.resources.databases import TargetResource
from dagster_project.resources.task_queue import TaskQueueResource
from dagster_project.runs.heartbeat import at_work
from dagster_project.tasks.youtube.results import videos_of
from dagster_project.tasks.youtube.scraped_videos import load_scrape
from dagster_project.tasks.youtube.scrapes import SCRAPE_TYPE_NAMES
from table_sync.registry import require_open_gate

# A run ends now and then even under a steady flow of tasks, so that new code and settings take effect.
RUN_SECONDS = 600


@dg.asset(group_name="scrapes", kinds={"postgres"})
def scraped_videos(
    context: dg.AssetExecutionContext, task_queue: TaskQueueResource, target: TargetResource
) -> dg.MaterializeResult[None]:
    """The videos of every finished scrape, in the target's table rowferry.scraped_videos."""
    scrapes = rows = 0
    deadline = time.monotonic() + RUN_SECONDS
    with at_work(context), task_queue.open() as queue:
        require_open_gate(target.engine)
        while time.monotonic() < deadline and (waiting := queue.unexported_tasks(SCRAPE_TYPE_NAMES, limit=1)):
            task = queue.get_task(waiting[0])
            if (videos := videos_of(task)) is None:
                context.log.warning(f"Task {task.id} was passed over: its result is not a list of videos.")
            else:
                rows += load_scrape(target.engine, task, videos)
                scrapes += 1
            # After the load: a crash in between repeats it, and a repeat adds no row.
            queue.mark_exported(task.id)
    return dg.MaterializeResult(metadata={"scrapes_loaded": scrapes, "rows_inserted": rows})
