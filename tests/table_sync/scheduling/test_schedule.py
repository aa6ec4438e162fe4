from collections import Counter
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from table_sync.model.workers import Worker
from table_sync.planning.databases import Databases
from table_sync.registry.leases import leased
from table_sync.scheduling.due import Schedule, next_turn, read_schedule, workers_to_start

NOW = datetime(2030, 1, 1, tzinfo=UTC)


def ago(seconds):
    return None if seconds is None else NOW - timedelta(seconds=seconds)


def worker(id, finished=None, started=None, every=300, **fields):
    known = {"worker_enabled": True, "sealed_at": None, "catching_up": False, "created_at": ago(1)}
    return Worker.model_construct(
        id=id,
        interval_seconds=every,
        last_run_finished_at=ago(finished),
        last_run_started_at=ago(started),
        **known | fields,
    )


def started(workers, *, queued=(), running=(), limit=20, max_passes=4, now=NOW, **options):
    schedule = Schedule(now, workers, frozenset(running))
    return [w.id for w in workers_to_start(schedule, queued, limit=limit, max_passes=max_passes, **options)]


@pytest.mark.parametrize(
    ("state", "is_due"),
    [
        ({}, True),
        ({"finished": 299}, False),
        ({"finished": 300}, True),
        ({"finished": 10, "started": 1000}, False),
        ({"started": 299}, False),
        ({"started": 300}, True),
        ({"finished": 10, "last_run_status": "error"}, False),
        ({"finished": 0, "catching_up": True}, True),
        ({"worker_enabled": False}, False),
        ({"worker_enabled": False, "finished": 0, "catching_up": True}, False),
        ({"sealed_at": NOW}, False),
    ],
)
def test_a_worker_is_due_when_it_never_ran_or_its_interval_has_passed(state, is_due):
    assert started([worker(1, **state)]) == ([1] if is_due else [])


def test_a_tick_takes_the_workers_that_fall_due_before_the_next():
    workers = [worker(1, finished=296), worker(2, finished=294)]
    assert started(workers, look_ahead=timedelta(seconds=5)) == [1]


def test_a_tick_starts_at_most_the_limit_longest_overdue_first():
    assert started([worker(n, finished=300 + n) for n in range(1, 46)]) == list(range(45, 25, -1))


def test_a_worker_that_is_queued_or_running_is_not_started():
    assert started([worker(1), worker(2), worker(3)], queued={1}, running={2}) == [3]


def test_nothing_is_added_while_more_than_two_rounds_of_workers_wait_for_slots():
    workers = [worker(n) for n in range(1, 6)]
    assert started(workers, queued={1, 2, 3}, max_passes=1) == []
    assert started(workers, queued={1, 2, 3}, running={1}, max_passes=1) == [4, 5]


def test_a_quick_worker_is_not_held_up_by_a_wave_of_slow_ones():
    workers = [*(worker(n, finished=1000) for n in range(1, 200)), worker(200, finished=10, every=10)]
    assert started(workers)[0] == 200
    assert started(workers, queued=range(1, 21)) == [200]


def test_a_server_whose_passes_hang_delays_no_other():
    down = [worker(n, finished=1000, source_server="erp") for n in range(1, 60)]
    main = [worker(n, finished=301) for n in range(60, 90)]
    assert started([*down, *main], queued=range(1, 21), running={1, 2, 3, 4}) == list(range(60, 80))
    assert started([*down, *main]) == [*range(1, 21), *range(60, 80)]


def test_long_loads_leave_a_slot_to_the_others():
    loads = [worker(n, finished=100 - n, catching_up=True) for n in range(1, 7)]
    assert started([*loads, worker(7)]) == [1, 2, 3, 7]
    assert started([*loads, worker(7)], running={1, 2}) == [3, 7]
    assert started(loads, max_passes=1) == [1]


@pytest.mark.parametrize(
    ("parent", "child_starts"),
    [
        ({}, False),
        ({"finished": 1, "catching_up": True}, False),
        ({"finished": 1}, True),
        ({"finished": 400}, True),
        ({"worker_enabled": False}, True),
    ],
)
def test_a_child_waits_only_while_its_parent_is_loading(parent, child_starts):
    assert (2 in started([worker(1, **parent), worker(2)], parents={2: {1}})) == child_starts


@pytest.mark.parametrize("limit", [1, 4, 20])
def test_no_worker_starves_when_more_are_due_than_ticks_can_start(limit):
    workers = {n: worker(n, finished=1000, every=1 if n < 40 else 60) for n in range(1, 61)}
    turns = Counter()
    for tick in range(200):
        now = NOW + timedelta(seconds=5 * tick)
        for n in started(list(workers.values()), limit=limit, now=now):
            turns[n] += 1
            workers[n] = workers[n].model_copy(update={"last_run_finished_at": now})
    assert min(turns[n] for n in workers) >= 2


def test_the_schedule_goes_by_the_databases_clock_and_knows_running_passes(target):
    target.execute(
        "INSERT INTO rowferry.db_migration_workers "
        "(source_database, source_table, target_table, pk_column, last_run_finished_at, worker_enabled) "
        "SELECT 'Shop', name, name, 'id', now() - age * interval '1 s', enabled FROM (VALUES "
        "('due', 400, true), ('fresh', 100, true), ('running', 400, true), ('paused', 400, false)"
        ") AS v (name, age, enabled)"
    )
    with closing(Databases(None, target.url)) as databases, leased(databases.target, 3, None):
        schedule = read_schedule(databases.target)
        turns = [next_turn(databases.target, worker_id) for worker_id in (1, 2, 4, 99)]
    left = [turn and turn.due - turn.now for turn in turns]
    assert [w.source_table for w in workers_to_start(schedule, (), limit=20, max_passes=4)] == ["due"]
    assert left[0] < timedelta(0) < left[1] <= timedelta(seconds=200)
    assert left[2:] == [None, None]
