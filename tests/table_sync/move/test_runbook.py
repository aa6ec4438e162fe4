"""The runbook's own commands, from top to bottom, on Northwind while an application writes to it."""

import itertools
import re
import shlex
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

from tests.northwind import load_northwind
from tests.samples import is_babelfish
from tests.table_sync.moving import done

DOCS = Path(__file__).parents[3] / "docs" / "guide"
# On both sides, in their own spellings.
FACTS = {
    "SELECT OrderID, CustomerID, Freight FROM Orders": "SELECT order_id, customer_id, freight FROM orders",
    "SELECT OrderID, ProductID, Quantity FROM [Order Details]": (
        "SELECT order_id, product_id, quantity FROM order_details"
    ),
    "SELECT ProductID, UnitsOnOrder FROM Products": "SELECT product_id, units_on_order FROM products",
}


def commands(first_heading, next_heading, database, page="large-move.md"):
    text = (DOCS / page).read_text().partition(first_heading)[2].partition(next_heading)[0]
    lines = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)).splitlines()
    assert lines, first_heading
    return [shlex.split(line.replace("Northwind", database))[1:] for line in lines]


@contextmanager
def new_application(target):
    def take_orders(stop):
        with target.connect() as connection:
            for turn in itertools.count():
                [(order,)] = connection.execute(
                    "INSERT INTO orders (customer_id, freight, order_date) "
                    "VALUES ('BONAP', %s, now()) RETURNING order_id",
                    [turn],
                )
                connection.execute("INSERT INTO order_details (order_id, product_id) VALUES (%s, 2)", [order])
                connection.execute(
                    "UPDATE products SET units_on_order = units_on_order + 1 WHERE product_id = 2"
                )
                for table in ("order_details", "orders"):
                    connection.execute(f"DELETE FROM {table} WHERE order_id = {order - 100}")
                connection.commit()
                if stop.wait(0.3):
                    return

    with running(take_orders):
        yield


@contextmanager
def application(source):
    def take_orders(stop):
        with closing(source.connect(autocommit=True)) as connection:
            for turn in itertools.count():
                for statement in (
                    f"INSERT Orders (CustomerID, Freight) VALUES ('ALFKI', {turn})",
                    "INSERT [Order Details] (OrderID, ProductID) SELECT MAX(OrderID), 1 FROM Orders",
                    "UPDATE Products SET UnitsOnOrder = UnitsOnOrder + 1 WHERE ProductID = 1",
                    f"DELETE [Order Details] WHERE OrderID = {10248 + turn}",
                    f"DELETE Orders WHERE OrderID = {10248 + turn}",
                ):
                    connection.execute(statement)
                if stop.wait(0.5):
                    return

    with running(take_orders):
        yield


@contextmanager
def running(write):
    stop = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(write, stop)
        try:
            yield
        finally:
            stop.set()
        writer.result()


def assert_equal(source, target):
    for theirs, ours in FACTS.items():
        assert sorted(target.rows(ours)) == sorted(source.rows(theirs)), ours


def test_the_runbook_moves_northwind_there_and_back_twice(source, target, rowferry, monkeypatch, tmp_path):
    monkeypatch.setenv("ROWFERRY_WAY_BACK_URL", source.url)
    load_northwind(source)
    # Babelfish gives its checks in Postgres's words.
    if is_babelfish(source):
        done(rowferry("exclude", "--object", "*.CK_*"))

    with application(source):
        for command in commands("## 1.", "## 5.", source.database):
            done(rowferry(*command))
    for command in commands("## 5.", "## When it refuses", source.database):
        done(rowferry(*command))

    assert_equal(source, target)
    assert "Sealed: 13 tables" in (tmp_path / "cutover.html").read_text()
    assert target.value("SELECT count(*) FROM pg_views WHERE schemaname = 'public'") == 16

    go_back(source, target, rowferry)
    with application(source):
        for command in commands("## 4.", "## 5.", source.database):
            done(rowferry(*command))
    done(rowferry("cutover", "--all"))
    go_back(source, target, rowferry)


def go_back(source, target, rowferry):
    highest = source.value("SELECT MAX(OrderID) FROM Orders")
    assert target.value("INSERT INTO orders (customer_id) VALUES ('ALFKI') RETURNING order_id") == highest + 1
    with new_application(target):
        for command in commands("## 2.", "## 3.", source.database, "way-back.md"):
            done(rowferry(*command))
    gone = target.value("INSERT INTO orders (customer_id) VALUES ('ALFKI') RETURNING order_id")
    target.execute("DELETE FROM orders WHERE order_id = %s", [gone])

    undo, *others = commands("## 3.", "## 4.", source.database, "way-back.md")

    assert "both sides are equal" in done(rowferry(*undo)).out
    assert_equal(source, target)
    source.execute("INSERT Orders (CustomerID, Freight) VALUES ('ANATR', 1)")
    assert source.value("SELECT MAX(OrderID) FROM Orders") == gone + 1
    for command in (*others, ["sync", "--all"]):
        done(rowferry(*command))
    assert_equal(source, target)
