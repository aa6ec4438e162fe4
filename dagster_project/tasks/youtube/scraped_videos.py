"""Loads the results of scrapes into `rowferry.scraped_videos`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from dagster_project.tasks.tables import scraped_videos


@dataclass(frozen=True)
class Scrape:
    """Known by its task's id together with its time, because a new queue file starts its ids again."""

    task_id: int
    task_type: str
    parameters: object
    scraped_at: datetime
    videos: Sequence[Mapping[str, object]]


def load_scrape(engine: sa.Engine, scrape: Scrape) -> int:
    """Loads all its videos or none, and returns how many rows are new. A second load adds none."""
    if not scrape.videos:
        return 0
    task = {name: value for name, value in vars(scrape).items() if name != "videos"}
    rows = [{**task, **_columns(video), "position": place} for place, video in enumerate(scrape.videos, 1)]
    statement = insert(scraped_videos).on_conflict_do_nothing().returning(scraped_videos.c.position)
    with engine.begin() as connection:
        return len(connection.execute(statement, rows).all())


def _columns(video: Mapping[str, object]) -> dict[str, object]:
    # Postgres can't hold a NUL, and one stranger's title must not block every later scrape.
    return {
        "video_id" if name == "id" else name: value.replace("\0", "\ufffd")
        if isinstance(value, str)
        else value
        for name, value in video.items()
    }
