"""The command `prove`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from textwrap import indent
from typing import TYPE_CHECKING, Annotated

import typer

from dagster_project.cli.arguments import migrated_databases
from dagster_project.cli.output import JsonFlag, first_few, print_json, require_writable_file, say, warn
from dagster_project.cli.progress import progress_bar
from dagster_project.cli.schema_objects import VerboseFlag, section
from dagster_project.wording import worded
from table_sync.model import Refused, first_names

if TYPE_CHECKING:
    from table_sync.prove import Judged, Proving


def prove(
    database: Annotated[str, typer.Argument(help="The source database.")],
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NAME]...", help="Routines or views; * stands for any text."),
    ] = None,
    scratch: Annotated[
        bool, typer.Option("--scratch", help="The source is a restored copy, so run what writes too.")
    ] = False,
    calls: Annotated[Path | None, typer.Option(metavar="FILE", help="Also make these EXEC calls.")] = None,
    queries: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Translate and prove these T-SQL statements.")
    ] = None,
    query_store: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, max=10_000, help="The same for the N most frequent reads."),
    ] = None,
    seed: Annotated[int, typer.Option(help="Another seed makes up other calls.")] = 0,
    max_calls: Annotated[int, typer.Option(min=1, max=100_000, help="To make up for each routine.")] = 200,
    timeout: Annotated[int, typer.Option(metavar="SECONDS", min=1, max=86_400, help="For each call.")] = 10,
    max_rows: Annotated[
        int, typer.Option(min=10, max=100_000_000, help="In a call's answer, and in a table that it writes.")
    ] = 100_000,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", dir_okay=False, help="Write the verdicts as one page.")
    ] = None,
    verbose: VerboseFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Run routines, views and queries on both servers, and compare what they do."""
    from table_sync.prove import ProveOptions, proving_html
    from table_sync.schema import prove_routines

    if report is not None:
        require_writable_file(report, "the report")
    options = ProveOptions(scratch, seed, max_calls, timeout, max_rows)
    with migrated_databases() as databases, progress_bar("Reading both databases") as show:
        proving = prove_routines(
            databases,
            database,
            names or (),
            options,
            calls=calls,
            queries=queries,
            query_store=query_store,
            on_progress=show,
        )
    if as_json:
        print_json(proving)
    else:
        say("\n\n".join(filter(None, _paragraphs(proving, verbose or bool(names)))))
    if report is not None:
        try:
            report.write_text(proving_html(proving, worded), encoding="utf-8", errors="replace")
        except OSError as error:
            raise Refused(f"Can't write {report}: {error.strerror}.") from None
        warn(f"The report is in {report}.")
    if proving.has_differences:
        raise typer.Exit(1)


def _paragraphs(proving: "Proving", verbose: bool) -> Iterator[str]:
    by_outcome: dict[str, list[Judged]] = defaultdict(list)
    for each in proving.judged:
        if each.kind == "query" or each.outcome in ("differs", "unclear"):
            yield "\n".join(_in_full(each, verbose))
        else:
            by_outcome[each.word].append(each)
    for word, judged in by_outcome.items():
        lines = list(_one_by_one(judged) if verbose or judged[0].calls else _by_reason(judged))
        if judged[0].outcome == "proved" and not verbose:
            lines = list(_one_by_one(sorted(judged, key=lambda each: not each.times_slower)))
        yield section(f"{word.capitalize()} ({len(judged):,})", lines if verbose else first_few(lines))
    yield from proving.notes
    if not verbose and any(each.difference for each in proving.judged):
        yield "To get each call with the Postgres version that it needs, name the routine or add --verbose."
    kept = f" The verdicts are in {proving.verdicts_file}." if proving.verdicts_file else ""
    yield f"{proving.summary}.{kept}" if proving.judged else f"{proving.database} has no routines or views."


def _in_full(judged: "Judged", verbose: bool) -> Iterator[str]:
    seen = f", on {judged.seen}" if judged.outcome in ("proved", "agrees") else ""
    yield f"{judged.name} ({judged.kind}): {judged.word}{seen}. {worded(judged.findings, judged.remedies)}".rstrip()
    if judged.postgres or judged.original:
        yield indent(judged.postgres or judged.original or "", "    ")
    if found := judged.difference:
        postgres = found.postgres.script if verbose else found.postgres.call
        for server, text, side in (
            ("SQL Server", found.original.script, found.original),
            ("Postgres", postgres, found.postgres),
        ):
            answer = (f"-- {line}" for each in side.answer for line in each.splitlines())
            yield f"  On {server}:"
            yield indent("\n".join([text, *answer]), "    ")


def _one_by_one(judged: Sequence["Judged"]) -> Iterator[str]:
    for each in judged:
        seen = f"{each.seen}." if each.calls else ""
        yield f"{each.name}: {worded(f'{seen} {each.findings}'.strip(), each.remedies)}".rstrip(": ")


def _by_reason(judged: Sequence["Judged"]) -> Iterator[str]:
    reasons = defaultdict(list)
    for each in judged:
        reasons[worded(each.findings, each.remedies)].append(each.name)
    for reason, names in reasons.items():
        yield f"{first_names(names)}: {reason}".rstrip(": ")
