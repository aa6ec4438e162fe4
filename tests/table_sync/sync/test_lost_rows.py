"""Rows that the target has lost: erased ones stay out, and an emptied or restored table fills again."""

import pytest

from tests.table_sync.moving import done, failed_sync, ids, load, numbers, sync
from tests.table_sync.orders import keys

BOTH_MODES = pytest.mark.parametrize("mode", ["append", "mirror"])


def switches(result):
    return [remedy.switches for remedy in result.remedies]


def dump(target, table):
    target.execute(f"CREATE TABLE dump AS TABLE {table}")


def restore(target, table):
    target.execute(f"TRUNCATE {table}; INSERT INTO {table} TABLE dump")


@BOTH_MODES
def test_an_erased_row_stays_erased_though_it_had_the_highest_key(orders, mode):
    orders.add(keys(1, 21), mode=mode)
    orders.sync()
    for erased in (21, 20):
        orders.erase([erased])
        assert orders.sync(full=True).rows_inserted == 0
    orders.insert([22])
    orders.sync()
    assert orders.copied() == [*keys(1, 19), 22]


def test_a_vacuum_brings_no_erased_row_back(orders, target):
    orders.add(keys(1, 25))
    orders.sync()
    orders.erase([5, 25])
    orders.sync()
    target.execute("VACUUM FULL orders")
    assert orders.sync().rows_inserted == 0


@pytest.mark.parametrize("emptying", ["TRUNCATE orders", "DELETE FROM orders"])
def test_an_emptied_table_fills_again(orders, target, emptying):
    orders.add(keys(1, 25))
    orders.sync()
    target.execute(emptying)
    orders.sync()
    assert orders.copied() == keys(1, 25)


def test_erasing_a_tables_only_row_is_asked_about(orders):
    orders.add([1])
    orders.sync()
    orders.erase([1])
    assert switches(orders.attempt()) == [("refill",), ("keep_erased",)]
    orders.sync(keep_erased=True)
    assert orders.sync().rows_inserted == 0


@BOTH_MODES
def test_a_table_restored_from_an_older_dump_fills_again(orders, target, mode):
    orders.add(keys(1, 25), mode=mode)
    orders.sync()
    dump(target, "orders")
    orders.insert([26])
    orders.sync()
    restore(target, "orders")
    orders.sync()
    assert orders.copied() == keys(1, 26)


def test_a_restored_mirror_gets_the_updates_that_its_dump_lacks(orders, target):
    orders.add(keys(1, 5), mode="mirror")
    orders.sync()
    dump(target, "orders")
    orders.source.execute("UPDATE Orders SET Note = 'newer' WHERE Id = 2")
    orders.sync()
    restore(target, "orders")
    assert orders.sync().rows_updated == 1
    assert target.value("SELECT note FROM orders WHERE id = 2") == "newer"


@pytest.mark.parametrize(("answer", "last"), [("--refill", 41), ("--keep-erased", 15)])
def test_many_newest_rows_deleted_stop_the_passes_until_the_answer(orders, rowferry, answer, last):
    orders.add(keys(1, 40))
    orders.sync()
    orders.erase([3, *keys(16, 40)])
    orders.insert([41])
    for _ in range(2):
        assert "has lost 25 rows" in orders.attempt().error
    assert orders.copied() == [1, 2, *keys(4, 15)]
    done(rowferry("sync", orders.id, answer))
    orders.sync()
    assert orders.copied() == sorted({1, 2, *keys(4, last), 41})


def test_a_table_truncated_in_the_middle_of_a_pass_is_not_taken_for_erased(orders, target):
    orders.add(keys(1, 35))
    orders.sync(lambda: target.execute("TRUNCATE orders"))
    assert "has lost 10 rows" in orders.attempt().error
    orders.sync(refill=True)
    assert orders.copied() == keys(1, 35)


def test_a_restored_table_with_text_keys_says_what_it_lacks_and_fills_again(source, target, rowferry):
    source.execute("CREATE TABLE Codes (Id varchar(9) PRIMARY KEY)")
    source.execute(f"INSERT Codes SELECT CONCAT('c', n) FROM {numbers(5)}")
    load(rowferry, "Codes")
    dump(target, "codes")
    source.execute("INSERT Codes VALUES ('a'), ('z')")
    sync(rowferry, "Codes")
    restore(target, "codes")
    assert "has lost 2 rows" in failed_sync(rowferry, "Codes")["error"]
    assert sync(rowferry, "Codes", "--refill") == (2, 0, 0)
    assert ids(target, "codes") == ids(source, "Codes")


def test_a_change_of_a_columns_type_is_not_taken_for_a_restore(orders, target):
    orders.add(keys(1, 5), mode="mirror")
    orders.sync()
    orders.erase([2])
    target.execute("UPDATE orders SET note = 'edited' WHERE id = 3")
    target.execute("ALTER TABLE orders ALTER id TYPE int")
    assert orders.sync().batches == 0
    assert orders.copied() == [1, 4, 5]


def test_a_table_that_was_dropped_and_restored_in_one_transaction_fills_again(orders, target):
    orders.add(keys(1, 5))
    orders.sync()
    dump(target, "orders")
    orders.insert([6])
    orders.sync()
    target.execute("DROP TABLE orders; CREATE TABLE orders AS TABLE dump")
    orders.sync()
    assert orders.copied() == keys(1, 6)


def test_a_repair_needs_no_answer(orders, rowferry):
    orders.add(keys(1, 30))
    orders.sync()
    orders.erase([2, *keys(10, 30)])
    done(rowferry("verify", orders.id, "--repair"))
    assert orders.copied() == keys(1, 30)
