"""The target's connections, shared out between long and short work."""

import threading
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa

from table_sync.model.connecting import NoFreeConnection
from table_sync.planning.login_pause import LoginPause
from table_sync.target.connection import open_target
from table_sync.target.seats import Seats
from table_sync.target.url import parse_target_url

# Long work leaves these free, so heartbeats, the schedule and the console never wait for it to end.
CONNECTIONS_FOR_SHORT_WORK = 3
_POLL_SECONDS = 0.05


class TargetServer:
    """Processes with the same `shared_folder` share `max_connections`. Without one there is no limit."""

    def __init__(self, url_text: str | None, max_connections: int, shared_folder: Path | None) -> None:
        url = parse_target_url(url_text)
        login = f"{url.username} {url.host} {url.port} {url.database}"
        name = f"{zlib.crc32(login.encode(errors='replace')):08x}"
        seats = Seats(shared_folder, name, max_connections)
        self.engine = open_target(url_text, seats, LoginPause(shared_folder, url_text).logging_in)
        self._working = Seats(shared_folder, f"{name}.working", max_connections - CONNECTIONS_FOR_SHORT_WORK)
        self._thread = threading.local()

    @contextmanager
    def working_connection(self, waits: bool) -> Iterator[sa.Connection]:
        with self._working_seat(waits), self.engine.connect() as connection:
            yield connection

    @contextmanager
    def _working_seat(self, waits: bool) -> Iterator[None]:
        # A thread that waited while it held a seat could wait for ever.
        if getattr(self._thread, "is_seated", False):
            yield
            return
        # Work that is only there for speed leaves the last seat, so that other tables go on beside a large load.
        while (seat := self._working.take(leaving=0 if waits else 1)) is None:
            if not waits:
                raise NoFreeConnection("Every connection that ROWFERRY_MAX_CONNECTIONS allows is at work.")
            time.sleep(_POLL_SECONDS)
        self._thread.is_seated = True
        try:
            yield
        finally:
            self._thread.is_seated = False
            seat.give_back()
