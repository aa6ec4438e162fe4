"""SQLAlchemy's dialect for psycopg, without the six round trips in which it gets to know a server."""

from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import registry
from sqlalchemy.dialects.postgresql.psycopg import PGDialect_psycopg
from sqlalchemy.engine.interfaces import IsolationLevel

DRIVER_NAME = "postgresql+rowferry"
ISOLATION_LEVEL: IsolationLevel = "READ COMMITTED"


class QuickDialect(PGDialect_psycopg):
    """Postgres reports its version and its quoting when a session starts."""

    supports_statement_cache = True

    def get_default_isolation_level(self, dbapi_conn: Any) -> IsolationLevel:
        return ISOLATION_LEVEL

    def _get_server_version_info(self, connection: sa.Connection) -> tuple[int, int]:
        return divmod(int(_reported(connection).server_version), 10_000)

    def _get_default_schema_name(self, connection: sa.Connection) -> str:
        # rowferry names the schema of every table.
        return "public"

    def _set_backslash_escapes(self, connection: sa.Connection) -> None:
        quoting = _reported(connection).parameter_status("standard_conforming_strings")
        self._backslash_escapes = quoting == "off"


def _reported(connection: sa.Connection) -> Any:
    driver: Any = connection.connection.driver_connection
    return driver.info


registry.register(DRIVER_NAME.replace("+", "."), __name__, QuickDialect.__name__)
