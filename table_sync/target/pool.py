"""Keeps connections to the target for reuse, within a ceiling that all processes share."""

import select
import threading
import time
from dataclasses import dataclass
from typing import Any, Self, cast

import psycopg
import sqlalchemy as sa
from sqlalchemy.pool import ConnectionPoolEntry

from table_sync.model.connecting import NoFreeConnection
from table_sync.target.errors import ServerFull
from table_sync.target.seats import Seat, Seats

_POLL_SECONDS = 0.05
_SERVER_FULL_PAUSE_SECONDS = 0.5
_TIDY_SECONDS = 0.2
_TRUSTED_SECONDS = 5
_KEPT_SECONDS = 60


@dataclass(frozen=True)
class _Idle:
    entry: ConnectionPoolEntry
    since: float


class SeatedPool(sa.Pool):
    """Each open connection holds a seat. An idle one is closed as soon as another process wants its seat."""

    def __init__(self, creator: Any, seats: Seats, wait_seconds: float, **options: Any) -> None:
        super().__init__(creator, **options)
        self._seats = seats
        self._wait_seconds = wait_seconds
        self._seat_of: dict[ConnectionPoolEntry, Seat] = {}
        self._idle: list[_Idle] = []
        self._changed = threading.Condition()
        self._waiting_threads = 0
        self._is_tidying = False
        self._is_disposed = False

    def status(self) -> str:
        return f"{len(self._seat_of)} open, {len(self._idle)} idle"

    def recreate(self) -> Self:
        return type(self)(
            self._creator, self._seats, self._wait_seconds, dialect=self._dialect, _dispatch=self.dispatch
        )

    def dispose(self) -> None:
        with self._changed:
            self._is_disposed = True
            idle, self._idle = self._idle, []
        for each in idle:
            self._close(each.entry)

    def _do_get(self) -> ConnectionPoolEntry:
        give_up_at = time.monotonic() + self._wait_seconds
        while True:
            try:
                if entry := self._reused() or self._opened():
                    return entry
            except ServerFull:
                if time.monotonic() > give_up_at:
                    raise
                self._wait(_SERVER_FULL_PAUSE_SECONDS)
                continue
            if time.monotonic() > give_up_at:
                raise NoFreeConnection(
                    f"All {self._seats.count} connections to Postgres stayed in use for {self._wait_seconds:g} "
                    "seconds. Try again, or raise ROWFERRY_MAX_CONNECTIONS."
                )
            self._wait(_POLL_SECONDS)

    def _do_return_conn(self, entry: ConnectionPoolEntry) -> None:
        with self._changed:
            is_usable = entry.dbapi_connection is not None and not self._is_disposed
            if is_usable and (self._waiting_threads or not self._seats.are_wanted()):
                self._idle.append(_Idle(entry, time.monotonic()))
                self._changed.notify()
                if not self._is_tidying:
                    self._is_tidying = True
                    threading.Thread(target=self._tidy, name="idle connections", daemon=True).start()
                return
        self._close(entry)

    def _reused(self) -> ConnectionPoolEntry | None:
        while True:
            with self._changed:
                if not self._idle:
                    return None
                idle = self._idle.pop()
            if self._is_alive(idle):
                return idle.entry
            self._close(idle.entry)

    def _opened(self) -> ConnectionPoolEntry | None:
        seat = self._seats.take()
        if seat is None:
            return None
        try:
            entry = self._create_connection()
        except BaseException:
            seat.give_back()
            raise
        self._seat_of[entry] = seat
        return entry

    def _wait(self, seconds: float) -> None:
        with self._seats.asking(), self._changed:
            self._waiting_threads += 1
            try:
                self._changed.wait_for(lambda: self._idle, seconds)
            finally:
                self._waiting_threads -= 1

    def _is_alive(self, idle: _Idle) -> bool:
        """A server that ends a session says so, so one that was just used and is silent needs no round trip."""
        connection = cast(psycopg.Connection[Any], idle.entry.driver_connection)
        try:
            news = select.poll()
            news.register(connection.fileno(), select.POLLIN)
            if time.monotonic() - idle.since > _TRUSTED_SECONDS or news.poll(0):
                cast(sa.Dialect, self._dialect).do_ping(cast(Any, connection))
        except psycopg.Error:
            return False
        return True

    def _tidy(self) -> None:
        while True:
            time.sleep(_TIDY_SECONDS)
            with self._changed:
                if not self._idle:
                    self._is_tidying = False
                    return
                is_old = time.monotonic() - self._idle[0].since > _KEPT_SECONDS
                oldest = self._idle.pop(0) if is_old or self._seats.are_wanted() else None
            if oldest is not None:
                self._close(oldest.entry)

    def _close(self, entry: ConnectionPoolEntry) -> None:
        try:
            entry.close()
        finally:
            self._seat_of.pop(entry).give_back()
