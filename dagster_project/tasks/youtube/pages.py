"""Channels and searches, read by yt-dlp from YouTube's listings. No video's own page or file is fetched."""

import logging
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from dagster_project.extras import require_extra
from dagster_project.tasks.youtube.limits import rate_limited
from dagster_project.tasks.youtube.video import Video, watch_url
from queue_db import PermanentError, Progress

# yt-dlp has no error classes for these, only YouTube's wording or its own.
_CHANNEL_IS_GONE = re.compile(
    r"HTTP Error 404|does not exist|been terminated|was removed|Failed to resolve url"
)
_TAB_IS_MISSING = re.compile(r"does not have a (\w+) tab")

logger = logging.getLogger(__name__)


class ScrapeError(Exception):
    """A failure that may pass."""


class _QuietLog:
    """What matters comes back as an exception, and stdout may be carrying JSON."""

    debug = warning = error = staticmethod(logger.debug)


def channel_videos(url: str, top_n: int, progress: Progress) -> list[Video]:
    """In the order of the channel's tab: newest first."""
    with _downloader() as downloader:
        try:
            listing = downloader.extract_info(url, download=False, process=False)
            if listing.get("_type") == "url":  # YouTube sends some channels on to a regional one.
                listing = downloader.extract_info(listing["url"], download=False, process=False)
        except Exception as error:
            if tab := _TAB_IS_MISSING.search(str(error)):
                progress(f"The channel has no {tab[1]} tab.")
                return []
            if _CHANNEL_IS_GONE.search(str(error)):
                raise PermanentError(f"YouTube has no channel at {url}. Check its spelling.") from error
            raise
        return _first_videos(listing["entries"], top_n, listing.get("channel"), progress)


def search_videos(query: str, top_n: int, progress: Progress) -> list[Video]:
    """In YouTube's order of relevance."""
    with _downloader() as downloader:
        # Asks for all, since pages repeat videos; they are fetched only as far as they are read.
        listing = downloader.extract_info(f"ytsearchall:{query}", download=False, process=False)
        return _first_videos(listing["entries"], top_n, None, progress)


@contextmanager
def _downloader() -> Iterator[Any]:
    require_extra("youtube")
    from yt_dlp import YoutubeDL
    from yt_dlp.utils import YoutubeDLError

    options = {
        "allowed_extractors": ["youtube:tab", "youtube:search"],
        # By default, a page that comes back incomplete ends the list early, with only a warning.
        "extractor_args": {"youtube": {"raise_incomplete_data": ["true"]}},
        "extractor_retries": 2,
        "socket_timeout": 30,
        "cachedir": False,
        "color": "never",
        "logger": _QuietLog,
    }
    try:
        with YoutubeDL(options) as downloader:
            yield downloader
    except YoutubeDLError as error:
        cause = error.exc_info[1] if getattr(error, "exc_info", None) else error
        http_error = getattr(cause, "cause", None) or cause
        if getattr(http_error, "status", None) == 429:
            raise rate_limited(http_error.response.headers.get("Retry-After")) from error
        reason = str(error).removeprefix("ERROR: ").partition("; please report")[0]
        raise ScrapeError(f"yt-dlp couldn't read YouTube: {reason}") from error


def _first_videos(
    entries: Iterable[dict[str, Any]], top_n: int, channel: str | None, progress: Progress
) -> list[Video]:
    videos: dict[str, Video] = {}
    for entry in entries:
        if entry.get("ie_key") != "Youtube" or entry["id"] in videos:
            continue
        videos[entry["id"]] = Video(
            id=entry["id"],
            title=entry.get("title"),
            url=watch_url(entry["id"]),
            channel=entry.get("channel") or channel,
            duration_seconds=round(entry["duration"]) if entry.get("duration") else None,
            views=entry.get("view_count"),
            # Listings say only "3 weeks ago", which is not a time.
            published_at=None,
        )
        if len(videos) == top_n:
            break
        if len(videos) % 100 == 0:
            progress(f"{len(videos)} videos so far.")
    return list(videos.values())
