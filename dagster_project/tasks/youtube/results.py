"""What a finished scrape found, as the queue holds it."""

from pydantic import TypeAdapter, ValidationError

from dagster_project.tasks.youtube.scrapes import SCRAPE_TYPE_NAMES
from dagster_project.tasks.youtube.video import Video
from queue_db import TaskDetail, TaskQueue

_VIDEOS = TypeAdapter(list[Video])


def videos_of(task: TaskDetail) -> list[Video] | None:
    """None for any task but a completed scrape whose result is a list of videos."""
    if task.task_type not in SCRAPE_TYPE_NAMES or task.status != "completed":
        return None
    try:
        return _VIDEOS.validate_python(task.result_data)
    except ValidationError:
        return None


def loaded_at(queue: TaskQueue, task_id: int) -> str | None:
    """When the scrape's videos reached Postgres, in UTC. None while they haven't."""
    with queue.database.read() as connection:
        row = connection.execute("SELECT exported_at FROM task_queue WHERE id = ?", (task_id,)).fetchone()
    return row[0] if row else None
