"""Which runs a tick asks for: who shares one, and who gets a shift."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime, timedelta

import dagster as dg

from dagster_project.assets.synced_table import synced_table
from dagster_project.runs.plan import RunPlan
from dagster_project.runs.tags import QUIET_RUN, TABLE
from table_sync.model import Worker
from table_sync.scheduling import Schedule, due_at, is_loading

# A run costs more than a pass with little to copy. Above this many workers, a tick's workers share one.
MOST_WORKERS_WITH_OWN_RUNS = 12

# A run for each pass can't keep a shorter interval than this, so such workers are served in shifts.
_SHORTEST_WITHOUT_SHIFTS_SECONDS = 10
_SHIFT = timedelta(seconds=30)
# The next shift's run is started this early, so that it is ready to take over.
_HANDOVER = timedelta(seconds=15)


def run_requests(
    schedule: Schedule, starting: Sequence[Worker], shift_ends: Mapping[int, datetime], died: Collection[int]
) -> list[dg.RunRequest]:
    """For the workers that are `starting`, and for those whose shift is about to end."""
    continuing = [
        worker
        for worker in schedule.workers
        if worker.id in shift_ends
        and shift_ends[worker.id] - _HANDOVER <= schedule.now
        and _needs_shifts(worker)
    ]
    alone = _with_own_runs(schedule, died)
    groups: dict[object, list[Worker]] = defaultdict(list)
    for worker in [*continuing, *starting]:
        begins_at = shift_ends.get(worker.id, schedule.now) if _needs_shifts(worker) else None
        # A server that is down holds up the slots of its runs, so it shares none with another.
        groups[worker.id if worker.id in alone else (worker.source_server, begins_at)].append(worker)
    largest_first = sorted(groups.values(), key=len, reverse=True)
    return [_request(group, schedule.now, shift_ends.get(group[0].id)) for group in largest_first]


def run_for(workers: Sequence[Worker], tags: Mapping[str, str]) -> dg.RunRequest:
    """A run of one worker has its partition, and its table's name."""
    config = {
        **QUIET_RUN,
        "ops": {synced_table.op.name: {"config": {"workers": [worker.id for worker in workers]}}},
    }
    if len(workers) > 1:
        return dg.RunRequest(run_config=config, tags=tags)
    [worker] = workers
    return dg.RunRequest(
        run_config=config, tags={**tags, TABLE: worker.source_name}, partition_key=str(worker.id)
    )


def _needs_shifts(worker: Worker) -> bool:
    is_quick = worker.interval_seconds < _SHORTEST_WITHOUT_SHIFTS_SECONDS
    return is_quick and due_at(worker) is not None and not is_loading(worker)


def _with_own_runs(schedule: Schedule, died: Collection[int]) -> set[int]:
    enabled = [worker for worker in schedule.workers if due_at(worker) is not None]
    # A failing table then fails no shared run, and its runs are found by its name.
    failing = [worker for worker in enabled if worker.last_run_status == "error"]
    few = next((group for group in (enabled, failing) if len(group) <= MOST_WORKERS_WITH_OWN_RUNS), [])
    # A table that took its process down may do so again, and must then take no other table with it.
    return {worker.id for worker in few}.union(died)


def _request(workers: Sequence[Worker], now: datetime, begins_at: datetime | None) -> dg.RunRequest:
    ends_at = (begins_at or now) + _SHIFT if _needs_shifts(workers[0]) else None
    return run_for(workers, RunPlan([worker.id for worker in workers], now, begins_at, ends_at).tags)
