"""Saves the round trip of BEGIN."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

import psycopg
import sqlalchemy as sa

from table_sync.target.connection import Cursor, cursor


@contextmanager
def begun(connection: sa.Connection, statements: str) -> Iterator[Cursor]:
    """A transaction that starts with these statements, all in one message."""
    driver = cast(psycopg.Connection[Any], connection.connection.driver_connection)
    try:
        with connection.begin(), cursor(connection) as opened:
            driver.autocommit = True
            opened.execute(f"BEGIN; {statements}".encode())
            yield opened
    finally:
        if driver.info.transaction_status == psycopg.pq.TransactionStatus.IDLE:
            driver.autocommit = False
        else:
            connection.invalidate()
