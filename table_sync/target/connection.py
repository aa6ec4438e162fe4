"""Connections to the target. They keep no session state, so that they work through a transaction pooler."""

import json
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Any, cast

import psycopg
import sqlalchemy as sa
from psycopg.conninfo import conninfo_attempts, make_conninfo

from table_sync.model.errors import Refused, RowferryError
from table_sync.model.urls import password_hint
from table_sync.target.dialect import DRIVER_NAME, ISOLATION_LEVEL
from table_sync.target.errors import ServerFull, explain, explain_login
from table_sync.target.pool import SeatedPool
from table_sync.target.seats import Seats
from table_sync.target.url import parse_target_url

Cursor = psycopg.Cursor[tuple[Any, ...]]

_DEFAULTS = {
    "application_name": "rowferry",
    "connect_timeout": "10",
    # A link that goes silent ends in an error within a minute.
    "keepalives_idle": "20",
    "keepalives_interval": "10",
    "keepalives_count": "3",
    "tcp_user_timeout": "60000",
}


def open_target(
    url_text: str | None,
    seats: Seats | None = None,
    logging_in: Callable[[], AbstractContextManager[None]] = nullcontext,
    wait_seconds: float = 60,
) -> sa.Engine:
    """Connects to nothing yet. The engine raises only `RowferryError`s for what Postgres reports."""
    url = parse_target_url(url_text)
    hint = password_hint(url_text or "")
    engine = sa.create_engine(
        url.set(drivername=DRIVER_NAME, query={**_DEFAULTS, **url.query}),
        isolation_level=ISOLATION_LEVEL,
        poolclass=SeatedPool,
        seats=seats or Seats(),
        wait_seconds=wait_seconds,
        use_native_hstore=False,
        # A database in SQL_ASCII can't read JSON's \u escapes.
        json_serializer=partial(json.dumps, ensure_ascii=False),
    )

    @sa.event.listens_for(engine, "do_connect")
    def _log_in(_dialect: object, _record: object, _args: object, options: dict[str, Any]) -> Any:
        with logging_in():
            return _with_readable_times(
                _connect(options, partial(explain_login, host=url.host or "", password_hint=hint))
            )

    @sa.event.listens_for(engine, "handle_error")
    def _explain(context: sa.engine.ExceptionContext) -> Exception | None:
        error = context.original_exception
        return explain(error) if isinstance(error, psycopg.Error) else None

    return engine


def _connect(
    options: dict[str, Any], explained: Callable[[psycopg.Error], RowferryError]
) -> psycopg.Connection[Any]:
    """Tries the host's addresses in turn. psycopg would try a wrong password on every one of them."""
    where = {name: value for name, value in options.items() if name != "context"}
    try:
        *others, last = conninfo_attempts(where)
        connect = partial(
            psycopg.connect, context=options.get("context"), prepare_threshold=None, client_encoding="utf8"
        )
        for address in others:
            try:
                return connect(make_conninfo("", **address))
            except psycopg.Error as error:
                if isinstance(explained(error), Refused | ServerFull):
                    raise
        return connect(make_conninfo("", **last))
    except psycopg.Error as error:
        raise explained(error) from None


def _with_readable_times(connection: psycopg.Connection[Any]) -> psycopg.Connection[Any]:
    # psycopg reads timestamps only in ISO style. Poolers restore this one setting for each client.
    if not (connection.info.parameter_status("DateStyle") or "").startswith("ISO"):
        connection.execute("SET DateStyle = ISO")
        connection.commit()
    return connection


@contextmanager
def cursor(connection: sa.Connection) -> Iterator[Cursor]:
    """psycopg's own cursor, for COPY and quoted names, inside the connection's open transaction."""
    driver = cast(psycopg.Connection[tuple[Any, ...]], connection.connection.driver_connection)
    try:
        with driver.cursor() as opened:
            yield opened
    except psycopg.Error as error:
        if driver.broken or driver.closed:
            connection.invalidate()
        raise explain(error) from error


def run_alone(connection: sa.Connection, statement: str) -> list[tuple[Any, ...]]:
    """Outside any transaction, which saves two round trips of three. Gives the last statement's rows."""
    with cursor(connection) as opened:
        opened.connection.autocommit = True
        try:
            opened.execute(statement.encode())
            while opened.nextset():
                pass
            return opened.fetchall()
        finally:
            if opened.connection.info.transaction_status == psycopg.pq.TransactionStatus.IDLE:
                opened.connection.autocommit = False
            else:
                connection.invalidate()
