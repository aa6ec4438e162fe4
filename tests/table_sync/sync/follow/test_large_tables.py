"""Tables that are too large for a pass's budget, with that budget made small."""

import pytest

from tests.table_sync.orders import keys

EVEN = keys(1, 160)[1::2]


@pytest.fixture
def large(orders):
    """Eight ranges of even keys. A pass checks the two that have waited longest."""
    orders.call_large_above(20)
    orders.databases.source_share = 1e-9
    orders.add(EVEN)
    orders.sync()
    return orders


def test_ranges_take_turns_and_full_checks_them_all_now(large):
    large.insert(keys(1, 160)[::20])
    results = [large.sync() for _ in range(3)]
    assert [(each.rows_backfilled, each.up_to_date) for each in results] == [(2, False)] * 3
    result = large.sync(full=True)
    assert (result.rows_backfilled, result.source_row_count, result.counts_as_of) == (2, 88, None)
    assert result.up_to_date


def test_checked_as_of_moves_on_only_when_the_rotation_has_gone_round(large):
    starts = [large.worker.last_run_started_at]
    moments = []
    for _ in range(5):
        moments.append(large.sync().checked_as_of)
        starts.append(large.worker.last_run_started_at)
    assert moments == [starts[0], starts[0], starts[0], starts[1], starts[2]]
    assert large.worker.checked_as_of == starts[2]


def test_counts_are_sums_over_ranges_and_come_with_the_age_of_the_oldest(large, rowferry):
    first_pass = large.worker.last_run_started_at
    large.delete([100])
    large.erase([98, 96])
    large.insert([200, 201])

    live = large.preview()
    assert (live.source_row_count, live.target_row_count, live.rows_to_copy) == (82, 80, 2)
    assert (live.counts_as_of, live.up_to_date) == (first_pass, False)
    assert "sums over ranges" in rowferry("preview", large.id).out

    result = large.sync()
    assert (result.source_row_count, result.target_row_count, result.counts_as_of) == (82, 82, first_pass)
    result = large.sync(full=True)
    assert (result.source_row_count, result.target_row_count, large.worker.counts_as_of) == (81, 80, None)


def test_a_large_table_that_was_just_adopted_is_counted_live(orders):
    orders.call_large_above(20)
    orders.put([*EVEN, 3])
    orders.add(EVEN)
    live = orders.preview()
    assert (live.source_row_count, live.target_row_count, live.counts_as_of) == (80, 81, None)


def test_a_row_set_aside_in_an_old_range_is_tried_on_every_pass(large):
    large.put([21], "theirs")
    large.insert([21])
    assert large.attempt(full=True).rows_rejected == 1
    large.erase([21])
    assert large.sync().rows_backfilled == 1


def test_a_lowered_from_key_takes_effect_on_the_next_pass(orders):
    orders.call_large_above(20)
    orders.databases.source_share = 1e-9
    orders.add(keys(1, 80), from_key=11)
    orders.sync()
    orders.edit(from_key=1)
    assert orders.sync().rows_backfilled == 10
