"""The table `rowferry.scraped_videos`. The first load makes it, so those who never scrape don't have it."""

from collections.abc import Sequence
from datetime import UTC, datetime

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from dagster_project.tasks.youtube.scrapes import API_DATA_KEPT, TRENDING
from dagster_project.tasks.youtube.video import Video
from queue_db import TaskDetail
from table_sync.registry import SCHEMA, Json, Lock, Moment, hold, stamp_column

# A scrape is known by its task's id together with its time, because a new queue file starts its ids again.
scraped_videos = sa.Table(
    "scraped_videos",
    sa.MetaData(schema=SCHEMA),
    sa.Column("task_id", sa.BigInteger, primary_key=True),
    sa.Column("scraped_at", Moment, primary_key=True),
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("task_type", sa.Text, nullable=False),
    sa.Column("parameters", Json, nullable=False),
    sa.Column("video_id", sa.Text, nullable=False),
    sa.Column("title", sa.Text),
    sa.Column("url", sa.Text),
    sa.Column("channel", sa.Text),
    sa.Column("duration_seconds", sa.BigInteger),
    sa.Column("views", sa.BigInteger),
    sa.Column("published_at", Moment),
    stamp_column("loaded_at"),
)


def load_scrape(engine: sa.Engine, task: TaskDetail, videos: Sequence[Video]) -> int:
    """Loads all its videos or none, and returns how many rows are new. A second load adds none."""
    scraped_at = datetime.fromisoformat(task.completed_at or task.updated_at)
    if (
        task.task_type == TRENDING
        and scraped_at.timestamp() < (datetime.now(UTC) - API_DATA_KEPT).timestamp()
    ):
        return 0
    scrape = {
        "task_id": task.id,
        "task_type": task.task_type,
        "parameters": task.parameters,
        "scraped_at": scraped_at,
    }
    rows = [{**scrape, **_columns(video), "position": place} for place, video in enumerate(videos, 1)]
    statement = insert(scraped_videos).on_conflict_do_nothing().returning(scraped_videos.c.position)
    with engine.begin() as connection:
        hold(connection, Lock.SETUP)
        scraped_videos.create(connection, checkfirst=True)
        return len(connection.execute(statement, rows).all()) if rows else 0


def purge_trending(engine: sa.Engine) -> int:
    """Deletes the rows that YouTube's terms let nobody keep any longer, and returns their number."""
    columns = scraped_videos.c
    is_too_old = (columns.task_type == TRENDING) & (columns.scraped_at < sa.func.now() - API_DATA_KEPT)
    with engine.begin() as connection:
        if not sa.inspect(connection).has_table(scraped_videos.name, SCHEMA):
            return 0
        return connection.execute(scraped_videos.delete().where(is_too_old)).rowcount


def _columns(video: Video) -> dict[str, object]:
    # Postgres can't hold a NUL, and one stranger's title must not block every later scrape.
    return {
        "video_id" if name == "id" else name: value.replace("\0", "\ufffd")
        if isinstance(value, str)
        else value
        for name, value in video
    }
