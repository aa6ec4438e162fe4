"""The job that runs passes."""

import dagster as dg

from dagster_project.assets.synced_table import synced_table
from dagster_project.runs.tags import OWN_RUN

sync_worker = dg.define_asset_job(
    "sync_worker",
    [synced_table],
    description="One pass for a worker, or for each of the workers that were due together.",
    executor_def=dg.in_process_executor,
    run_tags=OWN_RUN,
)
