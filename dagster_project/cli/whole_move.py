"""`rowferry move`: the usual move, as one command that can be run again."""

import os
from contextlib import closing
from typing import TYPE_CHECKING, Annotated

import typer

from dagster_project.cli.cutting_over import details, tables_for_json, verdict_with_reasons
from dagster_project.cli.moving import ExcludeOption, SchemaOption, on_its_server, warn_of_gaps
from dagster_project.cli.output import JsonFlag, first_few, print_json, say, warn
from dagster_project.cli.planning import show_plan
from dagster_project.cli.progress import progress_bar
from dagster_project.cli.worker_options import AdoptFlag, with_worker_options
from dagster_project.settings import load_settings
from dagster_project.wording import worded
from table_sync.model import Refused, counted, server_name, split_name, url_setting

if TYPE_CHECKING:
    from table_sync.model import Worker
    from table_sync.move import AddedAll, Assessment
    from table_sync.planning import Databases
    from table_sync.workers import WorkerChanges

_WITHOUT_SETTINGS = (
    "Other rowferry commands take the two URLs from ROWFERRY_SOURCE_URL and ROWFERRY_TARGET_URL."
)


@with_worker_options(for_one_table=False)
def move(
    database: Annotated[str, typer.Argument(help="The source database.")],
    changes: "WorkerChanges",
    source_url: Annotated[str | None, typer.Option("--from", metavar="URL", help="The SQL Server.")] = None,
    target_url: Annotated[str | None, typer.Option("--to", metavar="URL", help="The Postgres.")] = None,
    cutover: Annotated[bool, typer.Option("--cutover", help="Cut over. Stop the writers first.")] = False,
    schema: SchemaOption = None,
    patterns: ExcludeOption = None,
    adopt: AdoptFlag = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only assess, and write nothing.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Move a database: assess, create, load, complete the schema and rehearse. Run it again to go on."""
    from table_sync.move import add_all, assess_database, cut_over
    from table_sync.registry import migrate

    urls = {url_setting(server_name(changes.source_server)): source_url, "ROWFERRY_TARGET_URL": target_url}
    os.environ.update({name: url for name, url in urls.items() if url})
    [schema] = split_name(schema, 1) if schema else [None]
    with closing(load_settings().databases()) as databases:
        database, changes = on_its_server(databases, database, changes)
        if dry_run or not _workers_of(databases, database, changes):
            warn(f"Assessing {database}.")
            plan = assess_database(databases, database, schema, changes)
            if dry_run:
                print_json(plan) if as_json else show_plan(plan, verbose=False)
                return
            _sum_up(plan)
        migrate(databases.target)
        workers = _workers_of(databases, database, changes)
        if not (workers and all(worker.sealed_at for worker in workers)):
            with progress_bar("Creating tables") as show:
                added = add_all(
                    databases,
                    database,
                    schema,
                    True,
                    False,
                    changes,
                    exclude=patterns or (),
                    adopt=adopt,
                    on_progress=show,
                )
            workers = _workers_of(databases, database, changes)
            _tell_of(added, workers)
            _load(databases, workers)
        warn(_last_stage(workers, cutover))
        with progress_bar("Comparing") as show:
            result = cut_over(
                databases, [worker.id for worker in workers], show, whole=True, rehearse=not cutover
            )
    print_json(tables_for_json(result)) if as_json else say(details(result))
    if source_url or target_url:
        warn(_WITHOUT_SETTINGS)
    warn(verdict_with_reasons(result, "run this again with --cutover"))
    if result.blockers:
        raise typer.Exit(1)


def _workers_of(databases: "Databases", database: str, changes: "WorkerChanges") -> list["Worker"]:
    from table_sync.registry import check_gate, list_workers

    wanted = (server_name(changes.source_server), database.casefold())
    every = list_workers(databases.target) if check_gate(databases.target).is_open else []
    return [worker for worker in every if (worker.source_server, worker.source_database.casefold()) == wanted]


def _sum_up(plan: "Assessment") -> None:
    """Refuses where going on would mix two databases' tables. The rehearsal names whatever else blocks."""
    from table_sync.move import duration

    for finding in plan.findings:
        if apart := [each for each in finding.remedies if each.setting == "target_schema"]:
            raise Refused(f"{finding.message} Nothing was created.", None, *apart)
    rows = sum(table.rows or 0 for table in plan.tables)
    warn(f"Tables: {len(plan.tables):,}. Rows: {rows:,}. The load should take {duration(plan.load_seconds)}.")


def _tell_of(added: "AddedAll", workers: list["Worker"]) -> None:
    copied = {worker.source_name.casefold() for worker in workers}
    skipped = [each for each in added.skipped if each.table.casefold() not in copied]
    for line in first_few(
        [f"Skipped {each.table}: {worded(each.reason, each.remedies)}" for each in skipped]
    ):
        warn(line)
    warn_of_gaps(added)
    if not workers:
        raise Refused("No table could be added, so there is nothing to move.")


def _load(databases: "Databases", workers: list["Worker"]) -> None:
    """A table that fails here is tried again by the rehearsal, which says why."""
    from table_sync.model import is_loaded
    from table_sync.scheduling import sync_tables
    from table_sync.sync import PassOptions

    if loading := [worker for worker in workers if not (worker.sealed_at or is_loaded(worker))]:
        warn(f"Loading {counted(len(loading), 'table')}.")
        with progress_bar("Loading") as show:
            sync_tables(databases, loading, PassOptions(), show, lambda *_: None, estimates=True)


def _last_stage(workers: list["Worker"], cutover: bool) -> str:
    if all(worker.sealed_at for worker in workers):
        return "It is cut over already. Checking for late writers."
    return "Cutting over." if cutover else "Completing the schema, and rehearsing."
