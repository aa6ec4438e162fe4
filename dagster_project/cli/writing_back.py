"""`rowferry write-back`."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dagster_project.cli.arguments import migrated_databases
from dagster_project.cli.output import JsonFlag, print_json, require_writable_file, say, warn
from dagster_project.cli.progress import progress_bar
from dagster_project.wording import explained, sentence
from table_sync.model import Refused, RowferryError, counted

if TYPE_CHECKING:
    from table_sync.way_back import WriteBack

_COUNTED = {"inserted": "inserted", "updated": "updated", "deleted": "deleted", "stopped": "in the way"}
_STOPS_SHOWN = 20
ScriptOption = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Write the changes as T-SQL for a DBA, and not to SQL Server."),
]


def write_back(
    database: Annotated[
        str | None, typer.Argument(metavar="[DATABASE]", help="Default: each one that is cut over.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Count the changes by table, and write nothing.")
    ] = False,
    script: ScriptOption = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Let Postgres's row win where both sides were changed.")
    ] = False,
    leave: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="A table or column that only Postgres has, and that may stay there."
        ),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Bring SQL Server level with Postgres after a cut-over, in one transaction."""
    from table_sync import move

    if dry_run and script:
        raise Refused("--dry-run only counts, and --script writes a file. Give one.")
    if script:
        require_writable_file(script, "the script")
    results, has_failed = [], False
    with migrated_databases() as databases:
        places = move.with_way_back(databases, database)
        if len(places) > 1 and (script or leave):
            raise Refused(f"Name the database that this is for: {', '.join(map(str, places))}.")
        for place in places:
            try:
                with progress_bar("Writing back") as show:
                    result, text = move.write_back(
                        databases,
                        place,
                        show,
                        dry_run=dry_run,
                        as_script=bool(script),
                        overwrite=overwrite,
                        leave=leave or (),
                    )
            except RowferryError as error:
                if len(places) == 1:
                    raise
                warn(f"{place}: {explained(error)}")
                has_failed = True
                continue
            if script and text is not None:
                _save(script, text)
            results.append(result)
            _show(result, script, as_json)
    if as_json:
        print_json(results)
    if has_failed or any(each.stops for each in results):
        raise typer.Exit(1)


def table_lines(results: Sequence["WriteBack"]) -> Iterator[str]:
    for table in (table for result in results for table in result.tables):
        counts = [f"{count:,} {word}" for name, word in _COUNTED.items() if (count := getattr(table, name))]
        if rounded := table.times_rounded:
            counts.append(f"{counted(rounded, 'time')} rounded")
        if counts:
            yield f"  {table.table}: {', '.join(counts)}"


def warn_if_read_only(result: "WriteBack") -> None:
    if result.to_allow_writes:
        warn(f"{result.database} is read-only. To let it take writes, run: {result.to_allow_writes}")


def _save(path: Path, text: str) -> None:
    try:
        # By the byte order mark, sqlcmd and Management Studio know it for UTF-8.
        path.write_text(text, encoding="utf-8-sig", newline="")
    except OSError as error:
        raise RowferryError(f"Can't write {path}: {error.strerror}.") from None


def _show(result: "WriteBack", script: Path | None, as_json: bool) -> None:
    if result.stops:
        named = [str(each) for each in result.stops[:_STOPS_SHOWN]]
        more = [f"… and {result.stop_count - len(named):,} more."] * (result.stop_count > len(named))
        remedies = dict.fromkeys(
            sentence(each) for stop in result.stops[:_STOPS_SHOWN] for each in stop.remedies
        )
        warn("\n  ".join([f"Nothing is written to {result.database}:", *named, *more, *remedies]))
    if as_json:
        return
    warn_if_read_only(result)
    moment = f"Postgres as of {result.as_of:%Y-%m-%d %H:%M:%S} UTC"
    verdicts = {
        "level": f"{result.database} was level already with {moment}.",
        "written": f"{result.database} is level with {moment}: {counted(result.rows)} written.",
        "counted": f"{counted(result.rows)} would be written to {result.database}. Nothing was.",
        "scripted": f"{script} writes {counted(result.rows)} to {result.database}, from {moment}. Nothing has run yet.",
    }
    late = sum(each.late_rows for each in result.tables)
    if late and not result.stops:
        verdicts[result.outcome] += f" Only SQL Server has changed a further {counted(late)}, which it keeps."
    if lines := [*([] if result.stops else [verdicts[result.outcome]]), *table_lines([result])]:
        say("\n".join(lines))
