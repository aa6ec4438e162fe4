"""Tables and rows that the login doesn't get, and that would otherwise be left behind without a word."""

from collections.abc import Iterator
from typing import NamedTuple

from table_sync.model.columns import TableName
from table_sync.model.design import Hidden
from table_sync.model.names import display_list, display_name
from table_sync.model.remedies import Remedy, by_statement
from table_sync.source.errors import NotPermitted
from table_sync.source.expressions import quote, table_reference
from table_sync.source.questions import Question, ask, unicode, where_known
from table_sync.source.server import Rows, Session
from table_sync.source.sql import Sql

_RIGHTS = Question(f"""
SELECT {unicode("USER_NAME()")}, {unicode("DB_NAME()")},
       HAS_PERMS_BY_NAME(QUOTENAME(DB_NAME()), 'DATABASE', 'VIEW DEFINITION')
""")
# Every login sees all schemas. The fixed roles have empty ones of their own.
_CLOSED_SCHEMAS = Question(f"""
SELECT {unicode("name")} FROM sys.schemas
WHERE name NOT IN ('sys', 'INFORMATION_SCHEMA', 'guest') AND schema_id NOT BETWEEN 16384 AND 16399
  AND COALESCE(HAS_PERMS_BY_NAME(QUOTENAME(name), 'SCHEMA', 'SELECT'), 0) = 0
  AND COALESCE(HAS_PERMS_BY_NAME(QUOTENAME(name), 'SCHEMA', 'VIEW DEFINITION'), 0) = 0
ORDER BY name
""")
_DENIED_OBJECTS = where_known("""
SELECT major_id FROM sys.database_permissions
WHERE class = 1 AND state = 'D' AND type = 'SL' AND major_id > 0 AND OBJECT_NAME(major_id) IS NULL
""")
_TABLES = f"""
SELECT t.object_id, {unicode("SCHEMA_NAME(t.schema_id)")}, {unicode("t.name")},
       (SELECT SUM(p.rows) FROM sys.partitions p WHERE p.object_id = t.object_id AND p.index_id < 2)
FROM sys.tables t WHERE t.is_ms_shipped = 0
"""
FILTERED_TABLES = where_known(f"""{_TABLES} AND t.object_id IN (
  SELECT f.target_object_id FROM sys.security_predicates f JOIN sys.security_policies s ON s.object_id = f.object_id
  WHERE s.is_enabled = 1 AND f.predicate_type = 0)
""")
_ESTIMATE = "SELECT SUM(rows) FROM sys.partitions WHERE object_id = {} AND index_id < 2"
# Counting more would keep the source busy, where a right settles the question at no cost.
_MOST_ROWS_COUNTED = 5_000_000


class Rights(NamedTuple):
    user: str
    database: str
    may_read_definitions: bool

    @property
    def grant_definitions(self) -> str:
        return f"GRANT VIEW DEFINITION TO {quote(self.user)};"


def read_rights(session: Session) -> Rights:
    [[(user, database, may_read_definitions)]] = ask(session, [_RIGHTS])
    return Rights(user, database, bool(may_read_definitions) or user == "dbo")


def read_hidden(session: Session, rights: Rights | None = None) -> tuple[Hidden, ...]:
    rights = rights or read_rights(session)
    grant = by_statement("To settle it, in that database", rights.grant_definitions)
    found = [] if rights.may_read_definitions else list(_unseen_tables(session, rights, grant))
    # Row-level security came with SQL Server 2016.
    if session.is_before_2016:
        return tuple(found)
    if rights.may_read_definitions:
        return tuple(_rows_behind_policies(session, *ask(session, [FILTERED_TABLES])))
    return (*found, *_rows_that_are_missing(session, *ask(session, [where_known(_TABLES)]), grant=grant))


def _unseen_tables(session: Session, rights: Rights, grant: Remedy) -> Iterator[Hidden]:
    schemas, denied = ask(session, [_CLOSED_SCHEMAS, _DENIED_OBJECTS])
    database = display_name(rights.database)
    read_all = f"ALTER ROLE db_datareader ADD MEMBER {quote(rights.user)}; {rights.grant_definitions}"
    if schemas:
        names = display_list(name for (name,) in schemas)
        yield Hidden(
            f"The login may not list everything in {database}, so there may be tables that rowferry doesn't see, "
            f"in the schema{'s' * (len(schemas) > 1)} {names}.",
            (by_statement("To let it read them, in that database", read_all),),
        )
    if denied:
        yield Hidden(
            f"The login is denied {len(denied)} of {database}'s tables or views, and can't see them.",
            (grant,),
        )


def _rows_behind_policies(session: Session, tables: Rows) -> Iterator[Hidden]:
    """A policy that lets the login read every row hides nothing."""
    for number, schema, table, _ in tables:
        name = TableName(schema, table)
        if shortfall := _shortfall(session, number, name):
            message = (
                f"A row-level security policy hides rows of {name}: {shortfall}. Let the policy's function admit the "
                "login. If it does already, DBCC UPDATEUSAGE corrects the server's own number."
            )
            yield Hidden(message, table=name)


def _rows_that_are_missing(session: Session, tables: Rows, *, grant: Remedy) -> Iterator[Hidden]:
    """Without VIEW DEFINITION, policies aren't listed. The server's own numbers of rows are, and unfiltered."""
    for number, schema, table, estimate in tables:
        name = TableName(schema, table)
        if estimate and estimate > _MOST_ROWS_COUNTED:
            yield Hidden(
                f"The login can't tell whether row-level security hides rows of {name}.", (grant,), name
            )
        elif estimate and (shortfall := _shortfall(session, number, name)):
            yield Hidden(f"Row-level security may hide rows of {name}: {shortfall}.", (grant,), name)


def _shortfall(session: Session, object_id: int, name: TableName) -> str | None:
    estimate = Sql(_ESTIMATE.format(object_id))
    try:
        answers = session.results(
            [estimate, Sql(f"SELECT COUNT_BIG(*) FROM {table_reference(name)}"), estimate]
        )
    except NotPermitted:
        # Whoever adds the table is told that.
        return None
    # Asked on both sides of the count, so that a writer meanwhile doesn't look like a policy.
    before, count, after = (int(rows[0][0] or 0) for rows in answers)
    return f"the login gets {count:,} of about {after:,}" if count < min(before, after) else None
