"""Puts what a cut-over found out about a table into its result. Pure."""

from collections.abc import Iterator
from typing import Any

from table_sync.model.errors import RowferryError
from table_sync.model.names import display_name
from table_sync.model.remedies import Remedy, by_action
from table_sync.model.results import PassResult
from table_sync.model.workers import Worker
from table_sync.move.results import Blocker, Note, TableResult
from table_sync.verify.checking import Check
from table_sync.verify.results import KINDS
from table_sync.verify.verification import Compared, verification_of


def table_result(
    check: Check, search: Compared | RowferryError | None, last_pass: PassResult | None, *, most_named: int
) -> TableResult:
    """Only the checksums make a table equal. A search says where it isn't."""
    fields: dict[str, Any] = dict(verification_of(check.worker, check.error or search))
    fields["samples"] = {kind: keys[:most_named] for kind, keys in fields["samples"].items()}
    fields["sample_keys"] = [key for keys in fields["samples"].values() for key in keys]
    fields |= {
        "equal": check.is_equal,
        "sealed": check.worker.sealed_at is not None,
        "rows_read": check.rows_read,
    }
    if check.plan:
        fields["key_columns"] = [pair.source.name for pair in check.plan.key]
        fields["skipped_columns"] = list(check.plan.skipped)
    if check.is_source_read and check.proof and check.target:
        source, target = check.proof.checksum, check.target.checksum
        fields |= {"rows_compared": source.rows, "source_rows": source.rows, "target_rows": target.rows}
        fields |= {"source_checksum": str(source), "target_checksum": str(target)}
    if written := _written_to(check):
        fields["error"], fields["remedies"] = written
    elif not check.is_equal and fields["error"] is None and last_pass:
        fields["error"], fields["remedies"] = last_pass.error, last_pass.remedies
    return TableResult(**fields)


def rehearsed_result(result: TableResult, search: Compared | RowferryError | None) -> TableResult:
    """While the application writes, checksums can differ although no row is wrong."""
    if not isinstance(search, Compared) or search.found.count:
        return result
    no_checksums = dict.fromkeys(("source_checksum", "target_checksum", "target_rows", "error"))
    return result.model_copy(update={"equal": True, "is_in_use": True, "remedies": (), **no_checksums})


def table_blocker(check: Check, result: TableResult) -> Blocker | None:
    is_written = check.is_source_written or check.is_target_written
    # The application may write to a sealed table.
    is_handed_over = result.sealed and check.was_sealed_with_proof and not (check.error or is_written)
    if result.equal or is_handed_over:
        return None
    if is_written:
        return Blocker(
            kind="written_to", table=result.table, message=result.error or "", remedies=result.remedies
        )
    counts = ", ".join(f"{getattr(result, kind):,} {kind}" for kind in KINDS if getattr(result, kind))
    if counts:
        message = " ".join(filter(None, [f"{result.table} is not equal: {counts}.", result.error]))
        remedies = result.remedies or tuple(_ways_to_mend(check.worker, result))
        return Blocker(kind="unequal", table=result.table, message=message, remedies=remedies)
    cause = result.error or "Its checksums differed, and it changed before the rows were found. Try again."
    return Blocker(
        kind="failed", table=result.table, message=f"{result.table}: {cause}", remedies=result.remedies
    )


def values_cut(check: Check) -> Iterator[Note]:
    if check.plan is None:
        return
    table, choices = check.worker.source_name, check.plan.choices
    for name in check.plan.cut_columns:
        reason = "The target has no column for its offset or its seventh digit."
        yield Note(kind="column", name=f"{table}.{display_name(name)}", reason=reason)
    for pair in check.plan.pairs:
        name = f"{table}.{display_name(pair.source.name)}"
        if pair.drops_padding:
            yield Note(kind="column", name=name, reason="The spaces that pad it are left off.")
        if pair.needs_zone:
            unclear = (
                f" A time that clocks repeat or skip is the {choices.dst} instant." if choices.dst else ""
            )
            yield Note(kind="column", name=name, reason=f"Its times are read in {choices.zone}.{unclear}")
    if choices.strip_nul:
        yield Note(kind="table", name=table, reason="NUL characters are dropped from its text.")


def _written_to(check: Check) -> tuple[str, tuple[Remedy, ...]] | None:
    worker = check.worker
    if check.is_source_written and worker.sealed_at:
        return (
            f"{worker.source_name} was written to after it was sealed, and {worker.target_name} lacks that.",
            (by_action("To open the tables again", "cutover", None, "all", "undo"),),
        )
    if check.is_source_written or check.is_target_written:
        table = worker.source_name if check.is_source_written else worker.target_name
        return f"{table} was written to during the cut-over. Stop its writers, and cut over again.", ()
    return None


def _ways_to_mend(worker: Worker, result: TableResult) -> Iterator[Remedy]:
    if worker.sealed_at:
        return
    if result.missing or result.different:
        yield by_action("To mend missing and different rows", "verify", worker.id, "repair")
    if result.extra:
        yield by_action("To delete the extra rows", "verify", worker.id, "delete_extra")
