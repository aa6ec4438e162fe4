"""The asset check that compares every value on both sides."""

from collections.abc import Iterator

import dagster as dg

from dagster_project.assets.pass_events import SYNCED_TABLE, describe
from dagster_project.resources.databases import SourceResource
from table_sync.model.errors import RowferryError
from table_sync.model.results import Verification
from table_sync.model.workers import Worker
from table_sync.planning.databases import Databases
from table_sync.registry.gate import require_open_gate
from table_sync.registry.workers import find_worker, list_workers
from table_sync.verify.verification import verify

_SPEC = dg.AssetCheckSpec(
    "equals_source",
    asset=SYNCED_TABLE,
    description="Compares every value on both sides. Runs only when it is executed on its own.",
)


class VerifyConfig(dg.Config):
    # Ids or source names. With none, every worker that is neither paused nor sealed.
    workers: list[str] = []  # noqa: RUF012


@dg.multi_asset_check(specs=[_SPEC], can_subset=True)
def equals_source(
    context: dg.AssetCheckExecutionContext, config: VerifyConfig, source: SourceResource
) -> Iterator[dg.AssetCheckResult]:
    # Dagster adds an asset's checks to every materialization, and this one is too heavy for that.
    if SYNCED_TABLE in context.job_def.asset_layer.executable_asset_keys:
        return
    try:
        workers = _chosen_workers(source.databases, config.workers)
    except RowferryError as error:
        raise dg.Failure(str(error)) from None
    found = []
    for worker in workers:
        context.log.info(f"Comparing {describe(worker)}")
        found.append(_compare(source.databases, worker))
    unequal = {
        describe(worker): verification.model_dump(mode="json")
        for worker, verification in zip(workers, found, strict=True)
        if not verification.equal
    }
    totals = {
        figure: sum(getattr(verification, figure) for verification in found)
        for figure in ("rows_compared", "missing", "extra", "different")
    }
    yield dg.AssetCheckResult(
        passed=not unequal,
        metadata={"tables": len(found), **totals, "unequal_tables": dg.MetadataValue.json(unequal)},
    )


verify_workers = dg.define_asset_job(
    "verify_workers",
    dg.AssetSelection.checks(equals_source),
    description="Compares every value of the chosen workers' tables, and changes nothing.",
    executor_def=dg.in_process_executor,
)


def _chosen_workers(databases: Databases, names: list[str]) -> list[Worker]:
    require_open_gate(databases.target)
    if names:
        return [find_worker(databases.target, name, databases.default_database) for name in names]
    return [
        worker for worker in list_workers(databases.target) if worker.worker_enabled and not worker.sealed_at
    ]


def _compare(databases: Databases, worker: Worker) -> Verification:
    try:
        return verify(databases, worker.id)
    except RowferryError as error:
        return Verification(worker_id=worker.id, equal=False, error=str(error))
