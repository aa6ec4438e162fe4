"""Commands for `rowferry.yaml`: `export` and `apply`."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dagster_project.cli.arguments import migrated_databases
from dagster_project.cli.output import JsonFlag, print_json, say
from table_sync.model import written_interval

if TYPE_CHECKING:
    from table_sync.workers import Applied, Entry


def export(
    schema: Annotated[
        bool, typer.Option("--schema", help="Print the file's JSON schema, for editors.")
    ] = False,
) -> None:
    """Print the workers as a rowferry.yaml."""
    from table_sync.workers import export_config, json_schema

    if schema:
        print_json(json_schema())
        return
    with migrated_databases() as databases:
        # YAML is UTF-8, whatever the terminal is.
        sys.stdout.buffer.write(export_config(databases.target).encode())


def apply(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The set-up.")] = Path("rowferry.yaml"),
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the difference, and change nothing.")
    ] = False,
    prune: Annotated[
        bool, typer.Option("--prune", help="Remove the workers that the file doesn't have.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Make the workers match a rowferry.yaml, all or nothing. No data is dropped."""
    from table_sync.workers import apply_config, read_config

    config = read_config(file)
    with migrated_databases() as databases:
        applied = apply_config(databases, config, dry_run=dry_run, prune=prune)
    if as_json:
        print_json(applied)
    else:
        say("\n".join([*_difference(applied, prune), _summary(applied, dry_run)]))


def _difference(applied: "Applied", prune: bool) -> list[str]:
    lines = [f"+ {_route(entry)}" for entry in applied.added]
    for entry in applied.changed:
        lines += [f"~ {_route(entry)}", *(f"    {_change(*each)}" for each in entry.settings.items())]
        lines += [f"    {entry.note}"] if entry.note else []
    lines += [f"- {_route(entry)}" for entry in applied.removed]
    lines += [
        f"~ {each.database} excludes {', '.join(each.patterns) or 'nothing'}" for each in applied.excluded
    ]
    lines += [
        f"~ {each.database} excludes the objects: {', '.join(each.patterns) or 'none'}"
        for each in applied.excluded_objects
    ]
    reason = "was cut over, so it stays" if prune else "is not in the file; --prune removes it"
    return lines + [f"  {_route(entry)} {reason}." for entry in applied.kept]


def _change(setting: str, values: tuple[Any, ...]) -> str:
    """In the file's own words."""
    from table_sync.workers import KEY_OF_SETTING

    if setting == "worker_enabled":
        setting, values = "paused", tuple(not each for each in values)
    elif setting == "interval_seconds":
        values = tuple(map(written_interval, values))
    old, new = (
        each if isinstance(each, str | None) else json.dumps(each, ensure_ascii=False) for each in values
    )
    return f"{KEY_OF_SETTING.get(setting, setting)}: {old or '(none)'} → {new or '(none)'}"


def _route(entry: "Entry") -> str:
    worker = "" if entry.worker_id is None else f"worker {entry.worker_id}: "
    return f"{worker}{entry.source} → {entry.target}{' (new table)' if entry.creates_table else ''}"


def _summary(applied: "Applied", dry_run: bool) -> str:
    counts = f"{len(applied.added)} added, {len(applied.changed)} changed, {len(applied.removed)} removed"
    return f"{'Dry run: ' if dry_run else ''}{counts}, {applied.unchanged} unchanged."
