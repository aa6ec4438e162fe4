"""The record knows its source."""

from contextlib import closing

import pytest

from demo_stack.relay import Relay
from table_sync.planning.databases import Databases
from table_sync.sync.passes import run_pass
from tests.table_sync.orders import keys

BOTH_MODES = pytest.mark.parametrize("mode", ["append", "mirror"])


def replace_database(orders, new_keys):
    """Another database of the same name, as on another server or after a restore."""
    old, stand_in = orders.source, orders.source.stand_in
    old.close()
    orders.databases.close()
    stand_in.drop_database(old.database)
    stand_in.create_database(old.database)
    old.execute("CREATE TABLE Orders (Id bigint PRIMARY KEY, Note varchar(50))")
    orders.insert(new_keys)


@pytest.fixture
def loaded(stand_in_orders, mode):
    stand_in_orders.add(keys(1, 30), mode=mode)
    stand_in_orders.sync()
    return stand_in_orders


@BOTH_MODES
def test_a_new_address_for_the_same_database_carries_on(loaded, mode):
    loaded.source.execute("UPDATE Orders SET Note = 'new' WHERE Id = 3; DELETE Orders WHERE Id = 4")
    with (
        Relay(loaded.source.stand_in.port) as relay,
        closing(Databases(loaded.source.url_with(port=relay.port), loaded.target.url)) as moved,
    ):
        result = run_pass(moved, loaded.id)
    assert result.error is None
    assert result.rows_updated == result.rows_deleted == (1 if mode == "mirror" else 0)


@BOTH_MODES
@pytest.mark.parametrize("last", [30, 33])
def test_a_copy_that_is_as_new_or_newer_carries_on(loaded, last):
    replace_database(loaded, keys(1, last))
    assert loaded.sync().rows_inserted == last - 30
    assert loaded.copied() == keys(1, last)


@BOTH_MODES
def test_other_data_under_the_same_name_stops_every_pass(loaded):
    replace_database(loaded, keys(1, 40))
    loaded.source.execute("UPDATE Orders SET Note = 'theirs'")
    for _ in range(2):
        result = loaded.attempt(allow_deletes=True)
        assert "other data" in result.error
        assert [remedy.switches for remedy in result.remedies] == [("new_source",)]
    assert loaded.copied() == keys(1, 30)


@pytest.mark.parametrize("mode", ["mirror"])
@pytest.mark.parametrize("change", ["DELETE Orders WHERE Id > 2", "UPDATE Orders SET Note = '' WHERE Id = 7"])
def test_an_older_copy_stops_a_mirror_until_it_is_accepted(loaded, change):
    replace_database(loaded, keys(1, 30))
    loaded.source.execute(change)
    assert "older" in loaded.attempt().error
    assert loaded.copied() == keys(1, 30)
    loaded.sync(new_source=True)
    loaded.sync()
    assert loaded.target.rows("TABLE orders ORDER BY id") == loaded.source.rows(
        "SELECT * FROM Orders ORDER BY Id"
    )


@pytest.mark.parametrize("mode", ["append"])
def test_keys_that_an_accepted_older_copy_hands_out_again_are_not_taken_for_delivered(loaded):
    replace_database(loaded, keys(1, 28))
    assert "older" in loaded.attempt().error
    loaded.sync(new_source=True)
    loaded.source.execute("INSERT Orders VALUES (29, 'another order')")
    assert "key 29, column Note: Collision" in loaded.attempt().error
