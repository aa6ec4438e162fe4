"""The command `plan`."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dagster_project.cli.output import JsonFlag, print_json, print_table, say, warn
from dagster_project.cli.worker_options import with_worker_options
from dagster_project.settings import load_settings
from dagster_project.wording import worded
from table_sync.model import Refused, split_name

if TYPE_CHECKING:
    from table_sync.move import Assessment
    from table_sync.workers import WorkerChanges


@with_worker_options(for_one_table=False)
def plan(
    database: Annotated[str, typer.Argument(help="The source database.")],
    changes: "WorkerChanges",
    schema: Annotated[str | None, typer.Option(help="Only this source schema.")] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", file_okay=False, help="Save the T-SQL that is left by hand.")
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", dir_okay=False, help="Write the plan as one page.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Assess the move of a database. Needs no target, and only reads the source."""
    from table_sync.move import assess_database

    [database] = split_name(database, 1) if database.startswith(("[", '"')) else [database]
    [schema] = split_name(schema, 1) if schema else [None]
    with closing(load_settings().databases(needs_target=False)) as databases:
        assessment = assess_database(databases, database, schema, changes)
    _write_files(assessment, out, report)
    if as_json:
        print_json(assessment)
    else:
        _show(assessment)


def _write_files(assessment: "Assessment", out: Path | None, report: Path | None) -> None:
    from table_sync.move import assessment_html, save_scripts

    try:
        if report is not None:
            report.write_text(assessment_html(assessment, worded), encoding="utf-8", errors="replace")
            warn(f"The plan is in {report}.")
        if out is not None:
            warn(f"Scripts saved in {out}: {len(save_scripts(assessment, out)):,}.")
    except OSError as error:
        raise Refused(f"Can't write {error.filename}: {error.strerror}.") from None


def _show(assessment: "Assessment") -> None:
    from rich.filesize import decimal

    from table_sync.move import duration

    print_table(
        ["Table", "Target", "Rows", "Size", "Mode", "How changes are found"],
        [
            (t.table, t.target, t.rows and f"{t.rows:,}", t.bytes and decimal(t.bytes), t.mode, t.changes)
            for t in assessment.tables
        ],
    )
    if assessment.shares:
        say("")
        shares = [(s.kind.replace("_", " "), s.carried, s.total - s.carried) for s in assessment.shares]
        print_table(["Object", "Carried over", "By hand"], shares)
    by_hand = [each for each in assessment.objects if not each.carried]
    _section("Left by hand", [worded(f"{o.name}: {o.reason}", o.remedies) for o in by_hand])
    for heading, blocks in (("What will differ, and advice", False), ("To deal with first", True)):
        findings = [each for each in assessment.findings if each.blocks is blocks]
        _section(
            heading,
            [worded(f"{f.table}: {f.message}" if f.table else f.message, f.remedies) for f in findings],
        )
    say(f"\nThe first load should take {duration(assessment.load_seconds)}.")


def _section(heading: str, lines: list[str]) -> None:
    if lines:
        say("\n- ".join([f"\n{heading}:", *(line.replace("\n", "\n  ") for line in lines)]))
