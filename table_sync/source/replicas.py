"""Tells a database that takes no writes, which is how a secondary replica shows itself."""

from table_sync.source.server import Session

_UPDATEABILITY = "SELECT CAST(DATABASEPROPERTYEX(DB_NAME(), 'Updateability') AS nvarchar(128))"


def is_read_only(session: Session) -> bool:
    return session.rows(_UPDATEABILITY) == [("READ_ONLY",)]
