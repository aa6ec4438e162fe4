"""Schemas that copied tables don't belong in."""

import sqlalchemy as sa

from table_sync.model.errors import Refused
from table_sync.model.remedies import by_setting

# Those that Supabase's services and its stock extensions keep their own tables in.
_SUPABASE = frozenset(
    [
        "auth",
        "storage",
        "realtime",
        "_realtime",
        "_analytics",
        "_supavisor",
        "supabase_functions",
        "supabase_migrations",
        "extensions",
        "pgbouncer",
        "graphql",
        "graphql_public",
        "vault",
        "pgsodium",
        "pgsodium_masks",
        "net",
        "cron",
        "pgmq",
        "pgtle",
        "dbdev",
    ]
)
_IS_SUPABASE = (
    "SELECT EXISTS (SELECT FROM pg_roles WHERE rolname IN ('supabase_admin', 'supabase_auth_admin'))"
)
_ANOTHER = by_setting("To name another place", "target_table")


def is_offered(schema: str) -> bool:
    return not _is_internal(schema) and schema not in _SUPABASE


def refuse_reserved(connection: sa.Connection, schema: str) -> None:
    """On any other Postgres, a schema called `auth` is the user's own, and may be named."""
    if _is_internal(schema):
        raise Refused(f"The schema {schema} is not for copied tables.", "target_schema", _ANOTHER)
    if schema in _SUPABASE and connection.scalar(sa.text(_IS_SUPABASE)):
        raise Refused(
            f"The schema {schema} belongs to Supabase, so rowferry doesn't write there.",
            "target_schema",
            _ANOTHER,
        )


def _is_internal(schema: str) -> bool:
    return schema in ("rowferry", "information_schema") or schema.startswith("pg_")
