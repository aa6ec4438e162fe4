"""Commands that add, change and list workers."""

from enum import StrEnum, auto
from typing import TYPE_CHECKING, Annotated

import typer

from dagster_project.cli.arguments import (
    DryRunFlag,
    WorkerName,
    migrated_databases,
    named_worker,
)
from dagster_project.cli.output import JsonFlag, print_json, print_table, say, warn
from dagster_project.cli.worker_options import CreateFlag, with_worker_options
from dagster_project.wording import worded
from table_sync.model.names import split_list, split_name
from table_sync.model.written import parse_interval

if TYPE_CHECKING:
    from table_sync.model.workers import Worker
    from table_sync.workers.options import WorkerChanges


class ModeChoice(StrEnum):
    append = auto()
    mirror = auto()


class GapsChoice(StrEnum):
    fill = auto()
    leave = auto()


class DstChoice(StrEnum):
    earlier = auto()
    later = auto()


Target = Annotated[str | None, typer.Option(metavar="SCHEMA.TABLE", help="Default: the same name in public.")]
Pk = Annotated[str | None, typer.Option(metavar="COL", help="The key's columns. Default: the primary key.")]
Every = Annotated[str | None, typer.Option(metavar="INTERVAL", help="Seconds, or 5m, 2h, 1d. Default: 300.")]
Create = Annotated[bool, typer.Option("--create", help="Create the target table unless it exists.")]
SkipColumns = Annotated[str | None, typer.Option(metavar="A,B", help="Source columns to leave out.")]
Zone = Annotated[str | None, typer.Option(metavar="ZONE", help="The zone of the source's zoneless times.")]
FromKey = Annotated[int | None, typer.Option(metavar="N", help="Copy nothing below this key.")]
Gaps = Annotated[
    GapsChoice | None,
    typer.Option(case_sensitive=False, help="Whether to copy old rows that the target lacks."),
]
Dst = Annotated[
    DstChoice | None,
    typer.Option(case_sensitive=False, help="The instant for a time that clocks repeat or skip."),
]
StripNul = Annotated[
    bool | None, typer.Option("--strip-nul/--keep-nul", help="Drop NUL characters from text.")
]
Mode = Annotated[
    ModeChoice | None, typer.Option(case_sensitive=False, help="mirror also follows updates and deletes.")
]


@with_worker_options(for_one_table=True)
def add(
    source: Annotated[
        str, typer.Argument(help="The table or view, as db.schema.table, schema.table or table.")
    ],
    changes: "WorkerChanges",
    create: CreateFlag = False,
    dry_run: DryRunFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Add a worker for one table."""
    from table_sync.workers.doctor import advice_for
    from table_sync.workers.setup import add_worker, statements_to_add

    names = dict(
        zip(("source_database", "source_schema", "source_table"), split_name(source, 3), strict=True)
    )
    changes = changes.model_copy(update=names)
    with migrated_databases() as databases:
        if dry_run:
            statements = statements_to_add(databases, changes, create)
            if as_json:
                print_json({"statements": statements})
            else:
                say("\n".join(statements) or "-- The target exists, and fits.")
            return
        worker = add_worker(databases, changes, create)
        _show(worker, "Added", as_json)
        for advice in advice_for(databases, worker):
            warn(advice)


@with_worker_options(for_one_table=True)
def edit(
    name: WorkerName,
    changes: "WorkerChanges",
    create: CreateFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Change a worker. Options that are left out keep their values."""
    from table_sync.workers.setup import edit_worker

    with migrated_databases() as databases:
        _show(edit_worker(databases, named_worker(databases, name).id, changes, create), "Changed", as_json)


def pause(name: WorkerName, as_json: JsonFlag = False) -> None:
    """Stop a worker's automatic passes. It still runs by hand."""
    _show(_set_enabled(name, False), "Paused", as_json)


def resume(name: WorkerName, as_json: JsonFlag = False) -> None:
    """Start a worker's automatic passes again."""
    _show(_set_enabled(name, True), "Resumed", as_json)


def remove(name: WorkerName, as_json: JsonFlag = False) -> None:
    """Remove a worker. No data changes on either side."""
    from table_sync.workers.setup import remove_worker

    with migrated_databases() as databases:
        _show(remove_worker(databases, named_worker(databases, name).id), "Removed", as_json)


def list_workers(as_json: JsonFlag = False) -> None:
    """Show the workers and their last passes."""
    from table_sync.registry.workers import list_workers as stored_workers

    with migrated_databases() as databases:
        found = stored_workers(databases.target)
    if as_json:
        print_json(found)
    elif not found:
        say("There are no workers yet. Add one with `rowferry add TABLE`.")
    else:
        headings = ["ID", "Source", "Target", "Mode", "Every", "Last pass", "Source rows", "Target rows"]
        print_table(headings, map(_row, found))
        for worker in found:
            if worker.last_error:
                say(f"\nWorker {worker.id}: {worded(worker.last_error, worker.last_remedies)}")


def changes_from(
    target: str | None = None, every: str | None = None, skip_columns: str | None = None, **given: object
) -> "WorkerChanges":
    from table_sync.workers.options import WorkerChanges

    if target is not None:
        given["target_schema"], given["target_table"] = split_name(target, 2)
    if every is not None:
        given["interval_seconds"] = parse_interval(every)
    if skip_columns is not None:
        given["skip_columns"] = split_list(skip_columns)
    return WorkerChanges.model_validate({name: value for name, value in given.items() if value is not None})


def describe(worker: "Worker") -> str:
    route = f"{worker.source_name} → {worker.target_name}"
    return f"worker {worker.id}: {route}, {_mode(worker)}, every {worker.interval_seconds} s"


def _set_enabled(name: str, enabled: bool) -> "Worker":
    from table_sync.registry.workers import update_worker

    with migrated_databases() as databases, databases.target.begin() as connection:
        return update_worker(connection, named_worker(databases, name).id, worker_enabled=enabled)


def _show(worker: "Worker", verb: str, as_json: bool) -> None:
    if as_json:
        print_json(worker)
    else:
        say(f"{verb} {describe(worker)}.")


def _mode(worker: "Worker") -> str:
    return "inserts only" if worker.mode == "append" else worker.mode


def _row(worker: "Worker") -> list[object]:
    every = (
        "cut over"
        if worker.sealed_at
        else f"{worker.interval_seconds} s"
        if worker.worker_enabled
        else "paused"
    )
    finished = worker.last_run_finished_at
    last_pass = f"{worker.last_run_status} {finished.astimezone():%Y-%m-%d %H:%M:%S}" if finished else "never"
    age = f" (as of {worker.counts_as_of.astimezone():%m-%d %H:%M})" if worker.counts_as_of else ""
    counts = (worker.last_source_row_count, worker.last_target_row_count)
    source_rows, target_rows = ("" if count is None else f"{count:,}" for count in counts)
    names = (worker.source_name, worker.target_name)
    return [worker.id, *names, _mode(worker), every, last_pass, source_rows, target_rows + age]
