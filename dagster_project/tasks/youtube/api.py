"""The `mostPopular` chart of the YouTube Data API, which draws on its Music, Movies and Gaming charts."""

import re
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from pydantic import TypeAdapter

from dagster_project.tasks.youtube.limits import quota_spent, rate_limited
from dagster_project.tasks.youtube.pages import ScrapeError
from dagster_project.tasks.youtube.video import Video, watch_url
from queue_db import PermanentError, Progress

if TYPE_CHECKING:
    import httpx

VIDEOS_URL = "https://www.googleapis.com/youtube/v3/videos"
PAGE_SIZE = 50


def most_popular(
    api_key: str | None, region: str, category: str | None, top_n: int, progress: Progress
) -> list[Video]:
    """In the chart's order."""
    import httpx

    key = (api_key or "").strip()
    if not re.fullmatch(r"[!-~]+", key):
        raise PermanentError("Set ROWFERRY_YOUTUBE_API_KEY to a YouTube Data API key, then retry the task.")
    query = {
        "part": "snippet,contentDetails,statistics",
        "chart": "mostPopular",
        "regionCode": region,
        "maxResults": str(min(top_n, PAGE_SIZE)),
    }
    if category:
        query["videoCategoryId"] = category
    videos: dict[str, Video] = {}
    # The key goes in a header, because addresses end up in logs and errors.
    with httpx.Client(headers={"X-Goog-Api-Key": key}, timeout=30) as client:
        while True:
            try:
                response = client.get(VIDEOS_URL, params=query)
            except httpx.HTTPError as error:
                raise ScrapeError(f"The YouTube Data API didn't answer: {error}") from None
            if not response.is_success:
                raise _failure(response, key)
            page, known = response.json(), len(videos)
            for item in page.get("items", []):
                videos.setdefault(item["id"], _video(item))
            if len(videos) >= top_n or len(videos) == known or "nextPageToken" not in page:
                return list(videos.values())[:top_n]
            query["pageToken"] = page["nextPageToken"]
            progress(f"{len(videos)} videos so far.")


def _video(item: dict[str, Any]) -> Video:
    snippet = item.get("snippet", {})
    # A live stream's duration is P0D, and owners can hide the count of views.
    duration = TypeAdapter(timedelta).validate_python(item.get("contentDetails", {}).get("duration", "P0D"))
    return Video(
        id=item["id"],
        title=snippet.get("title"),
        url=watch_url(item["id"]),
        channel=snippet.get("channelTitle"),
        duration_seconds=round(duration.total_seconds()) or None,
        views=item.get("statistics", {}).get("viewCount"),
        published_at=snippet.get("publishedAt"),
    )


def _failure(response: "httpx.Response", key: str) -> Exception:
    try:
        error = response.json()["error"]
        reasons, message = {each["reason"] for each in error.get("errors", [])}, str(error["message"])
    except (ValueError, LookupError, TypeError, AttributeError):
        reasons, message = set(), response.reason_phrase
    if reasons & {"quotaExceeded", "dailyLimitExceeded"}:
        return quota_spent()
    if response.status_code == 429 or reasons & {"rateLimitExceeded", "userRateLimitExceeded"}:
        return rate_limited(response.headers.get("Retry-After"))
    # Google's message for a suspended key quotes the key.
    text = f"The YouTube Data API answered {response.status_code}: {message}".replace(key, "[the key]")
    return PermanentError(text) if response.status_code in (400, 401, 403, 404) else ScrapeError(text)
