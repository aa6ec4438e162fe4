"""Records that tables stay behind on purpose, so that the cut-over passes over them."""

from collections.abc import Sequence

import sqlalchemy as sa

from table_sync.model.columns import TableName
from table_sync.model.errors import NotFound, Refused
from table_sync.model.exclusions import Exclusion, has_wildcard, pattern_within
from table_sync.model.inventory import folded
from table_sync.model.names import split_name
from table_sync.model.remedies import by_action
from table_sync.model.servers import server_name, split_server
from table_sync.model.workers import Worker
from table_sync.move.scope import Place, places_of
from table_sync.planning.databases import Databases
from table_sync.registry.exclusions import read_exclusions, set_exclusions
from table_sync.registry.gate import require_open_gate
from table_sync.registry.locks import Lock, hold
from table_sync.registry.workers import list_workers
from table_sync.source.catalog import find_table


def exclude_tables(
    databases: Databases, names: Sequence[str], *, undo: bool = False, source_server: str | None = None
) -> list[Exclusion]:
    """`names` are tables or patterns. Returns what was added or taken back. A refusal changes nothing."""
    require_open_gate(databases.target)
    workers = list_workers(databases.target)
    asked = [_read(databases, name, server_name(source_server), workers) for name in names]
    if not undo:
        asked = [_checked(databases, each, workers) for each in asked]
    with databases.target.begin() as connection:
        hold(connection, Lock.SETUP)
        return [_take_back(connection, each) if undo else _add(connection, each) for each in asked]


def _read(databases: Databases, written: str, default_server: str, workers: Sequence[Worker]) -> Exclusion:
    server, name = split_server(written, databases.source_names)
    server = server or default_server
    known = [place.database for place in places_of(workers) if place.server == server]
    database = split_name(name, 3)[0] or (known[0] if len(known) == 1 else databases.database_of(server))
    if not database:
        raise Refused(f"Write {name} as database.schema.table.", "source_database")
    return Exclusion(server, database, pattern_within(database, name))


def _checked(databases: Databases, asked: Exclusion, workers: Sequence[Worker]) -> Exclusion:
    """A single table is stored as the source spells it."""
    if has_wildcard(asked.pattern):
        return asked
    place = Place(asked.source_server, asked.source_database)
    with databases.source_of(place.server).session(place.database) as session:
        name = find_table(session, _table(asked))
    for worker in filter(place.holds, workers):
        if folded(worker.source) == folded(name):
            raise Refused(
                f"Worker {worker.id} copies {worker.source_name}, so it doesn't stay behind.",
                None,
                by_action("To stop copying it", "remove", worker.id),
            )
    return Exclusion(*place, str(name))


def _add(connection: sa.Connection, new: Exclusion) -> Exclusion:
    _store(connection, new, [*_beside(connection, new), new])
    return new


def _take_back(connection: sa.Connection, asked: Exclusion) -> Exclusion:
    stored = _beside(connection, asked)
    if has_wildcard(asked.pattern):
        found = [each for each in stored if each.pattern.casefold() == asked.pattern.casefold()]
    else:
        found = [each for each in stored if each.covers(_table(asked))]
        for wider in (each for each in found if has_wildcard(each.pattern)):
            raise Refused(
                f"{asked} is excluded by the pattern {wider.pattern}.",
                None,
                by_action("To take the pattern back", "exclude", wider, "undo"),
            )
    if not found:
        raise NotFound(f"{asked} is not excluded.", None, by_action("To see what is", "status"))
    _store(connection, asked, [each for each in stored if each not in found])
    return found[0]


def _beside(connection: sa.Connection, one: Exclusion) -> list[Exclusion]:
    return [
        each for each in read_exclusions(connection) if each.is_about(one.source_server, one.source_database)
    ]


def _store(connection: sa.Connection, one: Exclusion, exclusions: Sequence[Exclusion]) -> None:
    set_exclusions(connection, one.source_server, one.source_database, [each.pattern for each in exclusions])


def _table(exclusion: Exclusion) -> TableName:
    schema, table = split_name(exclusion.pattern, 2)
    return TableName(schema or "dbo", table)
