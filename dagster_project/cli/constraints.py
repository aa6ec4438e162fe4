"""The command that gives loaded tables the rest of their schema."""

from collections import Counter
from typing import TYPE_CHECKING, Annotated

import typer

from dagster_project.cli.arguments import DryRunFlag, WorkerNames, chosen_workers, migrated_databases
from dagster_project.cli.output import JsonFlag, print_json, say, warn
from dagster_project.cli.progress import progress_bar
from dagster_project.wording import worded

if TYPE_CHECKING:
    from table_sync.schema import AddedConstraints

_VERDICTS = {"by_hand": "Left out", "failed": "Could not carry over", "blocking": "Blocks the cut-over:"}
_COUNTED = {"planned": "to add", "done": "in place", "at_cutover": "ready for the cut-over"}


def add_constraints(
    names: WorkerNames = None,
    everyone: Annotated[bool, typer.Option("--all", help="Every table that rowferry created.")] = False,
    dry_run: DryRunFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Give loaded tables the source's defaults, checks, indexes, foreign keys and views."""
    from table_sync.schema import add_constraints as add_to_tables

    with migrated_databases() as databases, progress_bar("Completing the schema"):
        workers = chosen_workers(databases, names, everyone, lambda each: each.target_created)
        result = add_to_tables(databases, [worker.id for worker in workers], dry_run)
    if as_json:
        print_json(result)
    else:
        _describe(result, dry_run)
    if any(skipped.failed for skipped in result.skipped):
        raise typer.Exit(1)


def _describe(result: "AddedConstraints", dry_run: bool) -> None:
    say("\n".join(result.statements) or "Nothing to add.")
    if dry_run and result.at_cutover:
        # As comments, so that the output can be run as a script without stopping the sync.
        lines = "\n".join(result.at_cutover).splitlines()
        say("\n".join(f"-- {line}" for line in ["The cut-over will run these:", *lines]))
    for each in (each for each in result.objects if not each.carried):
        kind = each.kind.replace("_", " ")
        warn(f"{_VERDICTS[each.state]} the {kind} {each.name}: {worded(each.reason or '', each.remedies)}")
    states = Counter(_COUNTED.get(each.state, "not carried over") for each in result.objects)
    if states:
        warn(", ".join(f"{count:,} {state}" for state, count in states.items()) + ".")
