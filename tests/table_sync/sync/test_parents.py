"""A child waits while its parent's key belongs to someone else's row."""

import pytest

from tests.table_sync.moving import done, ids, sync


def make_tables(source, target, rowferry, *, source_key, target_key, mode):
    source.execute("CREATE TABLE Orders (Id int PRIMARY KEY, Customer varchar(9))")
    source.execute(f"CREATE TABLE Lines (Id int PRIMARY KEY, OrderId int {source_key})")
    source.execute("INSERT Orders VALUES (1, 'first'); INSERT Lines VALUES (1, 1)")
    target.execute("CREATE TABLE orders (id int PRIMARY KEY, customer text)")
    target.execute(f"CREATE TABLE lines (id int PRIMARY KEY, order_id int {target_key})")
    for table in ("Orders", "Lines"):
        done(rowferry("add", table, "--mode", mode))
    done(rowferry("sync", "--all"))
    target.execute("INSERT INTO orders VALUES (2, 'mine')")
    source.execute("INSERT Orders VALUES (2, 'theirs'), (3, 'third'); INSERT Lines VALUES (2, 2), (3, 3)")


EITHER_SIDE = pytest.mark.parametrize(
    ("source_key", "target_key"),
    [("", "REFERENCES orders"), ("REFERENCES Orders (Id)", "")],
    ids=["target", "source"],
)


@EITHER_SIDE
def test_a_child_waits_while_its_parent_is_a_collision(source, target, rowferry, source_key, target_key):
    make_tables(source, target, rowferry, source_key=source_key, target_key=target_key, mode="mirror")
    source.execute("UPDATE Lines SET OrderId = 2 WHERE Id = 1")
    assert rowferry("sync", "--all").code == 1
    assert target.rows("TABLE lines ORDER BY id") == [(1, 1), (3, 3)]
    assert "is a collision" in " ".join(rowferry("rejected", "Lines").out.split())

    target.execute("DELETE FROM orders WHERE id = 2")
    done(rowferry("sync", "--all"))
    assert target.rows("TABLE lines ORDER BY id") == [(1, 2), (2, 2), (3, 3)]


def test_a_child_waits_also_before_its_parents_pass_has_met_the_collision(source, target, rowferry):
    make_tables(source, target, rowferry, source_key="", target_key="REFERENCES orders", mode="append")
    target.execute("INSERT INTO orders VALUES (3, 'third'), (4, 'only here')")
    source.execute("INSERT Lines VALUES (4, 4)")
    assert done(rowferry("sync", "Lines", "--json")).json[0]["rows_waiting"] == 1
    assert ids(target, "lines") == [1, 3, 4]

    target.execute("UPDATE orders SET customer = 'theirs' WHERE id = 2")
    assert sync(rowferry, "Lines") == (1, 0, 0)


@EITHER_SIDE
def test_a_child_needs_no_pass_of_its_parent_to_learn_of_a_collision(
    source, target, rowferry, source_key, target_key
):
    make_tables(source, target, rowferry, source_key=source_key, target_key=target_key, mode="append")
    target.execute("INSERT INTO orders VALUES (3, 'third')")
    rowferry("sync", "Lines")
    assert ids(target, "lines") == [1, 3]
