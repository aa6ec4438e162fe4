"""Commands that add, change and remove workers."""

from typing import TYPE_CHECKING, Annotated

import typer

from dagster_project.cli.arguments import (
    AllFlag,
    DryRunFlag,
    WorkerName,
    WorkerNames,
    chosen_workers,
    migrated_databases,
    named_worker,
)
from dagster_project.cli.output import JsonFlag, print_json, say, warn
from dagster_project.cli.worker_options import AdoptFlag, CreateFlag, with_worker_options
from dagster_project.wording import worded
from table_sync.model import Refused, server_name, split_name, split_server

if TYPE_CHECKING:
    from table_sync.model import Worker
    from table_sync.workers import WorkerChanges


@with_worker_options(for_one_table=True)
def add(
    source: Annotated[
        str,
        typer.Argument(metavar="TABLE", help="The table or view, as db.schema.table, schema.table or table."),
    ],
    changes: "WorkerChanges",
    create: CreateFlag = False,
    adopt: AdoptFlag = False,
    dry_run: DryRunFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Add a worker for one table."""
    from table_sync.workers import add_worker, advice_for, statements_to_add

    with migrated_databases() as databases:
        changes = _with_table(changes, source, databases.source_names)
        if dry_run:
            statements = statements_to_add(databases, changes, create, adopt=adopt)
            if as_json:
                print_json({"statements": statements})
            else:
                say("\n".join(statements) or "-- The target exists, and fits.")
            return
        worker = add_worker(databases, changes, create, adopt=adopt)
        _show(worker, "Added", as_json)
        for advice in advice_for(databases, worker):
            warn(advice)


@with_worker_options(for_one_table=True)
def edit(
    name: WorkerName,
    changes: "WorkerChanges",
    create: CreateFlag = False,
    adopt: AdoptFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Change a worker. Options that are left out keep their values."""
    from table_sync.workers import edit_worker

    with migrated_databases() as databases:
        before = named_worker(databases, name)
        worker = edit_worker(databases, before.id, changes, create, adopt=adopt)
    _show(worker, "Changed", as_json)
    if changes.text and worker.target_created:
        warn(
            "Any table that a foreign key on text ties to it has the same text now. To translate checks, computed "
            "columns and views for it, run `rowferry add-constraints --all`."
        )
    if note := worker.note_on_filter(before.row_filter):
        warn(note)


def pause(names: WorkerNames = None, everyone: AllFlag = False, as_json: JsonFlag = False) -> None:
    """Stop workers' automatic passes. They still run by hand."""
    _set_enabled(names, everyone, False, as_json)


def resume(names: WorkerNames = None, everyone: AllFlag = False, as_json: JsonFlag = False) -> None:
    """Start workers' automatic passes again."""
    _set_enabled(names, everyone, True, as_json)


def remove(name: WorkerName, as_json: JsonFlag = False) -> None:
    """Remove a worker. No data changes on either side."""
    from table_sync.workers import remove_worker

    with migrated_databases() as databases:
        _show(remove_worker(databases, named_worker(databases, name).id), "Removed", as_json)


def import_workers(
    table: Annotated[
        str, typer.Option("--from", metavar="SCHEMA.TABLE", help="The other program's table.")
    ] = "public.db_migration_workers",
    server: Annotated[
        str, typer.Option("--source", metavar="NAME", help="The further SQL Server that they read.")
    ] = "",
    as_json: JsonFlag = False,
) -> None:
    """Take over an existing worker table, paused, and leave it untouched."""
    from table_sync.workers import import_workers as import_table

    with migrated_databases() as databases:
        found = import_table(databases, table, server_name(server))
    if as_json:
        print_json(found)
        return
    imported = [worker for worker in found if worker.is_new]
    for worker in imported:
        say(worded("\n  ".join([f"Imported {describe(worker)}.", *worker.notes]), worker.remedies))
    there = len(found) - len(imported)
    say(
        f"{len(imported)} imported"
        + (f"; {there} had a worker already." if there else ".")
        + (" Stop the old program, then run `rowferry resume --all`." if imported else "")
    )


def describe(worker: "Worker") -> str:
    route = f"{worker.source_name} → {worker.target_name}"
    return f"worker {worker.id}: {route}, {worker.mode}, every {worker.interval_seconds} s"


def _with_table(changes: "WorkerChanges", written: str, servers: list[str]) -> "WorkerChanges":
    server, table = split_server(written, servers)
    if server and server_name(changes.source_server or server) != server:
        raise Refused(f"{written} and --source name two servers. Leave one out.")
    names = zip(("source_database", "source_schema", "source_table"), split_name(table, 3), strict=True)
    return changes.model_copy(update={**dict(names), "source_server": server or changes.source_server})


def _set_enabled(names: list[str] | None, everyone: bool, enabled: bool, as_json: bool) -> None:
    from table_sync.registry import set_enabled

    with migrated_databases() as databases:
        chosen = chosen_workers(databases, names, everyone, lambda each: not each.sealed_at)
        changed = set_enabled(databases.target, [worker.id for worker in chosen], enabled)
    if as_json:
        print_json(changed[0] if names and len(names) == 1 else changed)
    else:
        verb = "Resumed" if enabled else "Paused"
        say("\n".join(f"{verb} {describe(worker)}." for worker in changed) or "No worker is syncing.")


def _show(worker: "Worker", verb: str, as_json: bool) -> None:
    if as_json:
        print_json(worker)
    else:
        say(f"{verb} {describe(worker)}.")
