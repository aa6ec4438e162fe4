"""A large first load by GUID gets its key's index afterwards."""

import pytest

from tests.limits import use_limits
from tests.table_sync.moving import done, numbers

KEY = "SELECT conname, pg_get_constraintdef(oid) FROM pg_constraint WHERE conname = 'items_pkey'"
WHOLE = [("items_pkey", "PRIMARY KEY (id)")]


@pytest.fixture
def items(orders, source, rowferry):
    orders.split_loads_at(30)
    source.execute("CREATE TABLE Items (Id uniqueidentifier PRIMARY KEY, N int)")
    source.execute(f"INSERT Items SELECT NEWID(), n FROM {numbers(45)}")
    orders.id = done(rowferry("add", "Items", "--create", "--mode", "mirror", "--json")).json["id"]
    return orders


def copied(target):
    return [n for (n,) in target.rows("SELECT n FROM items ORDER BY n")]


def test_the_key_is_off_during_the_load_and_back_after_it(items, target):
    during = []
    items.sync(lambda: during.append(target.rows(KEY)))
    assert (during, target.rows(KEY), copied(target)) == ([[]], WHOLE, list(range(1, 46)))


def test_after_a_kill_the_next_pass_builds_the_key_and_loses_and_doubles_nothing(items, target, monkeypatch):
    # A second lane might commit one batch more.
    use_limits(monkeypatch, most_lanes=1)
    items.sync_until(20)
    assert (target.rows(KEY), len(copied(target))) == ([], 20)
    items.sync()
    assert (target.rows(KEY), copied(target)) == (WHOLE, list(range(1, 46)))


def test_a_key_that_something_refers_to_stays(items, target):
    target.execute("CREATE TABLE notes (item uuid REFERENCES items)")
    during = []
    items.sync(lambda: during.append(target.rows(KEY)))
    assert during == [WHOLE]


def test_a_key_that_someone_else_wrote_meanwhile_is_named(items, target):
    result = items.attempt(lambda: target.execute("INSERT INTO items SELECT id, 0 FROM items LIMIT 1"))
    assert str(target.value("SELECT id FROM items WHERE n = 0")) in result.error
    target.execute("DELETE FROM items WHERE n = 0")
    items.sync()
    assert (target.rows(KEY), copied(target)) == (WHOLE, list(range(1, 46)))
