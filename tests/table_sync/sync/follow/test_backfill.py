import random
import re
from itertools import combinations

import pyarrow as pa
import pytest

from table_sync.model.fingerprints import mixed_sums
from table_sync.model.keys import Span, listing_of
from table_sync.planning.sides import both_sides
from table_sync.registry.rows_set_aside import list_set_aside
from tests.limits import use_limits
from tests.table_sync.orders import EVERY_TARGET, keys


def set_aside(orders):
    return [(row.key, row.column) for row in list_set_aside(orders.databases.target, orders.id)]


@EVERY_TARGET
def test_a_row_committed_late_is_copied_on_the_next_pass(orders, index):
    orders.add([1], index)
    with orders.uncommitted([0, 2]):
        orders.insert([3])
        orders.sync()
        assert orders.sync().rows_inserted == 0
        assert orders.copied() == [1, 3]
    orders.insert([4])
    result = orders.sync()
    assert (result.rows_inserted, result.rows_backfilled, result.source_row_count) == (3, 2, 5)
    assert orders.sync().rows_inserted == 0
    assert orders.copied() == keys(0, 4)


def test_late_rows_are_found_when_deletes_keep_the_count_the_sum_and_the_sum_of_squares(orders):
    orders.add([10, 11, 15, 16, 30, 40, 99])
    orders.sync()
    for gone, late in ([10], [20]), ([30, 40], [31, 39]), ([11, 15, 16], [12, 13, 17]):
        orders.delete(gone)
        orders.insert(late)
        assert orders.sync().rows_backfilled == len(late)
    assert orders.copied() == [10, 11, 12, 13, 15, 16, 17, 20, 30, 31, 39, 40, 99]


@pytest.mark.parametrize("start", [-10, 0, 1000, 10**6, 2**31 - 10, 10**15])
def test_no_two_small_sets_of_nearby_keys_share_a_fingerprint(start):
    sets = list(combinations(range(start, start + 18), 4))
    assert len({mixed_sums(pa.array(each)) for each in sets}) == len(sets)


def test_the_server_and_the_client_agree_on_fingerprints_of_extreme_keys(orders):
    chance, prime = random.Random(1), 2**31 - 1
    edges = [0, 1, prime - 1, prime, prime + 1, 2 * prime, 2**32, 2**53 + 1, 2**63 - 1]
    extreme = sorted({-(2**63), *edges, *(-key for key in edges)})
    all_keys = sorted(extreme + [chance.randrange(-(2**63), 2**63) for _ in range(200)])
    orders.add(all_keys)
    spans = [Span(), Span(high=0), Span(2**63 - 1), *(Span(key - 1, key) for key in extreme[1:])]
    with both_sides(orders.databases, orders.worker) as sides:
        on_server = [sides.reader.fingerprint(span) for span in spans]
        inside = [all_keys, [key for key in all_keys if key <= 0], [], *([key] for key in extreme[1:])]
        on_client = [sides.reader.fingerprint_of(listing_of(pa.array(each, pa.int64()))) for each in inside]
    assert on_server == on_client
    assert [text.split()[1] for text in on_server] == [str(len(each)) for each in inside]


def test_a_settled_table_is_checked_without_reading_a_key_or_a_row(stand_in_orders):
    orders = stand_in_orders
    orders.add(keys(-14, 10))
    orders.sync()
    orders.delete([3])
    orders.insert([11])
    orders.sync()
    orders.source.stand_in.forget()
    orders.sync()
    on_table = [text for text in orders.statements() if "[Orders] AS t" in text]
    assert sorted(re.search(r"COUNT_BIG|TOP \(\d+\)", text)[0] for text in on_table) == [
        "COUNT_BIG",
        "TOP (1)",
    ]


def test_an_erased_row_stays_erased_until_a_repair(orders, rowferry):
    orders.add([1, 2, 4, 5, 6])
    orders.sync()
    orders.erase([1, 4])
    orders.insert([3, 7])
    assert orders.sync(full=True).target_row_count == 5
    assert orders.copied() == [2, 3, 5, 6, 7]

    orders.delete([4])
    orders.sync()
    orders.insert([4])
    orders.sync()
    [report] = rowferry("verify", orders.id, "--json").json
    assert (report["missing"], report["sample_keys"], orders.copied()) == (2, [1, 4], [2, 3, 5, 6, 7])
    rowferry("verify", orders.id, "--repair")
    assert orders.copied() == keys(1, 7)


def test_rows_changed_or_deleted_in_the_source_stay_as_they_were(orders, rowferry):
    orders.add(keys(2, 9))
    orders.sync()
    orders.source.execute("UPDATE Orders SET Note = 'changed'")
    orders.delete([4, 9])
    orders.insert([1])
    result = orders.sync()
    assert (result.rows_updated, result.rows_deleted, result.source_row_count) == (0, 0, 7)
    assert orders.copied() == keys(1, 9)
    assert "append" in " ".join(rowferry("list").out.split())


@EVERY_TARGET
def test_a_key_that_a_different_row_has_taken_is_set_aside_until_that_row_is_gone(orders, target, index):
    orders.add([1, 4], index)
    orders.sync()
    orders.put([2, 6], "theirs")
    orders.put([3])
    orders.insert([2, 3, 5, 6, 7])
    for _ in range(2):
        result = orders.attempt()
        assert "2 rows are set aside" in result.error
        assert "Collision" in result.error
        assert sorted(set_aside(orders)) == [(2, "Note"), (6, "Note")]
        assert orders.copied() == [1, 3, 4, 5, 7]
    assert target.rows("SELECT id FROM orders WHERE note = 'theirs' ORDER BY id") == [(2,), (6,)]

    orders.erase([2, 3, 6])
    orders.sync()
    assert (orders.copied(), set_aside(orders)) == ([1, 2, 4, 5, 6, 7], [])


def test_a_foreign_row_with_a_high_key_hides_no_new_rows(orders):
    orders.add(keys(1, 5))
    orders.sync()
    orders.put([10**6], "theirs")
    orders.insert(keys(6, 25))
    result = orders.sync()
    assert (result.rows_inserted, result.source_row_count, result.target_row_count) == (20, 25, 26)
    orders.erase([10**6])
    assert orders.sync().rows_inserted == 0
    assert orders.copied() == keys(1, 25)


def test_a_target_that_lost_its_newest_rows_or_all_of_them_fills_again(orders, target):
    orders.add(keys(1, 35))
    orders.sync()
    orders.erase([3, *keys(16, 35)])
    result = orders.sync(refill=True)
    assert (result.rows_inserted, result.previous_target_max_pk, result.target_row_count) == (20, 15, 34)
    assert orders.copied() == [1, 2, *keys(4, 35)]

    target.execute("TRUNCATE orders")
    assert orders.sync().rows_inserted == 35
    target.execute("TRUNCATE orders; INSERT INTO orders VALUES (NULL, 'theirs')")
    assert orders.sync().rows_inserted == 35
    assert orders.copied() == keys(1, 35)


def test_a_reseeded_source_stops_the_passes_until_the_target_is_emptied(orders, target):
    orders.add(keys(1, 30))
    orders.sync()
    orders.source.execute("DELETE Orders; INSERT Orders VALUES (1, 'new'), (2, 'new')")
    assert "looks reseeded" in orders.attempt().error
    orders.source.execute("INSERT Orders VALUES (30, 'new'), (31, 'new')")
    assert "looks reseeded" in orders.attempt().error
    assert target.value("SELECT count(*) FROM orders") == len(orders.copied()) == 30

    target.execute("TRUNCATE orders")
    orders.sync()
    assert target.rows("TABLE orders ORDER BY id") == [(key, "new") for key in (1, 2, 30, 31)]


def test_a_source_that_only_lost_rows_is_not_taken_for_reseeded_for_long(orders):
    orders.add(keys(1, 40))
    orders.sync()
    orders.delete(keys(1, 25))
    orders.sync()
    orders.delete([39, 40])
    orders.sync()

    orders.delete(keys(28, 38))
    assert "looks reseeded" in orders.attempt().error
    orders.insert([41])
    assert orders.sync().rows_inserted == 1

    orders.delete([26, 27, 41])
    assert "looks reseeded" in orders.attempt().error
    orders.sync(full=True, allow_deletes=True)
    orders.sync()
    assert orders.copied() == keys(1, 41)


def test_a_range_that_late_rows_overfill_is_split_and_remembers_what_was_erased(orders, target):
    early = [1, 25, 75, 100]
    orders.add(early)
    orders.sync()
    orders.erase([25, 75])
    orders.put([5, 95], "theirs")
    orders.insert([key for key in keys(1, 100) if key not in early])
    assert orders.attempt().rows_backfilled == 94
    assert target.value("SELECT max(source_count) FROM rowferry.key_ranges") < 30

    orders.erase([5, 95])
    result = orders.sync()
    assert (result.rows_backfilled, result.source_row_count, result.target_row_count) == (2, 100, 98)
    assert orders.copied() == [key for key in keys(1, 100) if key not in (25, 75)]


def test_the_record_stays_small_however_many_passes_add_to_it(orders, target, monkeypatch):
    use_limits(monkeypatch, batch_rows=50_000)
    orders.add()
    digits = "(VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9))"
    orders.source.execute(
        "INSERT Orders SELECT a.n + 10 * b.n + 100 * c.n + 1000 * d.n, NULL "
        f"FROM {digits} a (n) CROSS JOIN {digits} b (n) CROSS JOIN {digits} c (n) CROSS JOIN {digits} d (n)"
    )
    for key in range(10_001, 10_016, 3):
        orders.insert([key])
        orders.sync()
    [(delivered, size)] = target.rows("SELECT delivered_count, length(delivered) FROM rowferry.key_ranges")
    assert delivered == 10_005
    assert size < 1000
