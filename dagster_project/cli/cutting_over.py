"""`rowferry cutover`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dagster_project.cli.arguments import WorkerNames, chosen_workers, migrated_databases
from dagster_project.cli.output import JsonFlag, print_json, say, warn
from dagster_project.cli.progress import progress_bar
from dagster_project.cli.status import duration
from dagster_project.cli.verifying import described
from dagster_project.wording import worded
from table_sync.model import Refused

if TYPE_CHECKING:
    from table_sync.model import Worker
    from table_sync.move import Cutover, TableResult


def cutover(
    names: WorkerNames = None,
    everyone: Annotated[
        bool, typer.Option("--all", help="Every worker. Refuses while a table has none and isn't excluded.")
    ] = False,
    rehearse: Annotated[
        bool,
        typer.Option("--rehearse", help="Prove and prepare while the application writes. Seals nothing."),
    ] = False,
    full: Annotated[
        bool, typer.Option("--full", help="Read every row, whatever a rehearsal proved.")
    ] = False,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a report, as .html or .json.")
    ] = None,
    undo: Annotated[
        bool, typer.Option("--undo", help="Lift the seal. The workers come back paused.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Prove that both sides are equal, set sequences, and seal all the tables or none."""
    from table_sync.move import cut_over, undo_cutover

    if undo and (rehearse or full or report):
        raise Refused("--undo only lifts the seal. Leave out --rehearse, --full and --report.")
    if report:
        _check_report_file(report)
    with migrated_databases() as databases:
        ids = [worker.id for worker in chosen_workers(databases, names, everyone)]
        if undo:
            _show_opened(undo_cutover(databases, ids), as_json)
            return
        databases.require_source()
        with progress_bar("Rehearsing" if rehearse else "Cutting over") as show:
            result = cut_over(databases, ids, show, whole=everyone, rehearse=rehearse, full=full)
    _show(result, as_json)
    if report:
        _write_report(result, report)
    if result.blockers:
        raise typer.Exit(1)


def _check_report_file(path: Path) -> None:
    """Before the cut-over, where a wrong name costs no downtime."""
    if path.suffix.lower() not in (".html", ".htm", ".json"):
        raise Refused(f"The report's name must end in .html or .json, and {path} doesn't.")
    if (
        path.is_dir()
        or not path.parent.is_dir()
        or not os.access(path if path.exists() else path.parent, os.W_OK)
    ):
        raise Refused(f"Can't write the report to {path}. Check that its folder exists, and your rights.")


def _write_report(result: "Cutover", path: Path) -> None:
    from table_sync.move import report_html

    text = result.model_dump_json(indent=2) if path.suffix.lower() == ".json" else report_html(result)
    try:
        path.write_text(text + "\n", encoding="utf-8")
    except OSError as error:
        # The exit code must still tell whether the tables are sealed.
        warn(f"Can't write {path}: {error.strerror}. The console offers the same report.")


def _show(result: "Cutover", as_json: bool) -> None:
    if as_json:
        print_json([_with_cause(table, result) for table in result.tables])
    else:
        _show_tables(result)
    if result.blockers or not as_json:
        warn(_summary(result))
    for blocker in result.blockers:
        warn(f"  {worded(blocker.message, blocker.remedies)}")


def _show_tables(result: "Cutover") -> None:
    for table in result.tables:
        if table.rows_compared or table.equal or table.samples:
            say(_line(table, result))
    for name in result.excluded:
        say(f"Excluded: {name}")
    by_reason: dict[str, list[str]] = {}
    for note in result.left_by_hand:
        names = by_reason.setdefault(worded(note.reason, note.remedies), [])
        names.append(f"{note.kind.replace('_', ' ')} {note.name}")
    for reason, names in by_reason.items():
        say("\n  ".join([f"Not carried over. {reason}", *names]))


def _with_cause(table: "TableResult", result: "Cutover") -> "TableResult":
    """The list has no place for what blocks the whole, so each table that is otherwise silent tells it."""
    if not result.blockers or table.error or table.sealed or (result.rehearsal and table.equal):
        return table
    blocker = next((each for each in result.blockers if each.table == table.table), result.blockers[0])
    return table.model_copy(update={"error": blocker.message, "remedies": blocker.remedies})


def _line(table: "TableResult", result: "Cutover") -> str:
    is_blocking = any(blocker.table == table.table for blocker in result.blockers)
    if table.sealed and not table.equal and not is_blocking:
        return f"{table.table} → {table.target}: sealed before. The source is unchanged, and Postgres was written to."
    verdict = (
        "sealed" if table.sealed else "equal, but for rows being written" if table.is_in_use else "equal"
    )
    # The summary gives the cause.
    return described(table.model_copy(update={"error": None}), verdict)


def _summary(result: "Cutover") -> str:
    downtime = result.estimated_downtime_seconds
    estimate = "" if downtime is None else f" It will take about {duration(max(1, downtime))}."
    if result.outcome == "sealed":
        count = len(result.tables)
        return f"{count:,} {'table is' if count == 1 else 'tables are'} sealed, and the application's from now on."
    if result.outcome == "ready":
        return f"Ready for the cut-over.{estimate} Stop the source's writers, then run it without --rehearse."
    return "The cut-over would refuse:" if result.rehearsal else "The cut-over refused, and sealed nothing:"


def _show_opened(workers: list["Worker"], as_json: bool) -> None:
    if as_json:
        print_json(workers)
    for worker in [] if as_json else workers:
        say(
            f"Worker {worker.id} ({worker.source_name}) is {'open' if worker.worker_enabled else 'open, and paused'}."
        )
