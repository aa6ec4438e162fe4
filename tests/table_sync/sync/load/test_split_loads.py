"""Loads that are split into stored ranges, which the pass's lanes and helpers elsewhere take."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from table_sync.registry import load_ranges
from table_sync.registry.rows_set_aside import list_set_aside
from table_sync.sync.continuity import lost_rows
from table_sync.sync.load import lanes
from table_sync.sync.state.tally import Tally
from tests.limits import use_limits
from tests.table_sync.moving import done, numbers
from tests.table_sync.orders import BARE, UNIQUE, CutOff, keys

ALL = keys(-19, 100)


@pytest.fixture
def split(orders):
    orders.split_loads_at(30)
    return orders


@pytest.fixture
def one_lane(monkeypatch):
    use_limits(monkeypatch, most_lanes=1)


def spans_to_copy(orders):
    return orders.target.rows("SELECT low, high FROM rowferry.load_ranges WHERE low IS DISTINCT FROM high")


def claim_range(orders):
    with orders.databases.target.begin() as connection:
        return load_ranges.claim_next(connection, orders.id)


@pytest.fixture
def interrupted(split, one_lane):
    """A load that was cut off with holes in it: of four ranges, the first is begun and the last two are done."""
    split.add(ALL)

    def help_then_stop():
        claim_range(split)
        assert lanes.help_load(split.databases, split.id) == 60
        raise CutOff

    with pytest.raises(CutOff):
        split.attempt(help_then_stop)
    assert split.copied() == keys(-19, -10) + keys(41, 100)
    return split


@pytest.mark.parametrize("index", [UNIQUE, BARE], ids=["unique", "bare"])
def test_two_lanes_copy_every_row_once_however_unevenly_the_keys_lie(split, index):
    uneven = [*keys(1, 70), *range(1000, 10**15, 10**14), *keys(10**15, 10**15 + 40)]
    split.add(uneven, index)
    stored = []
    result = split.sync(lambda: stored.extend(spans_to_copy(split)))
    assert 1 < len(stored) <= 32
    assert (result.rows_inserted, result.source_row_count, result.target_row_count) == (121, 121, 121)
    split.insert([500, 5 * 10**14])
    assert split.sync().rows_backfilled == 2
    assert split.copied() == sorted([*uneven, 500, 5 * 10**14])
    assert split.target.rows("TABLE rowferry.load_ranges") == []


def test_a_helper_takes_free_ranges_and_the_pass_reports_its_rows(split, one_lane):
    split.add(ALL)
    assert lanes.help_load(split.databases, split.id) == 0
    helped = []

    def help_out():
        assert load_ranges.workers_with_open_ranges(split.databases.target) == [split.id]
        helped.append(lanes.help_load(split.databases, split.id))

    result = split.sync(help_out)
    assert (helped, result.rows_inserted, result.batches, split.copied()) == ([90], 120, 12, ALL)


def test_a_helper_that_falls_silent_loses_its_range_and_can_commit_nothing_more(split, one_lane, monkeypatch):
    split.add(ALL)
    is_stuck, may_go_on, commit = threading.Event(), threading.Event(), Tally.add_batch

    def stick_after_a_batch(tally, *arguments, **counts):
        commit(tally, *arguments, **counts)
        if threading.current_thread().name.startswith("helper"):
            is_stuck.set()
            assert may_go_on.wait(120)

    monkeypatch.setattr(Tally, "add_batch", stick_after_a_batch)
    monkeypatch.setattr("table_sync.registry.leases.HEARTBEAT_SECONDS", 3600)
    with ThreadPoolExecutor(1, "helper") as pool:
        helper = []

        def start_helper():
            helper.append(pool.submit(lanes.help_load, split.databases, split.id))
            assert is_stuck.wait(120)
            split.target.execute("UPDATE rowferry.load_ranges SET heartbeat_at = now() - interval '31 s'")

        try:
            assert split.sync(start_helper).rows_inserted == 120
        finally:
            may_go_on.set()
        assert helper[0].result() == 10
    assert split.copied() == ALL


def test_a_helpers_batch_that_lands_while_a_pass_starts_over_is_not_taken_for_a_loss(
    interrupted, monkeypatch
):
    orders, look = interrupted, lost_rows.look_at
    orders.target.execute("TRUNCATE orders")
    waiting = [lambda: lanes.help_load(orders.databases, orders.id)]

    def look_then_be_overtaken(work):
        found = look(work)
        if waiting:
            orders.target.execute("UPDATE rowferry.load_ranges SET token = NULL")
            assert waiting.pop()() == 50
        return found

    monkeypatch.setattr(lost_rows, "look_at", look_then_be_overtaken)
    orders.sync()
    assert orders.copied() == ALL


def test_a_helper_of_a_pass_that_has_ended_copies_nothing(interrupted):
    assert lanes.help_load(interrupted.databases, interrupted.id) == 0
    assert load_ranges.workers_with_open_ranges(interrupted.databases.target) == []


@pytest.mark.parametrize("range_rows", [30, 1000], ids=["split", "whole"])
def test_passes_with_a_time_limit_catch_up_bit_by_bit(orders, range_rows):
    orders.split_loads_at(range_rows)
    orders.add(keys(1, 60))
    results = [orders.sync(time_limit_seconds=0)]
    assert (orders.worker.catching_up, orders.worker.last_source_row_count) == (True, None)
    assert results[0].target_row_count == len(orders.copied()) < 60
    while results[-1].catching_up:
        assert results[-1].rows_inserted > 0
        results.append(orders.sync(time_limit_seconds=0))
    assert sum(result.rows_inserted for result in results) == 60
    assert (orders.worker.catching_up, orders.worker.last_source_row_count) == (False, 60)
    assert orders.copied() == keys(1, 60)


def test_rows_set_aside_in_a_split_load_hold_no_others_back_and_arrive_later(split, target, monkeypatch):
    use_limits(monkeypatch, most_newly_set_aside=5)
    target.execute("ALTER TABLE orders ADD CONSTRAINT picky CHECK (id % 10 <> 0)")
    split.add(ALL)
    assert "The pass stopped after" in split.attempt().error
    results = [split.attempt() for _ in range(3)]
    assert results[-1].rows_rejected == 12
    assert sorted(row.key for row in list_set_aside(split.databases.target, split.id)) == ALL[9::10]
    assert split.copied() == [key for key in ALL if key % 10]

    target.execute("ALTER TABLE orders DROP CONSTRAINT picky")
    assert split.sync().rows_inserted == 12
    assert split.copied() == ALL


def test_an_interrupted_load_fills_its_holes_and_leaves_erased_rows_out(interrupted):
    interrupted.call_large_above(20)
    live = interrupted.preview()
    assert (live.source_row_count, live.target_row_count) == (120, 70)
    interrupted.erase([-15, 50])
    interrupted.put([20])
    interrupted.insert([101])
    assert interrupted.sync(full=True).target_row_count == 119
    assert interrupted.copied() == [key for key in keys(-19, 101) if key not in (-15, 50)]


@pytest.mark.parametrize("highest_left", [None, -15, -10, 20, 55])
def test_an_interrupted_load_whose_target_lost_its_newest_rows_ends_whole(interrupted, highest_left):
    interrupted.erase([key for key in ALL if highest_left is None or key >= highest_left])
    interrupted.put([] if highest_left is None else [highest_left])
    result = interrupted.sync(refill=True)
    assert (result.source_row_count, result.target_row_count, interrupted.copied()) == (120, 120, ALL)


@pytest.mark.parametrize("key", ["Code varchar(9) PRIMARY KEY", "Code varchar(9), PRIMARY KEY (Part, Code)"])
def test_a_load_with_other_keys_is_split_too_and_resumes_with_holes_in_it(
    split, source, target, rowferry, key
):
    source.execute(f"CREATE TABLE Codes (Part int NOT NULL, {key})")
    source.execute(f"INSERT Codes SELECT n % 3, CONCAT(IIF(n % 2 = 0, 'a', 'B'), n) FROM {numbers(130)}")
    split.id = done(rowferry("add", "Codes", "--create", "--mode", "mirror", "--json")).json["id"]
    split.sync_until(20)
    assert len(spans_to_copy(split)) >= 3
    assert 0 < target.value("SELECT count(*) FROM codes") < 130
    result = split.sync()
    assert (result.source_row_count, result.rows_rejected) == (130, 0)
    assert sorted(target.rows("SELECT part, code FROM codes")) == sorted(
        source.rows("SELECT Part, Code FROM Codes")
    )
    assert split.sync(full=True).batches == 0


def test_a_mirror_is_written_in_large_batches_and_recorded_in_small_ranges(orders, target, monkeypatch):
    use_limits(monkeypatch, batch_rows=50, mirror_batch_rows=20)
    target.execute("ALTER TABLE orders ADD CONSTRAINT picky CHECK (id <> 45)")
    orders.add(keys(1, 50), mode="mirror")
    assert orders.attempt().rows_inserted == 49
    assert target.value("SELECT count(*) FROM rowferry.key_ranges") == 3
    assert target.rows(
        "SELECT high FROM rowferry.key_ranges WHERE id IN (SELECT range_id FROM rowferry.rejected_rows)"
    ) == [(50,)]
    target.execute("ALTER TABLE orders DROP CONSTRAINT picky")
    orders.sync()
    assert orders.copied() == keys(1, 50)
