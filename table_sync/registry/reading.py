"""Statements outside any transaction, which saves the round trips of BEGIN and COMMIT."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

import psycopg
import sqlalchemy as sa


@contextmanager
def reading(connection: sa.Connection) -> Iterator[sa.Connection]:
    """Under READ COMMITTED, a transaction that only reads would see just the same."""
    driver = cast(psycopg.Connection[Any], connection.connection.driver_connection)
    with connection.begin():
        driver.autocommit = True
        try:
            yield connection
        finally:
            if driver.info.transaction_status == psycopg.pq.TransactionStatus.IDLE:
                driver.autocommit = False
            else:
                connection.invalidate()
