"""Commands for moving a whole database, from `add-all` to `cutover`."""

from typing import TYPE_CHECKING, Annotated

import typer

from dagster_project.cli.arguments import (
    AllFlag,
    AllowDeletesFlag,
    DryRunFlag,
    WorkerNames,
    chosen_workers,
    migrated_databases,
)
from dagster_project.cli.output import JsonFlag, print_json, say, warn
from dagster_project.cli.progress import progress_bar
from dagster_project.cli.workers import Create, Dst, Every, Gaps, Mode, StripNul, Zone, changes_from, describe
from dagster_project.wording import worded
from table_sync.model.names import split_name

if TYPE_CHECKING:
    from table_sync.model.workers import Worker
    from table_sync.verify.results import Verification


def add_all(
    database: Annotated[str, typer.Argument(help="The source database.")],
    schema: Annotated[str | None, typer.Option(help="Only this source schema.")] = None,
    create: Create = False,
    dry_run: DryRunFlag = False,
    mode: Mode = None,
    every: Every = None,
    source_timezone: Zone = None,
    gaps: Gaps = None,
    dst: Dst = None,
    strip_nul: StripNul = None,
    as_json: JsonFlag = False,
) -> None:
    """Add a worker for every table of a database. Tables that it creates are mirrored."""
    from table_sync.model.workers import Worker
    from table_sync.move.adding import add_all as add_every_table

    options = {"source_timezone": source_timezone, "gaps": gaps, "dst": dst, "strip_nul": strip_nul}
    changes = changes_from(None, every, None, mode=mode, **options)
    [database] = split_name(database, 1) if database.startswith(("[", '"')) else [database]
    [schema] = split_name(schema, 1) if schema else [None]
    with migrated_databases() as databases, progress_bar(database):
        result = add_every_table(databases, database, schema, create, dry_run, changes)
    if as_json:
        print_json(result)
        return
    for statement in result.statements if dry_run else []:
        say(statement)
    for worker in result.added:
        if isinstance(worker, Worker):
            say(f"Added {describe(worker)}.")
    for skipped in result.skipped:
        warn(f"Skipped {skipped.table}: {worded(skipped.reason, skipped.remedies)}")
    warn(f"{len(result.added)} {'would be added' if dry_run else 'added'}, {len(result.skipped)} skipped.")


def verify(
    names: WorkerNames = None,
    everyone: Annotated[bool, typer.Option("--all", help="Every worker that isn't cut over.")] = False,
    repair: Annotated[bool, typer.Option("--repair", help="Mend missing and different rows first.")] = False,
    allow_deletes: AllowDeletesFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Compare every value on both sides, and name the keys that differ."""
    from table_sync.sync.passes import refuse_sealed
    from table_sync.verify.verification import verify_all

    with migrated_databases() as databases:
        workers = chosen_workers(databases, names, everyone, lambda each: not each.sealed_at)
        for worker in workers if repair else []:
            refuse_sealed(worker)
        databases.require_source()
        with progress_bar("Comparing") as show:
            results = verify_all(databases, workers, repair, allow_deletes, show)
    _report(workers, results, "equal", as_json)


def add_constraints(
    names: WorkerNames = None,
    everyone: Annotated[bool, typer.Option("--all", help="Every table that rowferry created.")] = False,
    dry_run: DryRunFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Give loaded tables the source's indexes and foreign keys."""
    from table_sync.schema.constraints import add_constraints as add_to_tables

    with migrated_databases() as databases, progress_bar("Adding indexes and foreign keys"):
        workers = chosen_workers(databases, names, everyone, lambda each: each.target_created)
        result = add_to_tables(databases, [worker.id for worker in workers], dry_run)
    if as_json:
        print_json(result)
    else:
        say("\n".join(result.statements) or "Nothing to add.")
        for skipped in result.skipped:
            warn(f"Left out {skipped.name} of {skipped.table}: {worded(skipped.reason, skipped.remedies)}")
    if any(skipped.failed for skipped in result.skipped):
        raise typer.Exit(1)


def cutover(
    names: WorkerNames = None,
    everyone: AllFlag = False,
    undo: Annotated[
        bool, typer.Option("--undo", help="Lift the seal. The workers come back paused.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Run a last pass, verify, set sequences, and seal the equal workers."""
    from table_sync.move.cutover import cut_over, undo_cutover

    with migrated_databases() as databases:
        workers = chosen_workers(databases, names, everyone)
        ids = [worker.id for worker in workers]
        if not undo:
            databases.require_source()
            with progress_bar("Cutting over") as show:
                results = cut_over(databases, ids, show)
            _report(workers, results, "sealed", as_json)
        elif as_json:
            print_json(undo_cutover(databases, ids))
        else:
            for worker in undo_cutover(databases, ids):
                state = "open" if worker.worker_enabled else "open, and paused"
                say(f"Worker {worker.id} ({worker.source_name}) is {state}.")


def import_workers(
    table: Annotated[str, typer.Option("--from", metavar="SCHEMA.TABLE")] = "public.db_migration_workers",
    as_json: JsonFlag = False,
) -> None:
    """Take over an existing worker table, paused, and leave it untouched."""
    from table_sync.workers.importing import import_workers as import_table

    with migrated_databases() as databases:
        imported = import_table(databases, table)
    if as_json:
        print_json(imported)
        return
    for worker in imported:
        say(worded("\n  ".join([f"Imported {describe(worker)}.", *worker.notes]), worker.remedies))
    say(f"{len(imported)} imported. Stop the old program, then `rowferry resume` each.")


def _report(workers: list["Worker"], results: list["Verification"], success: str, as_json: bool) -> None:
    by_id = {worker.id: worker for worker in workers}
    if as_json:
        print_json(results)
    elif not results:
        say("No worker is left to compare. `rowferry list` shows the workers.")
    for result in [] if as_json else results:
        worker = by_id[result.worker_id]
        was_sealed = worker.sealed_at and success == "sealed"
        verdict = "cut over before, and not compared again." if was_sealed else _verdict(result, success)
        say(f"{worker.source_name} → {worker.target_name}: {verdict}")
    if not all(result.equal for result in results):
        raise typer.Exit(1)


def _verdict(result: "Verification", success: str) -> str:
    repaired = f", {result.rows_repaired:,} repaired" if result.rows_repaired else ""
    if result.equal:
        return f"{success} ({result.rows_compared:,} rows compared{repaired})."
    lines = [f"NOT {success}{repaired}."]
    for kind, keys in result.samples.items():
        if count := getattr(result, kind):
            lines.append(f"{count:,} {kind}: {'; '.join(map(str, keys))}{'; …' if count > len(keys) else ''}")
    if result.not_yet_copied:
        lines.append(f"{result.not_yet_copied:,} of the missing rows are newer than the last pass.")
    return "\n  ".join([*lines, *([worded(result.error, result.remedies)] if result.error else [])])
