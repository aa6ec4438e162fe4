"""The two servers, and the settings that every pass shares."""

import threading
from typing import TYPE_CHECKING

from table_sync.model.limits import Limits
from table_sync.source.url import parse_source_url
from table_sync.target.connection import open_target

if TYPE_CHECKING:
    from table_sync.source.server import SourceServer


class Databases:
    """Safe to share between threads. Nothing connects until it is used."""

    limits = Limits()

    def __init__(
        self,
        source_url: str | None,
        target_url: str | None,
        *,
        source_timezone: str | None = None,
        webhook_url: str | None = None,
        max_passes: int = 4,
        lock_timeout_seconds: int = 10,
        read_timeout_seconds: int = 120,
        limits: Limits | None = None,
    ) -> None:
        self.target = open_target(target_url)
        self.source_timezone = source_timezone
        self.webhook_url = webhook_url
        self.max_passes = max_passes
        if limits is not None:
            self.limits = limits
        self._source_arguments = (source_url, lock_timeout_seconds, read_timeout_seconds)
        self._source: SourceServer | None = None
        self._lock = threading.Lock()

    @property
    def source(self) -> "SourceServer":
        """Refuses when the source's URL is missing or malformed."""
        from table_sync.source.server import SourceServer

        with self._lock:
            if self._source is None:
                self._source = SourceServer(*self._source_arguments)
            return self._source

    @property
    def default_database(self) -> str | None:
        """The database that the source's URL names, if there is such a URL."""
        url = self._source_arguments[0]
        return parse_source_url(url).database if url else None

    def require_source(self) -> None:
        """Refuses wrong settings up front, where a pass would record them as each worker's failure."""
        parse_source_url(self._source_arguments[0])

    def close(self) -> None:
        self.target.dispose()
        if self._source is not None:
            self._source.close()
