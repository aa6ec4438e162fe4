"""The job that compares the tables of several workers."""

from collections.abc import Iterator

import dagster as dg

from dagster_project.resources.databases import SourceResource, TargetResource
from dagster_project.runs.by_table import compare_tables, workers_by_table
from dagster_project.runs.events import table_key
from dagster_project.runs.heartbeat import at_work
from dagster_project.runs.tags import OWN_RUN
from dagster_project.translator import TableTranslator
from table_sync.model import Refused, Worker
from table_sync.planning import Databases
from table_sync.registry import find_worker, list_workers, require_open_gate


class VerifyConfig(dg.Config):
    # Ids or source names. With none, every worker that is neither paused nor sealed.
    workers: list[str] = []  # noqa: RUF012


# An op, where a job of the checks would mark those of all other tables as skipped.
@dg.op(out={}, description="Gives the check of each chosen worker's table a new result.")
def equals_source(
    context: dg.OpExecutionContext,
    config: VerifyConfig,
    source: SourceResource,
    target: TargetResource,
    table_translator: dg.ResourceParam[TableTranslator],
) -> Iterator[dg.AssetCheckEvaluation]:
    errors: list[str] = []
    with at_work(context):
        databases = source.databases_for(target)
        require_open_gate(databases.target)
        workers = list_workers(databases.target)
        keys = {table_key(table_translator, worker) for worker in _chosen(databases, workers, config.workers)}
        tables = workers_by_table(table_translator, workers, keys)
        yield from compare_tables(context, databases, tables, errors)
    if errors:
        raise dg.Failure("\n".join(errors))


@dg.job(
    description="Compares every value of the chosen workers' tables, and changes nothing.",
    executor_def=dg.in_process_executor,
    run_tags=OWN_RUN,
)
def verify_workers() -> None:
    equals_source()


def _chosen(databases: Databases, workers: list[Worker], names: list[str]) -> list[Worker]:
    if names:
        return [find_worker(databases.target, name, databases.default_database) for name in names]
    if active := [worker for worker in workers if worker.worker_enabled and not worker.sealed_at]:
        return active
    raise Refused("Nothing was compared: no worker is enabled. To compare others, name them under `workers`.")
