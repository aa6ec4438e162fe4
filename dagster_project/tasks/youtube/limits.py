"""How long a scrape waits when YouTube turns it away."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from queue_db import RetryLater

_USUAL_WAIT = timedelta(minutes=15)
_LONGEST_WAIT_SECONDS = 24 * 3600


def rate_limited(retry_after: str | None) -> RetryLater:
    wait = _USUAL_WAIT
    if retry_after and retry_after.isdecimal():
        wait = timedelta(seconds=min(max(int(retry_after), 60), _LONGEST_WAIT_SECONDS))
    return RetryLater("YouTube is limiting the rate of requests from this machine.", wait)


def quota_spent() -> RetryLater:
    """The Data API's quota starts again at midnight, Pacific Time."""
    now = datetime.now(UTC)
    tomorrow = now.astimezone(ZoneInfo("America/Los_Angeles")) + timedelta(days=1)
    renewal = tomorrow.replace(hour=0, minute=5, second=0, microsecond=0)
    return RetryLater("The YouTube API key's quota for today is spent.", renewal - now)
