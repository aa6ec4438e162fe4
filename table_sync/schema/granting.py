"""Gives the application's role what it needs on everything that was moved."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from table_sync.model.columns import TableName
from table_sync.model.counts import first_names
from table_sync.model.errors import Refused
from table_sync.model.moves import DatabaseKey
from table_sync.model.names import split_list, split_name, suffixed
from table_sync.model.quoting import qualified, quote
from table_sync.model.remedies import Remedy, by_action, by_statement
from table_sync.model.results import Report
from table_sync.model.workers import Worker
from table_sync.planning.databases import Databases
from table_sync.registry.gate import require_open_gate
from table_sync.registry.schema_objects import StoredObject, read_objects
from table_sync.registry.workers import read_workers
from table_sync.target import rights
from table_sync.target.catalog import read_tables
from table_sync.target.facts import TargetFacts, read_facts
from table_sync.target.rights import POLICY_PREFIX, Grantee, HeldRoutine, Relation
from table_sync.target.schema import run_statements


class Lack(Report):
    message: str
    remedies: tuple[Remedy, ...] = ()


class Granted(Report):
    role: str
    read_only: bool
    # Those that ran or, in a dry run, would.
    statements: list[str]
    # What the role still lacks.
    lacking: list[Lack]


@dataclass(frozen=True)
class _Moved:
    relations: list[Relation]
    routines: list[HeldRoutine]
    # The created tables whose rows the source showed to all who could read them.
    open_to_all: set[TableName]
    has_citext: bool


def grant_role(databases: Databases, name: str, *, read_only: bool = False, dry_run: bool = False) -> Granted:
    """All or nothing. With `read_only`, it also takes back the rights to write that an earlier run gave."""
    require_open_gate(databases.target)
    with databases.working_connection() as connection, connection.begin():
        role, facts, moved = _role(connection, name), read_facts(connection), _moved(connection)
        _refuse_owners(role, facts, moved.relations)
        # Anyone who has the project's public key is one of the API's roles.
        openable = set() if role.name in facts.api_roles else moved.open_to_all
        hiding = [each for each in moved.relations if each.hides_rows]
        closed = [each.name for each in hiding if each.has_users_policies or each.name not in openable]
        routines = [each for each in moved.routines if not (read_only and each.runs_as_owner)]
        places = {each.name.schema for each in moved.relations} | {each.name.schema for each in routines}
        schemas = sorted({*places, *([facts.home] if moved.has_citext and facts.home else [])})
        path = _path_to_citext(role, facts) if moved.has_citext else None
        sets_path = role.can_log_in and role.may_be_altered
        statements = [
            f"GRANT CONNECT ON DATABASE {quote(facts.database)} TO {quote(role.name)};",
            *(f"GRANT USAGE ON SCHEMA {quote(schema)} TO {quote(role.name)};" for schema in schemas),
            *(
                text
                for each in moved.relations
                for text in _on_relation(role, each, read_only, each.name in closed)
            ),
            *(f"GRANT EXECUTE ON ROUTINE {each.signature} TO {quote(role.name)};" for each in routines),
            *([path] if path and sets_path else []),
        ]
        if not dry_run:
            run_statements(connection, statements)
            # Postgres only warns of a grant that its giver may not give.
            if shut := rights.closed_schemas(connection, role.name, schemas):
                grant = f"GRANT USAGE ON SCHEMA {quote(shut[0])} TO {quote(role.name)};"
                raise Refused(
                    f"{facts.role} may not give rights on the schema {shut[0]}.",
                    None,
                    by_statement("As its owner", grant),
                )
    lacking = [*_without_rows(role, closed), *_without_path(role, facts, None if sets_path else path)]
    return Granted(role=role.name, read_only=read_only, statements=statements, lacking=lacking)


def _role(connection: sa.Connection, written: str) -> Grantee:
    roles = {each.name: each for each in rights.read_roles(connection)}
    [name] = split_name(written, 1) if written.startswith(("[", '"')) else [written.strip()]
    alike = [role for each, role in roles.items() if each.casefold() == name.casefold()]
    if name not in roles and len(alike) != 1:
        create = f"CREATE ROLE {quote(name)} LOGIN PASSWORD '…';"
        raise Refused(f"The target has no role {name}.", None, by_statement("To make it", create))
    return roles.get(name) or alike[0]


def _moved(connection: sa.Connection) -> _Moved:
    workers = read_workers(connection)
    if not (tables := read_tables(connection, [worker.target for worker in workers])):
        raise Refused(
            "No table has been moved yet.", None, by_action("To add a database's tables", "add-all")
        )
    stored = {key: read_objects(connection, *key) for key in set(map(DatabaseKey.of, workers))}
    done = [each for objects in stored.values() for each in objects if each.report.state == "done"]
    columns = [column for table in tables.values() for column in table.columns]
    relations = [
        *map(qualified, tables),
        *(each.place for each in done if each.place and each.report.kind in ("view", "sequence")),
        *(column.sequence for column in columns if column.sequence),
    ]
    # A script may make more functions than the one that it is named for, and its undo names them all.
    undo = " ".join(statement for each in done for statement in each.undo)
    return _Moved(
        rights.read_relations(connection, relations),
        [
            each
            for each in rights.read_routines(connection)
            if f"FUNCTION IF EXISTS {qualified(each.name)}(" in undo
        ],
        {worker.target for worker in workers if _is_open_to_all(worker, stored[DatabaseKey.of(worker)])},
        any(column.type == "citext" for column in columns),
    )


def _is_open_to_all(worker: Worker, stored: Sequence[StoredObject]) -> bool:
    """Until the schema has been completed once, nothing is known of the source's security policies."""
    guarded = {each.report.table for each in stored if each.report.kind == "policy"}
    return worker.target_created and bool(stored or worker.sealed_at) and str(worker.source) not in guarded


def _refuse_owners(role: Grantee, facts: TargetFacts, relations: Sequence[Relation]) -> None:
    for each in relations:
        if each.owner == role.name:
            raise Refused(f"{role.name} owns {each.name}, so it has every right already. Name another role.")
        if not each.may_be_granted:
            raise Refused(
                f"{facts.role} may not give rights on {each.name}. Connect as its owner, {each.owner}, for this."
            )


def _on_relation(role: Grantee, relation: Relation, read_only: bool, is_closed: bool) -> Iterator[str]:
    name, grantee = qualified(relation.name), quote(role.name)
    writing = "USAGE" if relation.is_sequence else "INSERT, UPDATE, DELETE"
    if read_only or relation.is_history:
        yield f"GRANT SELECT ON {name} TO {grantee}; REVOKE {writing} ON {name} FROM {grantee};"
    else:
        yield f"GRANT SELECT, {writing} ON {name} TO {grantee};"
    if relation.hides_rows:
        policy = f"{quote(suffixed(POLICY_PREFIX + role.name, ''))} ON {name}"
        yield f"DROP POLICY IF EXISTS {policy};"
        if not is_closed:
            yield f"CREATE POLICY {policy} TO {grantee} USING (true);"


def _path_to_citext(role: Grantee, facts: TargetFacts) -> str | None:
    """None where the role's sessions see citext's operators already."""
    schemas = [] if role.search_path == '""' else split_list(role.search_path)
    if facts.home is None or facts.home in schemas:
        return None
    path = ", ".join(map(quote, [*schemas, facts.home]))
    return f"ALTER ROLE {quote(role.name)} IN DATABASE {quote(facts.database)} SET search_path = {path};"


def _without_rows(role: Grantee, closed: Sequence[TableName]) -> Iterator[Lack]:
    if closed:
        yield Lack(
            message=f"Row-level security lets {role.name} see only the rows that your own policies allow, in "
            f"{first_names(closed)}. rowferry opens only tables of its own that have their "
            "constraints, and no policy on either side."
        )


def _without_path(role: Grantee, facts: TargetFacts, statement: str | None) -> Iterator[Lack]:
    if statement:
        who = role.name if role.can_log_in else f"each member of {role.name} that logs in"
        yield Lack(
            message=f"citext minds case until {who} has the schema {facts.home} on its search path.",
            remedies=(by_statement("To put it there, as an administrator", statement),)
            if role.can_log_in
            else (),
        )
