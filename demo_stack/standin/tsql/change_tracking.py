"""Change Tracking's functions, over the tables that runtime.sql keeps."""

from sqlglot import exp

from demo_stack.standin.catalog import Database, Table
from demo_stack.standin.errors import SqlError
from demo_stack.standin.sqltypes import BIGINT, Value, literal, sql_type
from demo_stack.standin.tsql.scope import Query, Scope, Translation, late


def current_version(database: Database) -> Value:
    """NULL where tracking is off (change-tracking-current-version-transact-sql.md)."""
    return Value(f"tsql.tracking_version({database.id})" if database.is_tracked else "NULL::bigint", BIGINT)


def min_valid_version(table_id: Value, translation: Translation) -> Value:
    """NULL for a table that isn't tracked, or without the right (change-tracking-min-valid-version-transact-sql.md)."""
    database = translation.database
    ids = [
        table.id for table in database.tables.values() if table.is_tracked and _may_read(table, translation)
    ]
    where = f"database = {database.id} AND table_id = {table_id.sql} AND table_id = ANY (ARRAY{ids}::int[])"
    return Value(f"(SELECT min_version FROM tsql.tracked WHERE {where})", BIGINT)


def changed_keys(call: exp.Anonymous, scope: Scope) -> Query:
    """One row for each key, whose operation is relative to the given version (changetable-transact-sql.md)."""
    translation, (since, *name) = scope.translation, call.expressions
    database = translation.database
    table = database.table([part.name for part in name])
    if database.is_replica:
        raise SqlError(22117, "Change tracking is not supported on a secondary availability replica.")
    if not table.is_tracked:
        raise SqlError(22105, f"Change tracking is not enabled on table '{table.name}'.")
    if not _may_read(table, translation):
        raise database.denial("VIEW CHANGE TRACKING", table)
    if isinstance(since, exp.Parameter):
        version = late(since.this, BIGINT).sql
    else:
        version = literal(since.name if since.is_int else None, BIGINT)
    key = table.primary_key
    row = f"jsonb_populate_record(NULL::{database.stored('t', table.id)}, key)"
    sql = f"""SELECT max(version), max(version) FILTER (WHERE operation = 'I'),
        CASE WHEN (array_agg(operation ORDER BY position DESC))[1] = 'D' THEN 'D'
             WHEN (array_agg(operation ORDER BY position))[1] = 'I' THEN 'I' ELSE 'U' END,
        {", ".join(f"({row}).{column.stored_name}" for column in key)}
        FROM tsql.changes WHERE database = {database.id} AND table_id = {table.id}
        AND version > coalesce({version}, -1) GROUP BY key"""
    facts = [("SYS_CHANGE_VERSION", BIGINT), ("SYS_CHANGE_CREATION_VERSION", BIGINT)]
    return Query(sql, [*facts, ("SYS_CHANGE_OPERATION", sql_type("nchar")), *((c.name, c.type) for c in key)])


def _may_read(table: Table, translation: Translation) -> bool:
    database, login = translation.database, translation.login
    return database.lets_read(login, table) and database.allows(
        login, "VIEW CHANGE TRACKING", database.scopes(table)
    )
