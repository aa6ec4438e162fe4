"""Tables above the size that every pass checks whole, with that size made small."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from table_sync.model.limits import Limits
from table_sync.registry.key_ranges import KeyRange
from table_sync.sync.follow.rotation import ranges_to_check
from tests.table_sync.orders import keys

START = datetime(2030, 1, 1, tzinfo=UTC)
EVEN = keys(1, 160)[1::2]


def ranges_of(rows):
    return [
        KeyRange(n, n * 50_000, (n + 1) * 50_000, "keys", 50_000, 0, 50_000, 50_000, [], START)
        for n in range(rows // 50_000)
    ]


@pytest.fixture
def large(orders):
    """Eight ranges of even keys. A pass checks the newest two, and the one that has waited longest."""
    orders.call_large_above(20)
    orders.add(EVEN)
    orders.sync()
    return orders


def test_up_to_a_million_rows_every_pass_checks_everything():
    ranges = ranges_of(1_000_000)
    assert ranges_to_check(
        ranges, [], START, timedelta(seconds=1), Limits().rows_checked_every_pass, keys_grow=True
    ) == set(range(20))


@pytest.mark.parametrize(("minutes", "really_every"), [(5, 5), (60, 60), (5, 45), (600, 600)])
def test_each_pass_checks_the_newest_million_and_all_the_rest_is_covered_daily(minutes, really_every):
    ranges, sizes = ranges_of(10_000_000), []
    for minute in range(really_every, 3 * 1440, really_every):
        now = START + timedelta(minutes=minute)
        chosen = ranges_to_check(
            ranges, [], now, timedelta(minutes=minutes), Limits().rows_checked_every_pass, keys_grow=True
        )
        ranges = [replace(each, checked_at=now) if each.id in chosen else each for each in ranges]
        assert chosen >= set(range(180, 200))
        assert now - min(each.checked_at for each in ranges) <= timedelta(days=1, minutes=-minutes)
        sizes.append(len(chosen))
    if really_every == 5:
        assert max(sizes) == 22


def test_old_ranges_take_turns_and_full_checks_them_all_now(large):
    large.insert(keys(1, 160)[::20])
    assert [large.sync().rows_backfilled for _ in range(3)] == [3, 1, 1]
    result = large.sync(full=True)
    assert (result.rows_backfilled, result.source_row_count, result.counts_as_of) == (3, 88, None)


def test_after_a_day_without_passes_the_next_one_checks_everything(large, target):
    large.insert(keys(1, 160)[::20])
    target.execute("UPDATE rowferry.key_ranges SET checked_at = now() - interval '1 day'")
    assert large.sync().rows_backfilled == 8


def test_counts_are_sums_over_ranges_and_come_with_the_age_of_the_oldest(large, target, rowferry):
    first_pass = large.worker
    large.delete([100])
    large.erase([98, 96])
    large.insert([200, 201])

    live = large.preview()
    assert (live.source_row_count, live.target_row_count, live.rows_to_copy) == (82, 80, 2)
    assert first_pass.last_run_started_at < live.counts_as_of < first_pass.last_run_finished_at
    assert "sums over ranges" in rowferry("preview", large.id).out

    result = large.sync()
    assert (result.source_row_count, result.target_row_count) == (82, 82)
    assert live.counts_as_of < large.worker.counts_as_of < first_pass.last_run_finished_at
    result = large.sync(full=True)
    assert (result.source_row_count, result.target_row_count, large.worker.counts_as_of) == (81, 80, None)


def test_a_large_table_that_was_just_adopted_is_counted_live(orders):
    orders.call_large_above(20)
    orders.put([*EVEN, 3])
    orders.add(EVEN)
    live = orders.preview()
    assert (live.source_row_count, live.target_row_count, live.counts_as_of) == (80, 81, None)


def test_a_row_set_aside_in_an_old_range_is_tried_on_every_pass(large):
    large.put([101], "theirs")
    large.insert([101])
    assert large.attempt(full=True).rows_rejected == 1
    large.erase([101])
    assert large.sync().rows_backfilled == 1


def test_a_lowered_from_key_takes_effect_on_the_next_pass(orders):
    orders.call_large_above(20)
    orders.add(keys(1, 80), from_key=11)
    orders.sync()
    orders.sync()
    orders.edit(from_key=1)
    assert orders.sync().rows_backfilled == 10
