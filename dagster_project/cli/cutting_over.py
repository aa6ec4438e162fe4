"""`rowferry cutover`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dagster_project.cli.arguments import WorkerNames, chosen_workers, migrated_databases
from dagster_project.cli.output import JsonFlag, first_few, print_json, require_writable_file, say, warn
from dagster_project.cli.progress import progress_bar
from dagster_project.cli.status import duration
from dagster_project.cli.verifying import described
from dagster_project.cli.writing_back import ScriptOption, table_lines, warn_if_read_only, write_back
from dagster_project.wording import sentence, worded
from table_sync.model import Refused, counted

if TYPE_CHECKING:
    from table_sync.model import Worker
    from table_sync.move import Cutover, TableResult, Undone

_MOST_REASONS = 20
_UNEQUAL = "NOT equal"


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
        bool,
        typer.Option(
            "--undo", help="Write back what is left, and lift the seal. The workers come back paused."
        ),
    ] = False,
    discard: Annotated[
        bool,
        typer.Option("--discard", help="With --undo: return without the changes that only Postgres has."),
    ] = False,
    script: ScriptOption = None,
    finish: Annotated[bool, typer.Option("--finish", help="End the way back, for good.")] = False,
    check: Annotated[
        bool, typer.Option("--check", help="Only check the sealed tables for late writers. Seals nothing.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Prove that both sides are equal, set sequences, and seal all the tables or none."""
    from table_sync.planning import head_start

    if (undo or finish) and (rehearse or full or report or check or (undo and finish)):
        raise Refused(
            "--undo and --finish each stand alone. Leave out --rehearse, --full, --check and --report."
        )
    if (discard or script) and (not undo or (discard and script)):
        raise Refused("--discard and --script are two ways to go on with --undo. Give that, and one of them.")
    if check and rehearse:
        raise Refused(
            "--check is for tables that are sealed, and --rehearse for those that aren't. Give one."
        )
    if report:
        _check_report_file(report)
    with migrated_databases() as databases:
        workers = chosen_workers(databases, names, everyone)
        if script:
            _script_for_undo(workers, script, as_json)
        with head_start(databases, [] if undo or finish else workers):
            from table_sync.move import check_sealed, cut_over, finish_cutover, undo_cutover
        ids = [worker.id for worker in workers]
        if undo:
            with progress_bar("Returning") as show:
                undone = undo_cutover(databases, ids, show, discard=discard)
            _show_undone(undone, discard, as_json)
            return
        if finish:
            _show_finished(finish_cutover(databases, ids), as_json)
            return
        databases.require_source()
        with progress_bar("Checking" if check else "Rehearsing" if rehearse else "Cutting over") as show:
            if check:
                result = check_sealed(databases, ids, show)
            else:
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
    require_writable_file(path, "the report")


def _write_report(result: "Cutover", path: Path) -> None:
    from table_sync.move import report_html

    text = result.model_dump_json(indent=2) if path.suffix.lower() == ".json" else report_html(result)
    try:
        path.write_text(text + "\n", encoding="utf-8")
    except OSError as error:
        # The exit code must still tell whether the tables are sealed.
        warn(f"Can't write {path}: {error.strerror}. The console offers the same report.")


def _show(result: "Cutover", as_json: bool) -> None:
    """What needs action comes first, and the rest is counted."""
    if as_json:
        print_json(tables_for_json(result))
    if result.blockers or not as_json:
        warn(verdict_with_reasons(result, "run it without --rehearse"))
    if not as_json:
        say(details(result))


def verdict_with_reasons(result: "Cutover", how_to_cut_over: str) -> str:
    blockers = first_few([worded(each.message, each.remedies) for each in result.blockers])
    verdict = "\n  ".join([_verdict(result, how_to_cut_over), *blockers])
    # Indented under blockers, advice would read as one of them.
    return ("\n" if blockers else "\n  ").join([verdict, *_advice(result)])


def details(result: "Cutover") -> str:
    return "\n".join([*_left_by_hand(result), *_tables(result)])


def tables_for_json(result: "Cutover") -> list["TableResult"]:
    return [_with_cause(table, result) for table in result.tables]


def _advice(result: "Cutover") -> Iterator[str]:
    sources = [server for server in result.servers if server.role == "source"]
    for way_back in result.way_backs:
        verdict = "The way back is ready." if way_back.is_ready else "The way back is not ready."
        yield worded(f"{verdict} {way_back.message}", way_back.remedies)
    if result.outcome == "ready":
        yield from (sentence(remedy) for server in sources for remedy in server.remedies)
        yield from (worded(f"{each.name}: {each.reason}", each.remedies) for each in result.costly_tables)
    elif result.outcome == "sealed" and not result.is_check:
        if all(server.is_read_only for server in sources):
            yield "The source was read-only, so it has no late writers."
        else:
            yield (
                "The source wasn't read-only, so a writer may still come. To check for late writers, run "
                "`rowferry cutover --all --check`. `rowferry up` does that daily for a week."
            )


def _left_by_hand(result: "Cutover") -> Iterator[str]:
    by_reason: dict[str, list[str]] = {}
    for note in result.left_by_hand:
        names = by_reason.setdefault(worded(note.reason, note.remedies), [])
        names.append(f"{note.kind.replace('_', ' ')} {note.name}")
    # A rare reason is the easiest to overlook.
    groups = sorted(by_reason.items(), key=lambda group: len(group[1]))
    for reason, names in groups[:_MOST_REASONS]:
        yield "\n  ".join([f"Not carried over. {reason}", *first_few(names, 3)])
    if any(len(names) > 4 for _, names in groups) or len(groups) > _MOST_REASONS:
        yield f"{len(result.left_by_hand):,} objects in all are not carried over. The report (--report) names each."
    if excluded := [*result.excluded, *(note.name for note in result.excluded_objects)]:
        yield f"Excluded: {', '.join(first_few(excluded, 5))}"


def _tables(result: "Cutover") -> Iterator[str]:
    """Names those that differ, and those of which a part wasn't looked at."""
    blocking = {
        blocker.table for blocker in result.blockers if blocker.kind in ("unequal", "written_to", "failed")
    }
    by_verdict: dict[str, list[TableResult]] = {}
    for table in result.tables:
        by_verdict.setdefault(_table_verdict(table, is_blocking=table.table in blocking), []).append(table)
    named = [(_UNEQUAL, table) for table in by_verdict.get(_UNEQUAL, []) if table.samples]
    named += [
        (verdict, table) for verdict, tables in by_verdict.items() for table in tables if _is_partial(table)
    ]
    # The blockers give the causes.
    yield from first_few(
        [described(table.model_copy(update={"error": None}), verdict) for verdict, table in named]
    )
    for verdict, tables in by_verdict.items():
        count = sum(table.rows_compared for table in tables if table.compared)
        compared = f" ({counted(count)} compared)" if count else ""
        yield f"{counted(len(tables), 'table')}: {verdict}{compared}."


def _is_partial(table: "TableResult") -> bool:
    return table.equal and bool(table.skipped_columns or table.row_filter or table.from_key is not None)


def _table_verdict(table: "TableResult", *, is_blocking: bool) -> str:
    if table.equal:
        return (
            "sealed" if table.sealed else "equal, but for rows being written" if table.is_in_use else "equal"
        )
    if table.sealed and table.compared and not is_blocking:
        return "sealed before. The source is unchanged, and Postgres was written to"
    return _UNEQUAL if table.rows_compared or table.compared else "not compared"


def _with_cause(table: "TableResult", result: "Cutover") -> "TableResult":
    """The list has no place for what blocks the whole, so each table that is otherwise silent tells it."""
    if not result.blockers or table.error or table.sealed or (result.rehearsal and table.equal):
        return table
    blocker = next((each for each in result.blockers if each.table == table.table), result.blockers[0])
    return table.model_copy(update={"error": blocker.message, "remedies": blocker.remedies})


def _verdict(result: "Cutover", how_to_cut_over: str) -> str:
    if result.is_check:
        if result.blockers:
            return "The check for late writers failed. The tables stay sealed:"
        return "No late writer: the source is as it was at the seal, but for what was written back."
    downtime = result.estimated_downtime_seconds
    estimate = "" if downtime is None else f" It will take about {duration(max(1, downtime))}."
    if result.outcome == "sealed":
        count = len(result.tables)
        return f"{count:,} {'table is' if count == 1 else 'tables are'} sealed, and the application's from now on."
    if result.outcome == "ready":
        return f"Ready for the cut-over.{estimate} Stop the source's writers, then {how_to_cut_over}."
    return "The cut-over would refuse:" if result.rehearsal else "The cut-over refused, and sealed nothing:"


def _script_for_undo(workers: list["Worker"], script: Path, as_json: bool) -> None:
    """Exits with 1, as the tables stay sealed."""
    from table_sync.model import display_name

    names = {(each.source_server, each.source_database.casefold()) for each in workers if each.sealed_at}
    named = [f"{server}:" * bool(server) + display_name(database) for server, database in names]
    write_back(named[0] if len(named) == 1 else None, script=script, as_json=as_json)
    warn(f"The tables stay sealed. Once {script} has run, undo again without --script.")
    raise typer.Exit(1)


def _show_undone(undone: "Undone", discard: bool, as_json: bool) -> None:
    if undone.counters:
        goal = "SQL Server may hand out numbers again that Postgres gave to no lasting row. To move past them, run:"
        warn("\n  ".join([goal, *undone.counters]))
    if as_json:
        print_json(undone.workers)
        return
    if written := sum(each.rows for each in undone.write_backs):
        say("\n".join([f"{counted(written)} written back:", *table_lines(undone.write_backs)]))
    for last in {each.database: each for each in undone.write_backs}.values():
        warn_if_read_only(last)
        compared = [table for table in last.tables if table.rows_compared is not None]
        late = [f"{table.table} ({counted(table.late_rows)})" for table in compared if table.late_rows]
        but = f", but for what only SQL Server has changed: {', '.join(first_few(late, 5))}" if late else ""
        count = sum(table.rows_compared or 0 for table in compared)
        say(f"{last.database}: both sides are equal ({counted(count)} compared){but}.")
    for worker in undone.workers:
        say(
            f"Worker {worker.id} ({worker.source_name}) is {'open' if worker.worker_enabled else 'open, and paused'}."
        )
    if discard:
        say(
            "Nothing was written back, and Postgres still has its changes. To take them out, run "
            "`rowferry verify --all --repair --delete-extra`."
        )


def _show_finished(workers: list["Worker"], as_json: bool) -> None:
    if as_json:
        print_json(workers)
    else:
        say(
            "The cut-over is finished, and has no way back. The application needs nothing in the schema rowferry."
        )
