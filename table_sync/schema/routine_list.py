"""The routines of one database, each with both its texts and where it stands today."""

from table_sync.model.errors import NotFound
from table_sync.model.exclusions import marked_excluded
from table_sync.model.remedies import Remedy, by_action
from table_sync.model.results import Report
from table_sync.model.routines import ROUTINE_KINDS, standing_of
from table_sync.model.servers import split_database
from table_sync.model.workers import Worker
from table_sync.planning.databases import Databases
from table_sync.registry.workers import list_workers
from table_sync.schema.install.look import read_earlier, take_look
from table_sync.source.design import read_design


class ListedRoutine(Report):
    name: str
    kind: str
    # A field of `RoutineCounts`.
    standing: str
    reason: str | None
    remedies: tuple[Remedy, ...]
    original: str | None
    postgres: str | None


def list_routines(databases: Databases, database: str) -> list[ListedRoutine]:
    """`database` may have its server's name in front."""
    workers = workers_of(databases, database)
    with databases.source_of(workers[0].source_server).session(workers[0].source_database) as session:
        design = read_design(session)
    look = take_look(databases, design, workers, read_earlier(databases, workers[0]))
    originals = {str(each.name): each.definition for each in design.routines}
    changes = [each for each in look.changes() if each.report.kind in ROUTINE_KINDS]
    reports = marked_excluded((each.report for each in changes), look.code.excluded)
    listed = []
    for change, report in zip(changes, reports, strict=True):
        written = look.code.folder.version_of(report.name)
        listed.append(
            ListedRoutine(
                name=report.name,
                kind=report.kind,
                standing=standing_of(report),
                reason=report.explanation or None,
                remedies=report.remedies,
                original=originals.get(report.name),
                postgres=written.text if written else ";\n\n".join(change.work.statements) or None,
            )
        )
    return listed


def workers_of(databases: Databases, written: str) -> list[Worker]:
    everyone = list_workers(databases.target)
    server, database = split_database(written, {each.source_server for each in everyone})
    named = [each for each in everyone if each.source_database.casefold() == database.casefold()]
    servers = {each.source_server for each in named}
    server = servers.pop() if not server and len(servers) == 1 else server
    if not (workers := [each for each in named if each.source_server == server]):
        adding = by_action("To move its tables", "add-all", written, "create")
        raise NotFound(
            f"No worker copies a table of {written}, so Postgres has no rows to run on.", None, adding
        )
    return workers
