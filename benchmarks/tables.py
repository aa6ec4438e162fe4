"""The benchmarks' tables: made once in the source, and checked in the target without rowferry's help."""

import os
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

from tests.databases import Source, Target

DATABASE = "rowferry_bench"
_ROWS_PER_INSERT = 100_000


@dataclass(frozen=True)
class Column:
    name: str
    source_type: str
    target_type: str
    # T-SQL for row n's value, and a whole number made from the value in each dialect.
    value: str
    source_check: str
    target_check: str


def _number(name: str, source_type: str, target_type: str, value: str, scale: int = 1) -> Column:
    check = f"CAST({name} * {scale} AS bigint)"
    return Column(name, source_type, target_type, value, check, check)


def _text(name: str, source_type: str, target_type: str, value: str) -> Column:
    return Column(name, source_type, target_type, value, f"LEN({name})", f"length({name})")


_ID = _number("id", "bigint PRIMARY KEY", "bigint PRIMARY KEY", "n")
_CUSTOMER = _number("customer_id", "int NOT NULL", "integer NOT NULL", "n * 7919 % 100000")
_PARAGRAPH = "CONCAT(N'Größe ', n, N': the parcel left the warehouse, \"on time\", and was signed for. ')"
SHAPES = {
    "narrow": (_ID, _CUSTOMER, _number("quantity", "smallint", "smallint", "n % 50")),
    "ten_columns": (
        _ID,
        _CUSTOMER,
        _text("reference", "varchar(20) NOT NULL", "varchar(20) NOT NULL", "CONCAT('ORD-', n)"),
        _text(
            "note",
            "nvarchar(100)",
            "varchar(100)",
            "IIF(n % 5 = 0, NULL, CONCAT(N'Café order ', n, N', gate'))",
        ),
        _number("total", "decimal(12,2)", "numeric(12,2)", "n % 1000000 / 100.0", 100),
        _number("weight", "float", "double precision", "n % 8000 / 8.0", 8),
        Column("paid", "bit", "boolean", "n % 2", "CAST(paid AS int)", "paid::int"),
        Column(
            "placed_at",
            "datetime2(6)",
            "timestamp",
            "DATEADD(second, CAST(n AS int), CAST('2020-01-01' AS datetime2(6)))",
            "DATEDIFF(second, CAST('2020-01-01' AS datetime2(6)), placed_at)",
            "extract(epoch FROM placed_at - '2020-01-01')",
        ),
        Column(
            "due_on",
            "date",
            "date",
            "DATEADD(day, CAST(n % 2000 AS int), CAST('2020-01-01' AS date))",
            "DATEDIFF(day, CAST('2020-01-01' AS date), due_on)",
            "due_on - '2020-01-01'",
        ),
        Column(
            "token",
            "uniqueidentifier",
            "uuid",
            "NEWID()",
            "ASCII(LOWER(CAST(token AS char(36))))",
            "ascii(token::text)",
        ),
    ),
    "long_text": (
        _ID,
        _CUSTOMER,
        _text(
            "body",
            "nvarchar(max)",
            "text",
            f"REPLICATE(CAST({_PARAGRAPH} AS nvarchar(max)), CAST(20 + n % 80 AS int)) + N'.'",
        ),
    ),
}
SHAPES["eight_columns"] = tuple(each for each in SHAPES["ten_columns"] if each.name not in ("paid", "due_on"))
SHAPES["guid_key"] = (
    Column(
        "id",
        "uniqueidentifier PRIMARY KEY",
        "uuid PRIMARY KEY",
        "NEWID()",
        "ASCII(LOWER(CAST(id AS char(36))))",
        "ascii(id::text)",
    ),
    *SHAPES["narrow"][1:],
)


@dataclass(frozen=True)
class Table:
    shape: str
    rows: int
    name: str
    checksums: tuple[int, ...]

    @property
    def columns(self) -> tuple[Column, ...]:
        return SHAPES[self.shape]

    def create_in(self, target: Target) -> None:
        columns = ", ".join(f"{column.name} {column.target_type}" for column in self.columns)
        target.execute(f"CREATE TABLE {self.name} ({columns})")

    def check_copy(self, target: Target) -> None:
        sums = ", ".join(f"sum({column.target_check})" for column in self.columns)
        [found] = target.rows(f"SELECT count(*), {sums} FROM {self.name}")
        if tuple(int(total or 0) for total in found) != self.checksums:
            raise SystemExit(f"The copy of {self.name} is not complete: {found} against {self.checksums}.")


@contextmanager
def bench_source(database: str = DATABASE) -> Iterator[Source]:
    """A database on the full T-SQL server. It stays, so that the next run needn't fill it."""
    url = os.environ.get("ROWFERRY_TEST_SOURCE_URL") or sys.exit(
        "Set ROWFERRY_TEST_SOURCE_URL to a T-SQL server."
    )
    with closing(Source(url, "master")) as master:
        if not master.rows("SELECT 1 FROM sys.databases WHERE name = ?", database):
            master.execute(f"CREATE DATABASE {database}")
    with closing(Source(url, database)) as source:
        yield source


def filled_table(source: Source, shape: str, rows: int, name: str | None = None) -> Table:
    name, columns = name or f"{shape}_{rows}", SHAPES[shape]
    if source.value("SELECT OBJECT_ID(?)", name) is None:
        source.execute(f"CREATE TABLE {name} ({', '.join(f'{c.name} {c.source_type}' for c in columns)})")
    digits = "(VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9))"
    places = range(len(str(min(rows, _ROWS_PER_INSERT) - 1)))
    counting = " + ".join(f"d{place}.d * {10**place}" for place in places)
    joined = " CROSS JOIN ".join(f"{digits} AS d{place} (d)" for place in places)
    made = "COUNT_BIG(*)" if shape == "guid_key" else "COALESCE(MAX(id), 0)"
    starts = range(source.value(f"SELECT {made} FROM {name}"), rows, _ROWS_PER_INSERT)
    for start in starts:
        source.execute(
            f"INSERT {name} SELECT {', '.join(column.value for column in columns)} FROM "
            f"(SELECT CAST({start + 1} AS bigint) + {counting} AS n FROM {joined}) AS numbers "
            f"WHERE n <= {rows} ORDER BY n"
        )
    if len(starts) > 1:
        # Without statistics, the first runs on a large table would get other plans than the later ones.
        source.execute("EXEC sp_updatestats")
    sums = ", ".join(f"SUM(CAST({column.source_check} AS bigint))" for column in columns)
    [checksums] = source.rows(f"SELECT COUNT_BIG(*), {sums} FROM {name}")
    return Table(shape, rows, name, tuple(total or 0 for total in checksums))
