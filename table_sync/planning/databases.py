"""The servers on both sides, and the settings that every pass shares."""

import threading
import time
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import sqlalchemy as sa

from table_sync.model.connecting import NoFreeConnection
from table_sync.model.errors import Refused
from table_sync.model.limits import Limits
from table_sync.model.servers import url_setting
from table_sync.planning.login_pause import LoginPause
from table_sync.source.url import parse_source_url
from table_sync.target.connection import open_target
from table_sync.target.seats import Seats
from table_sync.target.url import parse_target_url

if TYPE_CHECKING:
    from table_sync.source.server import SourceServer

# Long work leaves these free, so heartbeats, the schedule and the console never wait for it to end.
_CONNECTIONS_FOR_SHORT_WORK = 3
_POLL_SECONDS = 0.05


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
        max_connections: int = 10,
        shared_folder: Path | None = None,
    ) -> None:
        """Processes with the same `shared_folder` share `max_connections`, and the pause after a refused login."""
        url = parse_target_url(target_url)
        name = f"{zlib.crc32(f'{url.username} {url.host} {url.port} {url.database}'.encode(errors='replace')):08x}"
        self.most_working_connections = max_connections - _CONNECTIONS_FOR_SHORT_WORK
        self._working_seats = Seats(shared_folder, f"{name}.working", self.most_working_connections)
        self._thread = threading.local()
        self._target_url = target_url
        self._pause = partial(LoginPause, shared_folder)
        self.target = open_target(
            target_url, Seats(shared_folder, name, max_connections), self._pause(target_url).logging_in
        )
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

    @contextmanager
    def working_connection(self, *, waits: bool = True) -> Iterator[sa.Connection]:
        """A connection to the target for long work. Waits for a free one, or else raises `NoFreeConnection`."""
        with self._working_seat(waits), self.target.connect() as connection:
            yield connection

    def end_login_pauses(self) -> None:
        """Lets a login that was just refused be tried again at once."""
        for url in (self._target_url, *self._source_urls.values()):
            self._pause(url).end()

    @property
    def source_names(self) -> list[str]:
        """The servers that have a URL. The main one is blank, and comes first."""
        return sorted(self._source_urls)

    def source_of(self, server: str) -> "SourceServer":
        """For a worker's `source_server`. Refuses when that server's URL is missing or malformed."""
        from table_sync.source.server import SourceServer

        with self._lock:
            if server not in self._sources:
                self._sources[server] = SourceServer(
                    self._source_url(server),
                    *self._source_timeouts,
                    setting=url_setting(server),
                    logging_in=self._pause(self._source_url(server)).logging_in,
                )
            return self._sources[server]

    @property
    def source(self) -> "SourceServer":
        return self.source_of("")

    def database_of(self, server: str) -> str | None:
        """The database that the server's URL names, if there is such a URL."""
        return (
            parse_source_url(self._source_url(server), url_setting(server)).database
            if server or "" in self._source_urls
            else None
        )

    @property
    def default_database(self) -> str | None:
        return self.database_of("")

    def require_source(self) -> None:
        """Refuses wrong settings up front, where a pass would record them as each worker's failure."""
        for server in self.source_names or [""]:
            parse_source_url(self._source_url(server), url_setting(server))

    def close(self) -> None:
        self.target.dispose()
        for source in self._sources.values():
            source.close()

    @contextmanager
    def _working_seat(self, waits: bool) -> Iterator[None]:
        # A thread that waited while it held a seat could wait for ever.
        if getattr(self._thread, "is_seated", False):
            yield
            return
        while (seat := self._working_seats.take()) is None:
            if not waits:
                raise NoFreeConnection("Every connection that ROWFERRY_MAX_CONNECTIONS allows is at work.")
            time.sleep(_POLL_SECONDS)
        self._thread.is_seated = True
        try:
            yield
        finally:
            self._thread.is_seated = False
            seat.give_back()

    def _source_url(self, server: str) -> str | None:
        if server and server not in self._source_urls:
            known = ", ".join(filter(None, self.source_names))
            raise Refused(
                f"There is no source {server}, because {url_setting(server)} is not set."
                + (f" These are: {known}." if known else ""),
                "source_server",
            )
        return self._source_urls.get(server)
