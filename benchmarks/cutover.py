"""The cut-over's downtime: a large table after a rehearsal, and many small tables over slow links.

python -m benchmarks.cutover [--rows 5000000] [--changes 1000] [--runs 1] [--tables 300] [--round-trip-ms 30]

`--rows 0` or `--tables 0` leaves that part out. Of several runs, the median cut-over is shown.
"""

import argparse
import random
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import pyodbc

from benchmarks.measuring import ROWFERRY, Measured, Rowferry, fresh_target, measure, private_postgres
from benchmarks.tables import SHAPES, bench_source, filled_table
from demo_stack.postgres import Postgres
from demo_stack.relay import Relay
from demo_stack.standin.process import StandIn
from tests.databases import Source, Target, unique_name

SMALL_DATABASE = "rowferry_bench_small"
_SHAPE = "ten_columns"
_AS_IT_IS, _AFTER_A_PASS, _READ_ONLY = "", ", after a pass", ", as if read-only"
# Babelfish can't set one database read-only. Nothing writes to it here, so the cut-over is told that it is.
_AS_IF_READ_ONLY = (
    "import table_sync.source.replicas as replicas; replicas.is_frozen = lambda session: True; "
    "from dagster_project.cli.main import run; run()"
)


@dataclass(frozen=True)
class Timed:
    load: float
    rehearsal: float
    # By the title of the way.
    cutovers: dict[str, Measured]

    def share(self, way: str) -> float:
        return self.cutovers[way].seconds / self.load


def large_table(
    source: Source, postgres: Postgres, rows: int, changes: int, runs: int, *, has_rowversion: bool
) -> Timed:
    """Each cut-over gets its own copy of the rehearsed target."""
    name = large_table_name(source, rows, has_rowversion)
    with fresh_target(postgres) as rehearsed, rowversion_floor(source):
        rowferry = Rowferry(source.url, rehearsed.url)
        rowferry("migrate")
        rowferry("add", name, "--create", "--mode", "mirror")
        load = rowferry("sync", name).seconds
        rehearsal = rowferry("cutover", name, "--rehearse").seconds
        rehearsed.close()
        cutovers = {}
        with scattered_changes(source, name, rows, changes):
            for way in (_AS_IT_IS, _AFTER_A_PASS if has_rowversion else _READ_ONLY):
                measured = [_cut_over(source, rehearsed, name, way) for _ in range(runs)]
                cutovers[way] = sorted(measured, key=lambda each: each.seconds)[runs // 2]
    return Timed(load, rehearsal, cutovers)


def _cut_over(source: Source, rehearsed: Target, name: str, way: str) -> Measured:
    postgres, database = rehearsed.postgres, unique_name("bench")
    postgres.create_database(database, rehearsed.database)
    with closing(Target(postgres, database)) as target:
        if way == _AFTER_A_PASS:
            Rowferry(source.url, target.url)("sync", name)
        target.execute("CHECKPOINT")
        program = [sys.executable, "-c", _AS_IF_READ_ONLY] if way == _READ_ONLY else [ROWFERRY]
        settings = {"ROWFERRY_SOURCE_URL": source.url, "ROWFERRY_TARGET_URL": target.url}
        measured = measure([*program, "cutover", name, "--json"], settings)
        check_equal(source, target, name)
    postgres.drop_database(database)
    return measured


@contextmanager
def rowversion_floor(source: Source) -> Iterator[None]:
    """Babelfish lacks MIN_ACTIVE_ROWVERSION. Its @@DBTS is the oldest running transaction, which is the same thing."""
    is_lacking = True
    with suppress(pyodbc.Error):
        source.execute("DROP FUNCTION IF EXISTS dbo.MIN_ACTIVE_ROWVERSION; SELECT MIN_ACTIVE_ROWVERSION()")
        is_lacking = False
    if is_lacking:
        source.execute(
            "CREATE FUNCTION dbo.MIN_ACTIVE_ROWVERSION() RETURNS binary(8) AS BEGIN RETURN @@DBTS END"
        )
    try:
        yield
    finally:
        source.execute("DROP FUNCTION IF EXISTS dbo.MIN_ACTIVE_ROWVERSION")


def large_table_name(source: Source, rows: int, has_rowversion: bool) -> str:
    """Makes the table, unless an earlier run has."""
    name = f"cutover_{'indexed' if has_rowversion else 'plain'}_{rows}"
    if source.value("SELECT OBJECT_ID(?)", name) is None:
        filled = filled_table(source, _SHAPE, rows)
        columns = ", ".join(f"{column.name} {column.source_type}" for column in filled.columns)
        source.execute(f"CREATE TABLE {name} ({columns}{', stamp rowversion' if has_rowversion else ''})")
        source.execute(f"INSERT {name} ({_columns()}) SELECT {_columns()} FROM {filled.name} ORDER BY id")
        if has_rowversion:
            source.execute(f"CREATE INDEX by_stamp ON {name} (stamp)")
        source.execute("EXEC sp_updatestats")
    return name


def tracked_table(postgres: Postgres, rows: int, changes: int) -> str:
    """Only the stand-in has Change Tracking, and its times mean nothing, so this counts what is read."""
    name = "tracked"
    with (
        tempfile.TemporaryDirectory() as folder,
        StandIn(Path(folder), postgres) as stand_in,
        fresh_target(postgres) as target,
    ):
        stand_in.create_database(name)
        with closing(Source(stand_in.url(), name, stand_in)) as source:
            source.execute(f"ALTER DATABASE {name} SET CHANGE_TRACKING = ON")
            source.execute(f"CREATE TABLE {name} (id bigint PRIMARY KEY, customer_id int)")
            source.execute(f"INSERT {name} SELECT value, value % 1000 FROM GENERATE_SERIES(1, {rows})")
            source.execute(f"ALTER TABLE {name} ENABLE CHANGE_TRACKING")
            rowferry = Rowferry(source.url, target.url)
            rowferry("migrate")
            rowferry("add", name, "--create", "--mode", "mirror")
            rowferry("sync", name)
            rowferry("cutover", name, "--rehearse")
            with scattered_changes(source, name, rows, changes):
                before = stand_in.rows_read(name)
                [result] = rowferry("cutover", name, "--json").json
                after = stand_in.rows_read(name)
                # The stand-in counts a table to answer sys.partitions. This asks once, and the cut-over twice.
                rowferry("status")
                touched = after - before - 2 * (stand_in.rows_read(name) - after)
                check_equal(source, target, name)
    return f"{result['rows_read']:,} rows read; the server touched {touched / rows:.2f} entries a row, with its count"


def downtime(source: Source, postgres: Postgres, rows: int, changes: int, runs: int) -> None:
    print("| Table | First load, s | Rehearsal, s | Cut-over, s | Share | Rows read | Peak MB |")
    print("| --- " * 7 + "|")
    tables = []
    for title, size, has_rowversion in (
        ("Indexed rowversion", rows, True),
        ("Indexed rowversion, a tenth of the rows", rows // 10, True),
        ("No witness", rows, False),
    ):
        tables.append(
            timed := large_table(source, postgres, size, changes, runs, has_rowversion=has_rowversion)
        )
        for way, cutover in timed.cutovers.items():
            figures = (
                f"{timed.load:.1f} | {timed.rehearsal:.1f} | {cutover.seconds:.1f} | {timed.share(way):.2f}"
            )
            cost = f"{cutover.json[0]['rows_read']} | {cutover.megabytes:.0f}"
            print(f"| {title}{way} | {figures} | {cost} |", flush=True)
    whole, tenth, plain = tables
    growth = {way: each.seconds / tenth.cutovers[way].seconds for way, each in whole.cutovers.items()}
    print(f"\n| {rows:,} rows, {changes:,} scattered changes | Measured |\n| --- | --- |")
    for title, figures_by_way in (
        ("Indexed rowversion: cut-over to first load", {way: whole.share(way) for way in whole.cutovers}),
        ("The same, against a tenth of the rows", growth),
        ("No witness: cut-over to first load", {way: plain.share(way) for way in plain.cutovers}),
    ):
        print(f"| {title} | {'; '.join(f'{figure:.2f}{way}' for way, figure in figures_by_way.items())} |")
    tracked = tracked_table(postgres, rows // 10, changes)
    print(f"| Change Tracking, on the stand-in, a tenth of the rows | {tracked} |", flush=True)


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
            check_equal(source, target, name)
        return measured


def check_equal(source: Source, target: Target, name: str) -> None:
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
    parser.add_argument("--runs", type=int, default=1)
    parser.add_argument("--tables", type=int, default=300)
    parser.add_argument("--round-trip-ms", type=float, default=30)
    arguments = parser.parse_args()
    with bench_source() as source, private_postgres() as postgres:
        if arguments.rows:
            downtime(source, postgres, arguments.rows, arguments.changes, arguments.runs)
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
