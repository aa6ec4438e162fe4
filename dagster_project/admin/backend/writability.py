"""Whether the target takes writes, asked at most once in a while however many callers there are."""

import time

import sqlalchemy as sa

from table_sync.registry import read_only_reason

# While the target is read-only each look costs a new login.
FRESH_SECONDS = 2


class Writability:
    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine
        self._looked_at = float("-inf")
        self._reason: str | None = None

    def reason(self) -> str | None:
        """Why the target takes no writes. None when it does."""
        if time.monotonic() - self._looked_at >= FRESH_SECONDS:
            self._reason = read_only_reason(self._engine)
            self._looked_at = time.monotonic()
        return self._reason
