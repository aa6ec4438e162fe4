"""Commands that choose what is moved of a database: `add-all` and `exclude`."""

from typing import TYPE_CHECKING, Annotated

import typer

from dagster_project.cli.arguments import DryRunFlag, migrated_databases
from dagster_project.cli.output import JsonFlag, print_json, say, warn
from dagster_project.cli.progress import progress_bar
from dagster_project.cli.schema_objects import excluded_section
from dagster_project.cli.worker_options import AdoptFlag, CreateFlag, with_worker_options
from dagster_project.cli.workers import describe
from dagster_project.wording import worded
from table_sync.model import split_database, split_name

if TYPE_CHECKING:
    from table_sync.move import AddedAll
    from table_sync.planning import Databases
    from table_sync.workers import WorkerChanges

SchemaOption = Annotated[str | None, typer.Option(help="Only this source schema.")]
ExcludeOption = Annotated[
    list[str] | None,
    typer.Option("--exclude", metavar="PATTERN", help="Tables that stay behind, such as 'dbo.Tmp*'."),
]


@with_worker_options(for_one_table=False)
def add_all(
    database: Annotated[str, typer.Argument(help="The source database.")],
    changes: "WorkerChanges",
    schema: SchemaOption = None,
    patterns: ExcludeOption = None,
    create: CreateFlag = False,
    adopt: AdoptFlag = False,
    dry_run: DryRunFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Add a worker for every table of a database. Tables that it creates are mirrored."""
    from table_sync.move import add_all as add_every_table

    [schema] = split_name(schema, 1) if schema else [None]
    with migrated_databases() as databases, progress_bar(database) as show:
        database, changes = on_its_server(databases, database, changes)
        result = add_every_table(
            databases,
            database,
            schema,
            create,
            dry_run,
            changes,
            exclude=patterns or (),
            adopt=adopt,
            on_progress=show,
        )
    if as_json:
        print_json(result)
    else:
        _show_added(result, dry_run)
    warn_of_gaps(result)


def on_its_server(
    databases: "Databases", written: str, changes: "WorkerChanges"
) -> tuple[str, "WorkerChanges"]:
    """The database's plain name. A server's name in front of it goes into the changes."""
    server, database = split_database(written, databases.source_names)
    return database, changes.model_copy(update={"source_server": server}) if server else changes


def warn_of_gaps(result: "AddedAll") -> None:
    for pattern in result.unmatched:
        warn(f"The pattern {pattern} covers no table. Give one pattern per --exclude, with * for any text.")
    for note in result.hidden:
        warn(f"The cut-over will refuse: {worded(note.reason, note.remedies)}")


def exclude(
    names: Annotated[
        list[str], typer.Argument(metavar="NAME...", help="Tables, as db.schema.table, with * for any text.")
    ],
    are_objects: Annotated[
        bool,
        typer.Option(
            "--object", help="The names are those of checks, triggers and so on, as plan prints them."
        ),
    ] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Take the exclusion back.")] = False,
    source: Annotated[str | None, typer.Option(metavar="NAME", help="A further SQL Server.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Record that tables or objects stay behind on purpose, so that the cut-over goes on without them."""
    from table_sync.move import ObjectExclusion, exclude_objects, exclude_tables

    record = exclude_objects if are_objects else exclude_tables
    with migrated_databases() as databases:
        exclusions = record(databases, names, undo=undo, source_server=source)
    if as_json:
        print_json(exclusions)
        return
    say("\n".join(f"{each} is {'no longer ' if undo else ''}excluded." for each in exclusions))
    covered = [one for each in exclusions if isinstance(each, ObjectExclusion) for one in each.objects]
    if listed := excluded_section(covered, verbose=False):
        warn(listed)
    if carried := sum(each.carried for each in covered):
        warn(f"Carried over all the same, unless that fails: {carried:,}.")


def _show_added(result: "AddedAll", dry_run: bool) -> None:
    from table_sync.model import Worker

    for statement in result.statements if dry_run else []:
        say(statement)
    for worker in result.added:
        if isinstance(worker, Worker):
            say(f"Added {describe(worker)}.")
    for name in result.excluded:
        warn(f"Excluded {name}.")
    for skipped in result.skipped:
        warn(f"Skipped {skipped.table}: {worded(skipped.reason, skipped.remedies)}")
    excluded = f", {len(result.excluded)} excluded" if result.excluded else ""
    warn(
        f"{len(result.added)} {'would be added' if dry_run else 'added'}, {len(result.skipped)} skipped{excluded}."
    )
