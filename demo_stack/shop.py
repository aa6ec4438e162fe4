"""The sample shop: an old application that sells boating supplies and keeps writing to its database."""

import random
import threading
from contextlib import closing
from importlib.resources import files

import pyodbc

from table_sync.source import bundled_driver, parse_source_url

_CHANNELS = ("web", "web", "web", "phone", "counter")
_NOTES = (None, None, None, "Gift wrap, please 🎁", "Bitte am Steg abgeben", 'Berth "C\\4"\r\nRing twice', "")
_ORDERS_PER_NEW_CUSTOMER = 10

_NEW_CUSTOMER = """
INSERT dbo.Customers (Name, City, Country, WantsNewsletter)
SELECT CONCAT(N'Customer ', (SELECT COUNT(*) + 1 FROM dbo.Customers)), City, Country, WantsNewsletter
FROM dbo.Customers WHERE CustomerId = ?
"""
_NEW_ORDER = """
INSERT dbo.Orders (CustomerId, Channel, PlacedAt, Note) OUTPUT inserted.OrderId
VALUES (?, ?, SWITCHOFFSET(SYSDATETIMEOFFSET(), '+02:00'), ?)
"""
_NEW_LINE = """
INSERT dbo.[Order Lines] (OrderId, ProductId, Quantity, UnitPrice)
SELECT ?, ProductId, ?, Price FROM dbo.Products WHERE ProductId = ?
"""
_COUNT_SALE = "UPDATE dbo.Products SET UnitsSold += ? WHERE ProductId = ?"


class Shop:
    def __init__(self, source_url: str) -> None:
        url = parse_source_url(source_url)
        self._connection_string = url.connection_string(
            url.database, Driver=str(bundled_driver()), APP="shop"
        )

    def create(self) -> None:
        """Makes the tables and their first rows, unless they are there."""
        with closing(pyodbc.connect(self._connection_string)) as connection:
            if connection.execute("SELECT OBJECT_ID('dbo.Orders')").fetchval() is None:
                cursor = connection.execute(files(__package__).joinpath("shop.sql").read_text("utf-8"))
                while cursor.nextset():
                    pass
                connection.commit()

    def trade(self, stop: threading.Event, *, pause: float = 1.0, overtaking_orders: int = 25) -> None:
        """Takes orders until `stop` is set.

        A slow till keeps each of its orders uncommitted while `overtaking_orders` later ones commit at the
        other, so that keys appear out of order.
        """
        with (
            closing(pyodbc.connect(self._connection_string)) as quick_till,
            closing(pyodbc.connect(self._connection_string)) as slow_till,
        ):
            while not stop.is_set():
                slow_lines = _take_order(slow_till)
                for _ in range(overtaking_orders):
                    if stop.wait(pause):
                        return
                    _settle(quick_till, _take_order(quick_till))
                _settle(slow_till, slow_lines)


def _take_order(till: pyodbc.Connection) -> list[tuple[int, int]]:
    """Returns the quantity and the product of each line."""
    customer = _some(till, "SELECT TOP (1) CustomerId FROM dbo.Customers ORDER BY NEWID()")
    products = _some(
        till, "SELECT TOP (?) ProductId FROM dbo.Products ORDER BY NEWID()", random.randint(1, 3)
    )
    if random.randrange(_ORDERS_PER_NEW_CUSTOMER) == 0:
        till.execute(_NEW_CUSTOMER, *customer)
    [order] = _some(till, _NEW_ORDER, *customer, random.choice(_CHANNELS), random.choice(_NOTES))
    lines = [(random.randint(1, 4), product) for product in products]
    for line in lines:
        till.execute(_NEW_LINE, order, *line)
    return lines


def _settle(till: pyodbc.Connection, lines: list[tuple[int, int]]) -> None:
    # Left until now, or the slow till would keep the products locked.
    for line in lines:
        till.execute(_COUNT_SALE, *line)
    till.commit()


def _some(till: pyodbc.Connection, query: str, *parameters: object) -> list[int]:
    return [number for (number,) in till.execute(query, *parameters).fetchall()]
