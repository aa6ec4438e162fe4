"""Write transactions: the wait for the lock, and the checkpoints that keep the WAL bounded."""

import sqlite3
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import TypeVar

from queue_db.connection import WAL_LIMIT_BYTES, Connections
from queue_db.errors import QueueError, explained

LOCK_PATIENCE_SECONDS = 120.0
_WAL_LOOK_SECONDS = 0.002

T = TypeVar("T")


class WriteTransaction:
    """A reusable `with` block. It is a class because a generator would slow every claim measurably."""

    def __init__(self, connections: Connections) -> None:
        # SQLite keeps the WAL beside the real file, not beside a link to it.
        self._wal_path = Path(f"{connections.path.resolve()}-wal")
        self._connections = connections
        self._turn = connections.turn
        self._next_look = 0.0

    def __enter__(self) -> sqlite3.Connection:
        self._turn.acquire()
        try:
            if time.monotonic() >= self._next_look and self._wal_is_over_its_limit():
                self._checkpoint_under_write_lock()
            patiently(self._begin)
        except BaseException as error:
            self._abandon(error)
            raise
        return self._connections.shared()

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        if error is not None:
            self._abandon(error)
            return
        try:
            self._connections.shared().execute("COMMIT")
        except BaseException as failure:
            self._abandon(failure)
            raise
        self._turn.release()

    def _begin(self) -> None:
        self._connections.shared().execute("BEGIN IMMEDIATE")

    def _abandon(self, error: BaseException) -> None:
        try:
            with suppress(sqlite3.Error, QueueError):
                self._connections.shared().rollback()
        finally:
            self._turn.release()
        if isinstance(error, sqlite3.Error):
            raise explained(error, self._connections.path) from error

    def _wal_is_over_its_limit(self) -> bool:
        self._next_look = time.monotonic() + _WAL_LOOK_SECONDS
        try:
            return self._wal_path.stat().st_size > WAL_LIMIT_BYTES
        except OSError:
            return False

    def _checkpoint_under_write_lock(self) -> None:
        """Copies the WAL into the file, so that the next write starts it afresh and cuts it to its limit.

        Before SQLite 3.51.3, commits can be lost when a writer restarts the WAL just as a checkpoint begins
        (the WAL-reset bug). Automatic checkpoints run without the write lock, so they are off. A connection
        can't checkpoint inside its own transaction: this one holds the lock while a second one does it.
        """
        with self._connections.shared(), closing(self._connections.new()) as second:
            patiently(self._begin)
            second.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()


def patiently(step: Callable[[], T]) -> T:
    """Repeats a step that met a lock. SQLite's own wait is unfair, and some steps don't wait at all."""
    started = time.monotonic()
    while True:
        try:
            return step()
        except sqlite3.OperationalError as error:
            if "locked" not in str(error) or time.monotonic() - started > LOCK_PATIENCE_SECONDS:
                raise
            time.sleep(0.005)
