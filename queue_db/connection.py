"""One process's connections to the file. None of them crosses a fork.

A child inherits SQLite's memory of the locks that the process holds, and not the locks. Even a connection that
it opens itself then takes none, and the parent deletes the WAL into which the child goes on writing. So the
shared connection is closed before a fork, and each side opens it again when it next needs it.
"""

import os
import sqlite3
import threading
import weakref
from pathlib import Path

from queue_db.errors import QueueError

WAL_LIMIT_BYTES = 16 * 1024 * 1024

_SETTINGS = f"""
    PRAGMA busy_timeout = 5000;
    PRAGMA synchronous = NORMAL;
    PRAGMA cache_size = -10000;
    PRAGMA mmap_size = {256 * 1024 * 1024};
    PRAGMA temp_store = MEMORY;
    PRAGMA foreign_keys = ON;
    PRAGMA journal_size_limit = {WAL_LIMIT_BYTES};
    PRAGMA wal_autocheckpoint = 0;  -- WriteTransaction makes the checkpoints
"""


class _Connection(sqlite3.Connection):
    is_open = True

    def close(self) -> None:
        super().close()
        self.is_open = False


class Connections:
    """Whoever uses the shared connection holds `turn`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.turn = threading.RLock()
        self._shared: sqlite3.Connection | None = None
        self._made: weakref.WeakSet[_Connection] = weakref.WeakSet()
        self._is_closed = False
        with _forking:
            _watched.add(self)

    def shared(self) -> sqlite3.Connection:
        if self._shared is None:
            if self._is_closed:
                raise QueueError(f"The queue in {self.path} was closed.")
            self._shared = self.new()
        return self._shared

    def new(self) -> sqlite3.Connection:
        if self.path.resolve() in _inherited_files:
            raise QueueError(
                f"This process was forked while a connection to {self.path} was open, so SQLite could lose "
                "what it writes. Close it before the fork, or start the process with `spawn`."
            )
        with self.turn:
            connection = sqlite3.connect(self.path, check_same_thread=False, factory=_Connection)
            self._made.add(connection)
        connection.row_factory = sqlite3.Row
        try:
            connection.executescript(_SETTINGS)
        except sqlite3.Error:
            connection.close()
            raise
        return connection

    def close(self) -> None:
        with self.turn:
            self._is_closed = True
            self._drop_shared()

    def _drop_shared(self) -> None:
        if self._shared is not None:
            self._shared.close()
            self._shared = None

    def before_fork(self) -> None:
        self.turn.acquire()
        if self._shared is not None and not self._shared.in_transaction:
            self._drop_shared()

    def after_fork(self, *, is_child: bool) -> None:
        # Those of `get_connection` aren't the queue's to close.
        if is_child and any(connection.is_open for connection in self._made):
            _inherited_files.add(self.path.resolve())
        self.turn.release()


_forking = threading.Lock()
_watched: weakref.WeakSet[Connections] = weakref.WeakSet()
_paused: list[Connections] = []
_inherited_files: set[Path] = set()


def _before_fork() -> None:
    _forking.acquire()
    _paused.extend(_watched)
    for connections in _paused:
        connections.before_fork()


def _after_fork(*, is_child: bool) -> None:
    while _paused:
        _paused.pop().after_fork(is_child=is_child)
    _forking.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=lambda: _after_fork(is_child=False),
        after_in_child=lambda: _after_fork(is_child=True),
    )
