"""Connections to the source: pyodbc for the catalogue and counts, mssql-python for rows."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Any, Self, TypeVar

import pyarrow as pa
from sqlalchemy.pool import PoolProxiedConnection, QueuePool

from table_sync.model.errors import Refused
from table_sync.model.servers import SOURCE_URL
from table_sync.source import logins
from table_sync.source.errors import LinkLost, SourceSaidNo, Waking, explain, numbers_in
from table_sync.source.sql import Sql, joined
from table_sync.source.url import SourceUrl, parse_source_url

Rows = list[tuple[Any, ...]]
Driver = Callable[[SourceUrl, str | None], Any]
Result = TypeVar("Result")

# Enough for the passes that run at once, so that the next ones needn't log in again.
_KEPT_CONNECTIONS = 4
_SQL_SERVER_2012, _SQL_SERVER_2016 = 11, 13
# A serverless database needs about a minute.
_WAKING_PAUSES_SECONDS = (1, 2, 4, 8, *[15] * 7)
_LONG_HASH = "SELECT HASHBYTES('MD5', REPLICATE(CAST('x' AS varchar(max)), 8001))"

log = logging.getLogger(__name__)


class SourceServer:
    """`setting` holds the URL. Each login is made inside `logging_in`."""

    def __init__(
        self,
        url_text: str | None,
        lock_timeout_seconds: int,
        read_timeout_seconds: int,
        *,
        setting: str = SOURCE_URL,
        logging_in: Callable[[], AbstractContextManager[None]] = nullcontext,
    ) -> None:
        self.url = parse_source_url(url_text, setting)
        self.setting = setting
        # What the catalogue's readers have learned of each database.
        self.known: dict[tuple[str | None, object], Any] = {}
        self._logging_in = logging_in
        self._read_timeout = read_timeout_seconds
        self._session_settings = f"SET LOCK_TIMEOUT {lock_timeout_seconds * 1000}; SET DEADLOCK_PRIORITY LOW"
        self._pools: dict[tuple[Driver, str | None], QueuePool] = {}
        self._lock = threading.Lock()

    def session(self, database: str | None) -> "Session":
        """Each database has its own connections, as Azure SQL has no names across databases."""
        return Session(self, database or self.url.database)

    def close(self) -> None:
        for pool in self._pools.values():
            pool.dispose()

    def pool(self, driver: Driver, database: str | None) -> QueuePool:
        with self._lock:
            if (driver, database) not in self._pools:
                self._pools[driver, database] = QueuePool(
                    partial(self._connect, driver, database),
                    pool_size=_KEPT_CONNECTIONS,
                    max_overflow=-1,
                    reset_on_return=None,
                    use_lifo=True,
                )
            return self._pools[driver, database]

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except logins.DRIVER_ERRORS as error:
            state, number, text = logins.diagnosis(error)
            raise explain(
                state, {number} if number else numbers_in(text), text, self.url.hint, self.setting
            ) from None

    def _connect(self, driver: Driver, database: str | None) -> Any:
        for pause in _WAKING_PAUSES_SECONDS:
            try:
                return self._log_in(driver, database)
            except Waking:
                log.info("Waiting for the Azure database %s to wake.", database)
                time.sleep(pause)
        return self._log_in(driver, database)

    def _log_in(self, driver: Driver, database: str | None) -> Any:
        with self._logging_in(), self.explained():
            connection = driver(self.url, database)
        with self.explained():
            if (
                driver is logins.with_pyodbc
                and (major := logins.major_version(connection)) < _SQL_SERVER_2012
            ):
                connection.close()
                raise Refused(
                    f"The server in {self.setting} is version {major}, older than SQL Server 2012, which rowferry "
                    "needs. Restore a backup of the database on a newer server, and read from that."
                )
            connection.timeout = self._read_timeout
            connection.execute(self._session_settings).close()
        return connection


class _Link:
    """A connection of one driver, taken from the pool when first needed."""

    def __init__(self, server: SourceServer, pool: QueuePool) -> None:
        self._server = server
        self._pool = pool
        self._held: PoolProxiedConnection | None = None
        self._may_be_stale = False

    def connect(self) -> PoolProxiedConnection:
        if self._held is None:
            self._held = self._pool.connect()
            self._may_be_stale = "cursor" in self._held.info
        return self._held

    def run(self, statement: Sql, fetch: Callable[[Any], Result]) -> Result:
        """A kept connection may have been dropped meanwhile. Statements only read, so one can be sent again."""
        while True:
            info, is_kept = self.connect().info, self._may_be_stale
            self._may_be_stale = False
            try:
                with self._server.explained():
                    # Closing a cursor after each statement would cost a round trip.
                    cursor: Any = info.get("cursor") or self.connect().cursor()
                    info["cursor"] = cursor
                    cursor.execute(statement.text, *statement.parameters)
                    return fetch(cursor)
            except LinkLost:
                self.release(keep=False)
                if not is_kept:
                    raise

    def release(self, *, keep: bool) -> None:
        held, self._held = self._held, None
        if held is not None:
            if not keep:
                held.invalidate()
            held.close()


class Session:
    """One thread's connections to one database."""

    def __init__(self, server: SourceServer, database: str | None) -> None:
        self.server = server
        self.database = database
        self._plain = _Link(server, server.pool(logins.with_pyodbc, database))
        self._arrow = _Link(server, server.pool(logins.with_mssql_python, database))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        self._plain.release(keep=failure is None)
        self._arrow.release(keep=failure is None)

    @property
    def address(self) -> str:
        """The host, with its port or instance."""
        return self.server.url.address

    @property
    def is_before_2016(self) -> bool:
        """Azure SQL calls itself version 12, like SQL Server 2014, so below 13 the ability is tried."""
        known, key = self.server.known, (self.database, _LONG_HASH)
        if key not in known:
            major = logins.major_version(self._plain.connect().dbapi_connection)
            known[key] = major < _SQL_SERVER_2016 and not self._answers(_LONG_HASH)
        return bool(known[key])

    def connect(self) -> None:
        self._plain.connect()

    def connect_arrow(self) -> None:
        self._arrow.connect()

    def rows(self, statement: str, parameters: Sequence[object] = ()) -> Rows:
        return self.results([Sql(statement, tuple(parameters))])[0]

    def results(self, statements: Sequence[Sql]) -> list[Rows]:
        """The rows of each SELECT among the statements, in one round trip."""
        return self._plain.run(joined(";\n", statements), _all_results)

    def arrow(
        self, statement: str, parameters: Sequence[object], chunk_rows: int, byte_limit: int | None = None
    ) -> tuple[pa.RecordBatch, bool]:
        """Returns the rows, and whether `byte_limit` cut them short."""
        return self._arrow.run(Sql(statement, tuple(parameters)), partial(_one_batch, chunk_rows, byte_limit))

    def arrow_batches(
        self, statement: str, parameters: Sequence[object], chunk_rows: int
    ) -> Iterator[pa.RecordBatch]:
        """Streams the rows. Until it ends or is closed, the session can read no other Arrow rows."""
        reader = self._arrow.run(
            Sql(statement, tuple(parameters)), lambda cursor: cursor.arrow_reader(chunk_rows)
        )
        with self.server.explained(), reader:
            yield from reader

    def _answers(self, statement: str) -> bool:
        try:
            self.rows(statement)
        except SourceSaidNo:
            return False
        return True


def _all_results(cursor: Any) -> list[Rows]:
    results = []
    while True:
        if cursor.description is not None:
            results.append([tuple(row) for row in cursor.fetchall()])
        if not cursor.nextset():
            return results


def _one_batch(chunk_rows: int, byte_limit: int | None, cursor: Any) -> tuple[pa.RecordBatch, bool]:
    with cursor.arrow_reader(chunk_rows) as reader:
        chunks, size, was_cut = [], 0, False
        for chunk in reader:
            chunks.append(chunk)
            size += chunk.nbytes
            if was_cut := byte_limit is not None and size >= byte_limit:
                break
        if len(chunks) == 1:
            return chunks[0], was_cut
        return pa.concat_batches([pa.RecordBatch.from_pylist([], reader.schema), *chunks]), was_cut
