"""The cut-over's downtime: a large table after a rehearsal, and many small tables over slow links.

python -m benchmarks.cutover [--rows 5000000] [--changes 1000] [--tables 300] [--round-trip-ms 30]

`--rows 0` or `--tables 0` leaves that part out.
"""

import argparse
import random
from collections.abc import Iterator
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

from benchmarks.measuring import Measured, Rowferry, fresh_target, private_postgres
from benchmarks.tables import SHAPES, bench_source, filled_table
from demo_stack.postgres import Postgres
from demo_stack.relay import Relay
from tests.databases import Source, Target

SMALL_DATABASE = "rowferry_bench_small"
_SHAPE = "ten_columns"


def large_table(source: Source, postgres: Postgres, rows: int, changes: int, has_rowversion: bool) -> str:
    name = f"cutover_{'versioned' if has_rowversion else 'plain'}_{rows}"
    if source.value("SELECT OBJECT_ID(?)", name) is None:
        _make_large_table(source, name, rows, has_rowversion)
    with fresh_target(postgres) as target:
        rowferry = Rowferry(source.url, target.url)
        rowferry("migrate")
        rowferry("add", name, "--create", "--mode", "mirror")
        load = rowferry("sync", name).seconds
        rehearsal = rowferry("cutover", name, "--rehearse").seconds
        with scattered_changes(source, name, rows, changes):
            cutover = rowferry("cutover", name, "--json")
            _check_equal(source, target, name)
    figures = f"{load:.1f} | {rehearsal:.1f} | {cutover.seconds:.1f} | {cutover.seconds / load:.2f}"
    cost = f"{cutover.json[0]['rows_read']} | {cutover.megabytes:.0f}"
    return f"| {'yes' if has_rowversion else 'no'} | {figures} | {cost} |"


def _make_large_table(source: Source, name: str, rows: int, has_rowversion: bool) -> None:
    filled = filled_table(source, _SHAPE, rows)
    columns = ", ".join(f"{column.name} {column.source_type}" for column in filled.columns)
    source.execute(f"CREATE TABLE {name} ({columns}{', stamp rowversion' if has_rowversion else ''})")
    source.execute(f"INSERT {name} ({_columns()}) SELECT {_columns()} FROM {filled.name} ORDER BY id")


@contextmanager
def scattered_changes(source: Source, name: str, rows: int, changes: int) -> Iterator[None]:
    """A tenth are deletes and a tenth inserts; the rest are updates. All are taken back afterwards."""
    keys = random.Random(1).sample(range(1, rows + 1), changes - changes // 10)
    moved, updated = (", ".join(map(str, part)) for part in (keys[: changes // 10], keys[changes // 10 :]))
    source.execute(f"UPDATE {name} SET id = id + {rows} WHERE id IN ({moved})")
    source.execute(f"UPDATE {name} SET customer_id = customer_id + 1 WHERE id IN ({updated})")
    try:
        yield
    finally:
        source.execute(f"UPDATE {name} SET id = id - {rows} WHERE id > {rows}")
        source.execute(f"UPDATE {name} SET customer_id = customer_id - 1 WHERE id IN ({updated})")


def small_tables(
    server: Source, postgres: Postgres, tables: int, round_trip: float, rehearses: bool
) -> Measured:
    database = f"{SMALL_DATABASE}_{tables}"
    if not server.rows("SELECT 1 FROM sys.databases WHERE name = ?", database):
        server.execute(f"CREATE DATABASE {database}")
    names = [f"small_{number}" for number in range(tables)]
    with (
        closing(Source(server.url, database)) as source,
        fresh_target(postgres) as target,
        Relay(urlsplit(source.url).port or 1433, delay=round_trip / 2) as to_source,
        Relay(postgres.port, delay=round_trip / 2) as to_target,
    ):
        for name in names:
            if source.value("SELECT OBJECT_ID(?)", name) is None:
                source.execute(
                    f"CREATE TABLE {name} (id int IDENTITY PRIMARY KEY, customer_id int, note nvarchar(50));"
                    f"INSERT {name} (customer_id, note) VALUES (1, N'one'), (2, N'two'), (3, NULL)"
                )
        direct = Rowferry(source.url, target.url)
        direct("migrate")
        direct("add-all", database, "--create")
        direct("sync", "--all")
        if rehearses:
            direct("cutover", "--all", "--rehearse")
        delayed_target = target.url.replace(f":{postgres.port}/", f":{to_target.port}/")
        measured = Rowferry(source.url_with(port=to_source.port), delayed_target)("cutover", "--all")
        if target.value("SELECT count(sealed_at) FROM rowferry.db_migration_workers") != tables:
            raise SystemExit("Not every table is sealed.")
        for name in names:
            _check_equal(source, target, name)
        return measured


def _check_equal(source: Source, target: Target, name: str) -> None:
    sums = f"SUM(CAST(id AS bigint)), SUM(CAST(customer_id AS bigint)) FROM {name}"
    if (theirs := source.rows(f"SELECT COUNT_BIG(*), {sums}")) != (
        ours := target.rows(f"SELECT count(*), {sums}")
    ):
        raise SystemExit(f"The copy of {name} differs: {ours} against {theirs}.")


def _columns() -> str:
    return ", ".join(column.name for column in SHAPES[_SHAPE])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--changes", type=int, default=1000)
    parser.add_argument("--tables", type=int, default=300)
    parser.add_argument("--round-trip-ms", type=float, default=30)
    arguments = parser.parse_args()
    with bench_source() as source, private_postgres() as postgres:
        if arguments.rows:
            print("| Rowversion | First load, s | Rehearsal, s | Cut-over, s | Share | Rows read | Peak MB |")
            print("| --- " * 7 + "|")
            for has_rowversion in (True, False):
                print(
                    large_table(source, postgres, arguments.rows, arguments.changes, has_rowversion),
                    flush=True,
                )
        if arguments.tables:
            print("\n| Tables | Rehearsed | Cut-over, s |\n" + "| --- " * 3 + "|")
            for rehearses in (True, False):
                measured = small_tables(
                    source, postgres, arguments.tables, arguments.round_trip_ms / 1000, rehearses
                )
                print(
                    f"| {arguments.tables} | {'yes' if rehearses else 'no'} | {measured.seconds:.1f} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
