"""Whether a database is a replica, and whether it was restored."""

from typing import NamedTuple

from table_sync.source.questions import Question, ask, optional
from table_sync.source.server import Session

_UPDATEABILITY = Question("SELECT CAST(DATABASEPROPERTYEX(DB_NAME(), 'Updateability') AS nvarchar(128))")
# Azure SQL Database has no such view.
_FORK = optional(
    "SELECT CAST(recovery_fork_guid AS nvarchar(36)) FROM sys.database_recovery_status WHERE database_id = DB_ID()"
)


class Lineage(NamedTuple):
    is_read_only: bool
    # A restore starts a new fork. None where the server doesn't tell.
    recovery_fork: str | None


def read_lineage(session: Session) -> Lineage:
    [(updateability,)], forks = ask(session, [_UPDATEABILITY, _FORK])
    return Lineage(updateability == "READ_ONLY", forks[0][0] if forks else None)
