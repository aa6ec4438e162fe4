"""Connections to the target. They keep no session state, so that they work through a transaction pooler."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, cast

import psycopg
import sqlalchemy as sa

from table_sync.model.urls import password_hint
from table_sync.target.errors import explain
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


def open_target(url_text: str | None) -> sa.Engine:
    """Connects to nothing yet. The engine raises only `RowferryError`s for what Postgres reports."""
    url = parse_target_url(url_text)
    hint = password_hint(url_text or "")
    engine = sa.create_engine(
        url.set(query={**_DEFAULTS, **url.query}),
        connect_args={"prepare_threshold": None, "client_encoding": "utf8"},
        isolation_level="READ COMMITTED",
        pool_pre_ping=True,
        pool_size=3,
        max_overflow=-1,
        use_native_hstore=False,
        # A database in SQL_ASCII can't read JSON's \u escapes.
        json_serializer=partial(json.dumps, ensure_ascii=False),
    )

    @sa.event.listens_for(engine, "do_connect")
    def _keep_times_readable(
        _dialect: object, _record: object, _args: object, options: dict[str, Any]
    ) -> Any:
        return _connect(options)

    @sa.event.listens_for(engine, "handle_error")
    def _explain(context: sa.engine.ExceptionContext) -> Exception | None:
        error = context.original_exception
        return explain(error, hint) if isinstance(error, psycopg.Error) and not context.is_pre_ping else None

    return engine


def _connect(options: dict[str, Any]) -> psycopg.Connection[Any]:
    connection = psycopg.connect(**options)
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
    """Outside any transaction, which saves two round trips of three."""
    with cursor(connection) as opened:
        opened.connection.autocommit = True
        try:
            return opened.execute(statement.encode()).fetchall()
        finally:
            if opened.connection.info.transaction_status == psycopg.pq.TransactionStatus.IDLE:
                opened.connection.autocommit = False
            else:
                connection.invalidate()
