"""The file: its schema, its connections, its transactions and its upkeep."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from queue_db import queries
from queue_db.connection import Connections
from queue_db.creation import SCHEMA_VERSION, create_schema, refuse_other_tables
from queue_db.encoding import stamp, utc_now
from queue_db.errors import QueueError, explained
from queue_db.records import SILENCE, STATUSES, QueueStats
from queue_db.writing import WriteTransaction, patiently

OLDEST_SQLITE = (3, 35)


class QueueDatabase:
    """Makes missing folders and the schema. Threads and forked processes may share one."""

    def __init__(self, db_path: str | os.PathLike[str]) -> None:
        if sqlite3.sqlite_version_info < OLDEST_SQLITE:
            raise QueueError(f"The queue needs SQLite 3.35 or later; Python has {sqlite3.sqlite_version}.")
        self.db_path = Path(db_path).absolute()
        try:
            self.db_path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise QueueError(
                f"Can't create the queue's folder {self.db_path.parent}: {error.strerror}."
            ) from error
        self._connections = Connections(self.db_path)
        self._transaction = WriteTransaction(self._connections)
        try:
            with self.read() as connection:
                patiently(lambda: self._prepare_file(connection))
        except BaseException:
            self.close()
            raise

    def get_connection(self) -> sqlite3.Connection:
        """A new connection with named rows, for the caller to commit and close."""
        try:
            return patiently(self._connections.new)
        except sqlite3.Error as error:
            raise explained(error, self.db_path) from error

    def close(self) -> None:
        self._connections.close()

    @contextmanager
    def read(self) -> Iterator[sqlite3.Connection]:
        """Lends the shared connection. SQLite's errors come out as QueueError."""
        with self._connections.turn:
            try:
                yield patiently(self._connections.shared)
            except sqlite3.Error as error:
                raise explained(error, self.db_path) from error

    def write(self) -> AbstractContextManager[sqlite3.Connection]:
        """Lends the shared connection in an IMMEDIATE transaction, and commits unless the block raises."""
        return self._transaction

    def checkpoint(self) -> bool:
        """Moves the WAL into the file and truncates it. False if another connection was in the way."""
        # TRUNCATE takes the write lock itself, but goes on without it after the busy timeout. With a fresh
        # write in the WAL no writer can restart it, so that case is safe as well.
        with self.write() as connection:
            version = connection.execute("PRAGMA user_version").fetchone()[0]
            connection.execute(f"PRAGMA user_version = {version:d}")
        with self.read() as connection:
            return not connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()["busy"]

    def vacuum(self) -> None:
        """Rewrites the file at its smallest. Writers wait meanwhile."""
        with self.read() as connection:
            patiently(lambda: connection.execute("VACUUM"))
        self.checkpoint()

    def get_stats(self) -> QueueStats:
        with self.read() as connection:
            counts = dict(connection.execute(queries.COUNT_BY_STATUS).fetchall())
            active = connection.execute(
                queries.COUNT_WORKERS_SINCE, (stamp(utc_now() - SILENCE),)
            ).fetchone()[0]
            size = connection.execute(queries.FILE_SIZE).fetchone()[0]
        return QueueStats(
            status_counts={status: counts[status] for status in STATUSES if status in counts},
            active_workers=active,
            db_size_bytes=size,
            db_size_mb=round(size / 1024**2, 2),
        )

    def _prepare_file(self, connection: sqlite3.Connection) -> None:
        """Every step may be repeated, so any number of processes can meet a new file at once."""
        version = connection.execute("PRAGMA user_version").fetchone()[0]
        if version > SCHEMA_VERSION:
            raise QueueError(
                f"The queue file {self.db_path} is from a newer release (schema version {version}; this one "
                f"knows {SCHEMA_VERSION}). Upgrade to use it."
            )
        if version < SCHEMA_VERSION:
            refuse_other_tables(connection, self.db_path)
            connection.execute("PRAGMA auto_vacuum = INCREMENTAL")  # Only takes before WAL mode is set.
        if connection.execute("PRAGMA journal_mode = WAL").fetchone()[0] != "wal":
            raise QueueError(f"The queue file {self.db_path} can't use WAL mode. Keep it on a local disk.")
        if version < SCHEMA_VERSION:
            create_schema(connection)
