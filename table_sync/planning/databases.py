"""The servers on both sides, and the settings that every pass shares."""

import threading
from collections.abc import Mapping
from typing import TYPE_CHECKING

from table_sync.model.errors import Refused
from table_sync.model.limits import Limits
from table_sync.model.servers import url_setting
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
        named_source_urls: Mapping[str, str] | None = None,
        source_share: float = 0.25,
        source_timezone: str | None = None,
        webhook_url: str | None = None,
        max_passes: int = 4,
        lock_timeout_seconds: int = 10,
        read_timeout_seconds: int = 120,
        limits: Limits | None = None,
    ) -> None:
        self.target = open_target(target_url)
        self.source_share = source_share
        self.source_timezone = source_timezone
        self.webhook_url = webhook_url
        self.max_passes = max_passes
        if limits is not None:
            self.limits = limits
        self._source_urls = {**({"": source_url} if source_url else {}), **(named_source_urls or {})}
        self._source_timeouts = (lock_timeout_seconds, read_timeout_seconds)
        self._sources: dict[str, SourceServer] = {}
        self._lock = threading.Lock()

    @property
    def source_names(self) -> list[str]:
        """The servers that have a URL. The main one is blank, and comes first."""
        return sorted(self._source_urls)

    def source_of(self, server: str) -> "SourceServer":
        """For a worker's `source_server`. Refuses when that server's URL is missing or malformed."""
        from table_sync.source.server import SourceServer

        with self._lock:
            if server not in self._sources:
                self._sources[server] = SourceServer(self._source_url(server), *self._source_timeouts)
            return self._sources[server]

    @property
    def source(self) -> "SourceServer":
        return self.source_of("")

    def database_of(self, server: str) -> str | None:
        """The database that the server's URL names, if there is such a URL."""
        return (
            parse_source_url(self._source_url(server)).database if server or "" in self._source_urls else None
        )

    @property
    def default_database(self) -> str | None:
        return self.database_of("")

    def require_source(self) -> None:
        """Refuses wrong settings up front, where a pass would record them as each worker's failure."""
        for server in self.source_names or [""]:
            parse_source_url(self._source_url(server))

    def close(self) -> None:
        self.target.dispose()
        for source in self._sources.values():
            source.close()

    def _source_url(self, server: str) -> str | None:
        if server and server not in self._source_urls:
            known = ", ".join(filter(None, self.source_names))
            raise Refused(
                f"There is no source {server}, because {url_setting(server)} is not set."
                + (f" These are: {known}." if known else ""),
                "source_server",
            )
        return self._source_urls.get(server)
