"""Whether the target takes writes. Supabase makes a database read-only when its disk fills."""

import sqlalchemy as sa

from table_sync.model.errors import Unreachable

_READ_ONLY = (
    "The target is read-only, so nothing is synced. Supabase does this when the disk is full: free some space "
    "or enlarge the disk. Otherwise, switch off default_transaction_read_only."
)
_STANDBY = (
    "The target is a read-only standby, so nothing is synced. Point ROWFERRY_TARGET_URL at the primary."
)

# ALTER DATABASE and ALTER ROLE reach new sessions only, so a kept connection's own setting isn't enough.
_MAY_BE_READ_ONLY = sa.text("""
    SELECT current_setting('transaction_read_only')::boolean OR EXISTS (
        SELECT FROM pg_db_role_setting, unnest(setconfig) AS setting
        WHERE setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database()))
          AND setrole IN (0, (SELECT oid FROM pg_roles WHERE rolname = session_user))
          AND setting ~* '^default_transaction_read_only=(on|t|y|1)'
    )
""")
_IS_READ_ONLY = sa.text("SELECT current_setting('transaction_read_only')::boolean, pg_is_in_recovery()")


class ReadOnlyTarget(Unreachable):
    """The target answers, but takes no writes."""


def read_only_reason(engine: sa.Engine) -> str | None:
    """None when the target takes writes. Raises when it doesn't answer."""
    with engine.connect() as connection:
        if not connection.scalar(_MAY_BE_READ_ONLY):
            return None
    # Kept connections would stay as they began, after the database has changed.
    engine.dispose()
    with engine.connect() as connection:
        is_read_only, is_standby = connection.execute(_IS_READ_ONLY).one()
    return (_STANDBY if is_standby else _READ_ONLY) if is_read_only else None


def require_writable(engine: sa.Engine) -> None:
    if reason := read_only_reason(engine):
        raise ReadOnlyTarget(reason)
