"""Checks the way back's login: that it reaches the database that was moved, and may do there what it has to."""

from collections.abc import Sequence

import sqlalchemy as sa

from table_sync.model.counts import first_names
from table_sync.model.design import Design
from table_sync.model.errors import Refused, RowferryError
from table_sync.model.moves import DatabaseKey
from table_sync.model.names import display_name
from table_sync.model.remedies import Remedy, by_action, by_statement
from table_sync.model.servers import way_back_setting
from table_sync.model.workers import Worker
from table_sync.planning.databases import Databases
from table_sync.registry.moves import read_move
from table_sync.registry.records import read_record
from table_sync.schema.objects.homes import table_designs
from table_sync.source.catalog import server_version
from table_sync.source.design import read_design
from table_sync.source.expressions import quote, table_reference
from table_sync.source.questions import ask, unicode
from table_sync.source.replicas import is_frozen, is_read_only
from table_sync.source.server import Session
from table_sync.source.sql import Sql
from table_sync.source.tables import ORIGIN
from table_sync.way_back.connection import writing_session
from table_sync.way_back.literals import text_literal
from table_sync.way_back.results import Readiness

_ON_TABLES = ("SELECT", "INSERT", "UPDATE", "DELETE", "ALTER")
_ROLES = ("db_datareader", "db_datawriter", "db_ddladmin")
# DBCC CHECKIDENT asks for a role, where all else asks for a right.
_MAY_RESEED = (
    "SELECT CASE WHEN USER_NAME() = 'dbo' OR IS_MEMBER('db_owner') = 1 OR IS_MEMBER('db_ddladmin') = 1 "
    "THEN 1 ELSE 0 END"
)
_MOST_NAMED = 3


def readiness(databases: Databases, workers: Sequence[Worker]) -> Readiness:
    """Of one database's workers. Writes nothing."""
    server, database = workers[0].source_server, workers[0].source_database
    name, setting = database_name(workers[0]), way_back_setting(server)
    try:
        with writing_session(databases, server, database) as session:
            design = read_design(session)
            with databases.target.connect() as connection:
                if origin_of(session) != moved_origin(connection, workers, origin_of(session)):
                    raise other_database(session)
            _require_rights(session, design, workers)
            lifting = (_lifting(session),) if is_frozen(session) else ()
            if not lifting:
                require_writable(session)
    except RowferryError as error:
        return Readiness(database=name, is_ready=False, message=str(error), remedies=error.remedies)
    message = (
        f"The login in {setting} reaches {name}, and may write there."
        + " It is read-only for now." * len(lifting)
    )
    return Readiness(database=name, is_ready=True, message=message, remedies=lifting)


def check_login(databases: Databases, server: str) -> str:
    """For a server of which no table has a worker yet."""
    with writing_session(databases, server, databases.database_of(server) or "master") as session:
        return f"Connected to {server_version(session)}. Its rights are checked once there are workers."


def database_name(worker: Worker) -> str:
    name = display_name(worker.source_database)
    return f"{worker.source_server}:{name}" if worker.source_server else name


def origin_of(session: Session) -> str:
    return next((origin or "" for (origin,) in ask(session, [ORIGIN])[0]), "")


def moved_origin(connection: sa.Connection, workers: Sequence[Worker], otherwise: str) -> str:
    """That of the database which the tables were copied from."""
    if chosen := read_move(connection, *DatabaseKey.of(workers[0])).way_back.origin:
        return chosen
    bases = (read_record(connection, worker.id).basis for worker in workers)
    return next((basis.origin for basis in bases if basis and basis.origin is not None), otherwise)


def other_database(session: Session) -> Refused:
    return Refused(
        f"{session.server.setting} reaches a database {session.database} at {session.address} that is not the one "
        "that was moved, or that has been restored since. Check its host.",
        None,
        by_action(
            "If both URLs rightly lead there, and Postgres's rows should win", "write-back", None, "overwrite"
        ),
    )


def require_writable(session: Session) -> None:
    if is_frozen(session):
        raise RowferryError(
            f"{session.database} is read-only, so nothing can be written back.", _lifting(session)
        )
    if is_read_only(session):
        raise RowferryError(
            f"{session.server.setting} reaches a replica, which takes no writes. Name the primary."
        )


def lacks_rights(
    session: Session, cause: str, user: str | None, further: Sequence[str] = ()
) -> RowferryError:
    member = quote(user or session.server.url.keywords.get("UID", "the user"))
    statements = [
        *(f"ALTER ROLE {role} ADD MEMBER {member};" for role in _ROLES),
        f"GRANT VIEW DEFINITION TO {member};",
        *(f"GRANT CONTROL ON {table} TO {member};" for table in further),
    ]
    return RowferryError(
        f"The login in {session.server.setting} lacks a right. {cause}.",
        by_statement(f"To give it all that it needs in {session.database}", " ".join(statements)),
    )


def _lifting(session: Session) -> Remedy:
    return by_statement("To let it take writes", statement_to_thaw(session))


def statement_to_thaw(session: Session) -> str:
    return f"ALTER DATABASE {quote(session.database or '')} SET READ_WRITE;"


def _require_rights(session: Session, design: Design, workers: Sequence[Worker]) -> None:
    designs = table_designs(design, workers)
    names = [
        each.name if each else w.source
        for each, w in zip(designs, workers, strict=True)
        if not (each and each.table.is_view)
    ]
    temporal = (name for each in designs if each and each.period for name in (each.name, each.period.history))
    controlled = [table_reference(name) for name in temporal if name]
    wanted = [
        *((right, table_reference(name)) for name in names for right in _ON_TABLES),
        *(("CONTROL", name) for name in controlled),
        *(("ALTER", table_reference(each.name)) for each in design.sequences),
    ]
    asked = [
        Sql(f"SELECT HAS_PERMS_BY_NAME({text_literal(name)}, 'OBJECT', '{right}')") for right, name in wanted
    ]
    [(user,)], [(may_reseed,)], *answers = session.results(
        [Sql(f"SELECT {unicode('USER_NAME()')}"), Sql(_MAY_RESEED), *asked]
    )
    lacking = [
        f"{right} on {name}" for (right, name), [(has,)] in zip(wanted, answers, strict=True) if not has
    ]
    lacking += ["VIEW DEFINITION"] * (not design.may_read_definitions)
    if not may_reseed and any(each and each.identity for each in designs):
        lacking.append("the role db_ddladmin, which moves identities")
    if lacking:
        raise lacks_rights(session, f"It needs {first_names(lacking, _MOST_NAMED)}", user, controlled)
    if hidden := [each for each in design.hidden if each.table in names]:
        raise RowferryError(
            f"Under the login in {session.server.setting}: {hidden[0].message}", *hidden[0].remedies
        )
