"""One dynamic partition per worker, keyed by its id."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

import dagster as dg

from dagster_project.resources.databases import TargetResource
from table_sync.registry import list_workers, require_open_gate

PARTITIONS_NAME = "rowferry_workers"


class WorkerPartitions(dg.DynamicPartitionsDefinition):
    def has_partition_key(
        self,
        partition_key: str,
        current_time: datetime | None = None,
        dynamic_partitions_store: Any = None,
    ) -> bool:
        """Asks the target about a key that Dagster lacks, so that a new worker needn't wait for a tick."""
        if super().has_partition_key(partition_key, current_time, dynamic_partitions_store):
            return True
        with dg.partition_loading_context(current_time, dynamic_partitions_store) as loading:
            instance = loading.dynamic_partitions_store
        target = TargetResource()
        if not (isinstance(instance, dg.DagsterInstance) and target.is_configured):
            return False
        engine = target.engine
        require_open_gate(engine)
        if partition_key not in {str(worker.id) for worker in list_workers(engine)}:
            return False
        instance.add_dynamic_partitions(PARTITIONS_NAME, [partition_key])
        return True


worker_partitions = WorkerPartitions(name=PARTITIONS_NAME)


def match_partitions(instance: dg.DagsterInstance, worker_ids: Iterable[int]) -> None:
    """Adds and drops partitions. A dropped partition's rows stay in the target."""
    wanted = [str(worker_id) for worker_id in worker_ids]
    known = set(instance.get_dynamic_partitions(PARTITIONS_NAME))
    if new := [key for key in wanted if key not in known]:
        instance.add_dynamic_partitions(PARTITIONS_NAME, new)
    for key in known.difference(wanted):
        instance.delete_dynamic_partition(PARTITIONS_NAME, key)
