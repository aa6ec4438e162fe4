"""How a pass looks in Dagster's history."""

import dagster as dg

from dagster_project.wording import worded
from table_sync.model.results import PassResult, Progress
from table_sync.model.workers import Worker

SYNCED_TABLE = dg.AssetKey("synced_table")


def describe(worker: Worker) -> str:
    return f"{worker.source_name} → {worker.target_name}"


def describe_progress(worker: Worker, progress: Progress) -> str:
    share = "" if progress.fraction is None else f" ({progress.fraction:.0%})"
    return f"{describe(worker)}: {progress.rows:,} rows so far{share}."


def describe_result(worker: Worker, result: PassResult) -> str:
    if result.status == "error":
        return f"{describe(worker)} failed: {worded(result.error or '', result.remedies)}"
    more = " More follow in the next pass." if result.catching_up else ""
    return f"{describe(worker)}: copied {result.rows_inserted:,} rows.{more}"


def pass_metadata(worker: Worker, result: PassResult, seconds: float) -> dict[str, str | int | float]:
    """Dagster plots every number."""
    figures = result.model_dump(exclude={"worker_id", "counts_as_of", "catching_up"}, exclude_none=True)
    return {
        "source_table": worker.source_name,
        "target_table": worker.target_name,
        **figures,
        "seconds": round(seconds, 3),
    }


def pass_event(
    worker: Worker, result: PassResult, seconds: float
) -> dg.AssetMaterialization | dg.AssetObservation:
    """A failed pass is an observation: it shows under its partition, and starts nothing downstream."""
    kind = dg.AssetMaterialization if result.status == "ok" else dg.AssetObservation
    return kind(
        SYNCED_TABLE,
        partition=str(worker.id),
        # Dagster reads a description as Markdown, so names and errors stay in the metadata.
        description=f"Worker {worker.id}: {result.status}",
        metadata=pass_metadata(worker, result, seconds),
    )
