"""Saves a read the round trips of BEGIN and COMMIT."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

import psycopg
import sqlalchemy as sa

_Status = psycopg.pq.TransactionStatus


@contextmanager
def reading(connection: sa.Connection) -> Iterator[sa.Connection]:
    """Each statement stands alone. Under READ COMMITTED, a transaction that only reads would see just the same."""
    driver = cast(psycopg.Connection[Any], connection.connection.driver_connection)
    try:
        with connection.begin():
            driver.autocommit = True
            yield connection
    finally:
        if driver.info.transaction_status == _Status.IDLE:
            driver.autocommit = False
        else:
            connection.invalidate()
