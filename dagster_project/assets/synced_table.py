"""The asset `synced_table`, whose partitions are the workers."""

import dagster as dg

from dagster_project.assets.partitions import worker_partitions
from dagster_project.resources.databases import SourceResource, TargetResource
from dagster_project.resources.migration_gate import MigrationGate
from dagster_project.runs.events import SYNCED_TABLE
from dagster_project.runs.heartbeat import at_work
from dagster_project.runs.syncing import PassConfig, sync_workers
from dagster_project.translator import TableTranslator


@dg.asset(
    key=SYNCED_TABLE,
    partitions_def=worker_partitions,
    group_name="rowferry",
    kinds={"sqlserver", "postgres"},
    output_required=False,
    description="The Postgres tables that follow SQL Server tables. Each partition is a worker, by its id.",
)
def synced_table(  # type: ignore[no-untyped-def]  # Dagster would take the annotation for the table's type.
    context: dg.AssetExecutionContext,
    config: PassConfig,
    source: SourceResource,
    target: TargetResource,
    migration_gate: MigrationGate,
    table_translator: dg.ResourceParam[TableTranslator],
):
    with at_work(context):
        migration_gate.require_open(target)
        yield from sync_workers(context, source.databases_for(target), table_translator, config)
