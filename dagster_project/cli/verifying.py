"""`rowferry verify`, and how a comparison is put in words."""

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from dagster_project.cli.arguments import (
    AllFlag,
    AllowDeletesFlag,
    WorkerNames,
    chosen_workers,
    migrated_databases,
)
from dagster_project.cli.output import JsonFlag, print_json, say, warn
from dagster_project.cli.progress import progress_bar
from dagster_project.wording import worded
from table_sync.model import Refused, counted

if TYPE_CHECKING:
    from table_sync.planning import Databases
    from table_sync.verify import Verification


def verify(
    names: WorkerNames = None,
    everyone: AllFlag = False,
    repair: Annotated[bool, typer.Option("--repair", help="Mend missing and different rows first.")] = False,
    allow_deletes: AllowDeletesFlag = False,
    overwrite: Annotated[
        bool,
        typer.Option("--overwrite", help="Let a repair overwrite the rows that the last one asked about."),
    ] = False,
    delete_extra: Annotated[
        bool, typer.Option("--delete-extra", help="Delete the rows that only the target has, after asking.")
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Delete the extra rows without asking.")] = False,
    all_keys: Annotated[bool, typer.Option("--all-keys", help="Name every key that differs.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Compare every value on both sides, and name the keys that differ."""
    from table_sync.sync import refuse_sealed
    from table_sync.verify import verify_all

    if overwrite and not repair:
        raise Refused("--overwrite answers a repair's question, so give --repair too.")
    with migrated_databases() as databases:
        workers = chosen_workers(databases, names, everyone)
        for worker in workers if (repair or delete_extra) and not everyone else []:
            refuse_sealed(worker)
        databases.require_source()
        with progress_bar("Comparing") as show:
            results = verify_all(
                databases, workers, repair, allow_deletes, show, all_keys=all_keys, overwrite=overwrite
            )
        open_ids = {worker.id for worker in workers if not worker.sealed_at}
        with_extra = [result for result in results if result.extra and result.worker_id in open_ids]
        if delete_extra and with_extra and (yes or _is_confirmed(with_extra)):
            after = _without_extra(databases, with_extra)
            results = [after.get(result.worker_id, result) for result in results]
    if as_json:
        print_json(results)
    else:
        say("\n".join(described(result, "equal") for result in results) or "There is no worker to compare.")
        if not (delete_extra or all(result.is_only_behind for result in with_extra)):
            warn("To delete the extra rows, add --delete-extra.")
    if not all(result.equal for result in results):
        raise typer.Exit(1)


def described(result: "Verification", verdict: str) -> str:
    """`verdict` is the word for a table that is equal."""
    counts = (("repaired", result.rows_repaired), ("extra deleted", result.extra_deleted))
    mended = "".join(f", {count:,} {name}" for name, count in counts if count)
    if result.equal:
        head = f"{verdict} ({counted(result.rows_compared)} compared{mended})."
    elif result.is_only_behind:
        head = f"behind{mended}. Only rows that changed since the last pass differ, and the next one brings them."
    else:
        head = f"NOT equal{mended}." if result.rows_compared or result.samples else "not compared."
    return "\n  ".join([f"{result.table} → {result.target}: {head}", *_details(result)])


def _details(result: "Verification") -> Iterator[str]:
    is_composite = len(result.key_columns) > 1
    heading = f", as ({', '.join(result.key_columns)})" if is_composite else ""
    for kind, keys in result.samples.items():
        if count := getattr(result, kind):
            listed = "; ".join(f"({key})" if is_composite else str(key) for key in keys)
            yield f"{count:,} {kind}{heading}: {listed}{'; … (--all-keys names all)' if count > len(keys) else ''}"
    if result.not_yet_copied and not result.is_only_behind:
        yield f"{result.not_yet_copied:,} of the missing rows are newer than the last pass."
    if result.why_extra_stays:
        yield result.why_extra_stays
    if result.error:
        yield worded(result.error, result.remedies)
    if result.row_filter:
        yield f"Only rows where {result.row_filter}"
    if result.from_key is not None:
        yield f"Only keys from {result.from_key}."
    if result.skipped_columns:
        yield f"Skipped columns: {', '.join(result.skipped_columns)}."


def _is_confirmed(results: list["Verification"]) -> bool:
    for result in results:
        warn(described(result, "equal"))
    total = sum(result.extra for result in results)
    print(
        f"Delete {counted(total, 'extra row')} from the target? [y/N] ",
        end="",
        file=sys.stderr,
    )
    sys.stderr.flush()
    if sys.stdin.readline().strip().lower() in ("y", "yes"):
        return True
    warn("Nothing was deleted. To delete without being asked, add --yes.")
    return False


def _without_extra(databases: "Databases", results: list["Verification"]) -> dict[int, "Verification"]:
    from table_sync.verify import delete_extra

    with progress_bar("Deleting") as show:
        after = delete_extra(databases, {result.worker_id: result.extra for result in results}, show)
    return {
        before.worker_id: now.model_copy(update={"rows_repaired": before.rows_repaired})
        for before, now in zip(results, after, strict=True)
    }
