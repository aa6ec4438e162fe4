"""A setting that changes values brings the delivered rows in line."""

import pytest

from tests.table_sync.moving import done, failed_sync, load, sync

IN_UTC = "SELECT to_char(placed AT TIME ZONE 'UTC', 'HH24:MI'), note FROM orders ORDER BY id"


@pytest.fixture
def placed(source, target):
    source.execute("CREATE TABLE Orders (Id int PRIMARY KEY, Placed datetime2(0), Note varchar(9))")
    source.execute("INSERT Orders VALUES (1, '2024-07-01 12:00', 'a'), (2, '2024-10-27 02:30', 'b')")
    target.execute("CREATE TABLE orders (id int PRIMARY KEY, placed timestamptz, note text)")


@pytest.mark.parametrize("mode", ["append", "mirror"])
def test_a_new_zone_or_choice_of_hour_moves_old_rows_to_their_new_instants(placed, target, rowferry, mode):
    load(rowferry, "Orders", "--source-timezone", "UTC", mode=mode)
    done(rowferry("edit", "Orders", "--source-timezone", "Europe/Berlin", "--dst", "earlier"))
    assert sync(rowferry, "Orders") == (0, 2, 0)
    assert target.rows(IN_UTC) == [("10:00", "a"), ("00:30", "b")]
    done(rowferry("edit", "Orders", "--dst", "later"))
    assert sync(rowferry, "Orders") == (0, 1, 0)
    assert target.rows(IN_UTC) == [("10:00", "a"), ("01:30", "b")]


def test_a_new_default_zone_does_so_too_and_leaves_other_columns_alone(placed, target, rowferry, monkeypatch):
    monkeypatch.setenv("ROWFERRY_SOURCE_TIMEZONE", "UTC")
    load(rowferry, "Orders", mode="append")
    target.execute("UPDATE orders SET note = 'edited'")
    monkeypatch.setenv("ROWFERRY_SOURCE_TIMEZONE", "Asia/Tokyo")
    sync(rowferry, "Orders")
    assert target.rows(IN_UTC) == [("03:00", "edited"), ("17:30", "edited")]


def test_rows_that_the_source_has_purged_move_to_the_new_zone_as_well(placed, source, target, rowferry):
    load(rowferry, "Orders", "--source-timezone", "UTC", mode="append")
    source.execute("DELETE Orders WHERE Id = 1")
    target.execute("INSERT INTO orders VALUES (0, '2024-07-01 12:00Z', 'mine')")
    done(rowferry("edit", "Orders", "--source-timezone", "Asia/Tokyo"))
    for _ in range(2):
        sync(rowferry, "Orders")
        assert target.rows(IN_UTC) == [("12:00", "mine"), ("03:00", "a"), ("17:30", "b")]


def test_a_new_zone_for_a_key_stops_the_passes_until_the_table_is_emptied(source, target, rowferry):
    source.execute(
        "CREATE TABLE Ticks (Taken datetime2(0) PRIMARY KEY); INSERT Ticks VALUES ('2024-07-01 12:00')"
    )
    target.execute("CREATE TABLE ticks (taken timestamptz PRIMARY KEY)")
    load(rowferry, "Ticks", "--source-timezone", "UTC")
    done(rowferry("edit", "Ticks", "--source-timezone", "Asia/Tokyo"))
    assert "change the key Taken" in failed_sync(rowferry, "Ticks")["error"]
    target.execute("TRUNCATE ticks")
    sync(rowferry, "Ticks")
    assert target.rows("SELECT to_char(taken AT TIME ZONE 'UTC', 'HH24:MI') FROM ticks") == [("03:00",)]


def test_a_wider_filter_brings_old_rows_and_a_narrower_one_is_no_reseed(orders):
    orders.add(list(range(1, 31)), row_filter="Id > 10")
    orders.sync()
    orders.edit(row_filter="Id < 4")
    orders.sync()
    assert orders.copied() == [1, 2, 3, *range(11, 31)]
