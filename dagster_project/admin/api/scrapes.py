"""Calls on what a scrape found."""

import csv
import io
import re
import unicodedata
from typing import Annotated

from fastapi import APIRouter, Query, Response

from dagster_project.admin.backend.replies import download
from dagster_project.admin.backend.shared import new_router
from dagster_project.settings import Settings
from dagster_project.tasks.queue_file import open_queue
from dagster_project.tasks.youtube.results import loaded_at, videos_of
from dagster_project.tasks.youtube.video import Video
from table_sync.model import NotFound, Report

_FORMULA_STARTS = ("=", "+", "-", "@")
# One in 64 begins with a minus. It can call nothing, as it has no room for a bracket or a bar.
_VIDEO_ID = re.compile(r"[A-Za-z0-9_-]{11}")


class Videos(Report):
    total: int
    # When they reached Postgres; null while they haven't.
    loaded_at: str | None
    videos: list[Video]


def scrape_routes(settings: Settings) -> APIRouter:
    router = new_router("/queue/tasks")

    @router.get("/{id}/videos")
    def videos(
        id: int, offset: Annotated[int, Query(ge=0)] = 0, limit: Annotated[int, Query(ge=0, le=5000)] = 50
    ) -> Videos | None:
        """What a scrape found. Null for any other task, and until it is completed."""
        with open_queue(settings) as queue:
            found = videos_of(queue.get_task(id))
            if found is None:
                return None
            return Videos(total=len(found), loaded_at=loaded_at(queue, id), videos=found[offset:][:limit])

    @router.get("/{id}/videos.csv", response_class=Response)
    def videos_csv(id: int) -> Response:
        """All that a scrape found, as CSV."""
        with open_queue(settings) as queue:
            found = videos_of(queue.get_task(id))
        if found is None:
            raise NotFound(f"Task {id} is not a completed scrape.", "id")
        return download(_as_csv(found), f"videos-{id}.csv")

    return router


def _as_csv(videos: list[Video]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_ALL)
    writer.writerow(Video.model_fields)
    for video in videos:
        cells = {name: _inert(value) for name, value in video.model_dump(mode="json").items()}
        writer.writerow((cells | {"id": video.id} if _VIDEO_ID.fullmatch(video.id) else cells).values())
    # Without the byte order mark, Excel reads the file in the machine's code page.
    return text.getvalue().encode("utf-8-sig", errors="replace")


def _inert(value: object) -> object:
    """A spreadsheet runs a cell that begins like a formula, also after blanks or with a full-width sign."""
    if isinstance(value, str) and unicodedata.normalize("NFKC", value).lstrip().startswith(_FORMULA_STARTS):
        return f"'{value}"
    return value
