"""How soon a mirror's changes arrive, and what finding them costs the source.

    ROWFERRY_TEST_SOURCE_URL=... python -m benchmarks.freshness [witness] [no-witness] [budget] [tracking]

`tracking` always runs on the stand-in, the only test server that has Change Tracking.
"""

import argparse
import random
import signal
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from benchmarks.busy_time import BusyTime
from benchmarks.installation import installation, wait_for
from benchmarks.measuring import Rowferry, fresh_target, private_postgres
from benchmarks.tables import bench_source
from demo_stack.standin.process import StandIn
from tests.databases import Source, Target
from tests.table_sync.moving import numbers

CHANGES, SMALL_ROWS, SHARE = 100, 100_000, 0.25
_ROWS_PER_INSERT = 100_000
_DATED = {
    "id": ("int PRIMARY KEY", "n"),
    "total": ("int", "n % 1000"),
    "note": ("varchar(40)", "CONCAT('order ', n)"),
    "ModifiedDate": ("datetime2(3)", "DATEADD(second, n, CAST('2020-01-01' AS datetime2(3)))"),
}
_TENANTS = {"tenant": ("int NOT NULL", "n / 300000"), **_DATED, "id": ("int NOT NULL", "n")}
_LOADED = "SELECT count(checked_as_of) FROM rowferry.db_migration_workers"
_STALENESS = "SELECT extract(epoch FROM now() - min(checked_as_of)) FROM rowferry.db_migration_workers"


def filled(source: Source, name: str, columns: dict[str, tuple[str, str]], rows: int, key: str = "") -> str:
    """Made once, and kept for the next run."""
    name = f"{name}_{rows}"
    if source.value("SELECT OBJECT_ID(?)", name) is None:
        declared = ", ".join(f"{column} {kind}" for column, (kind, _) in columns.items())
        source.execute(f"CREATE TABLE {name} ({declared}{key})")
    values = ", ".join(value for _, value in columns.values())
    for start in range(source.value(f"SELECT COALESCE(MAX(id), 0) FROM {name}"), rows, _ROWS_PER_INSERT):
        batch = numbers(min(_ROWS_PER_INSERT, rows - start) - 1, first=0)
        source.execute(
            f"INSERT {name} SELECT {values} FROM (SELECT n + {start + 1} AS n FROM {batch}) AS every"
        )
    return name


@contextmanager
def mirrored(source: Source, *tables: str) -> Iterator[tuple[Rowferry, Target]]:
    with private_postgres() as postgres, fresh_target(postgres) as target:
        rowferry = Rowferry(source.url, target.url)
        rowferry("migrate")
        for table in tables:
            rowferry("add", table, "--create", "--mode", "mirror")
            rowferry("sync", table)
        target.execute("VACUUM ANALYZE")
        yield rowferry, target


def timed_pass(rowferry: Rowferry, target: Target, table: str) -> tuple[float, float]:
    """The whole process, and the pass within it."""
    seconds = rowferry("sync", table).seconds
    last = "SELECT extract(epoch FROM finished_at - started_at)::float FROM rowferry.passes ORDER BY id DESC"
    return seconds, target.value(f"{last} LIMIT 1")


def medians(runs: Sequence[tuple[float, float]]) -> str:
    process, within = (statistics.median(each) for each in zip(*runs, strict=True))
    return f"{process:.2f} s, of which the pass {within:.2f} s"


def scattered(rows: int, seed: object) -> str:
    return ", ".join(map(str, random.Random(str(seed)).sample(range(1, rows + 1), CHANGES)))


def witness(options: argparse.Namespace) -> bool:
    rows = options.rows or 10_000_000
    with bench_source() as source:
        small, large = (
            filled(source, "dated", _DATED, count) for count in (min(rows // 2, SMALL_ROWS), rows)
        )
        for table in (small, large):
            if not source.rows(
                "SELECT 1 FROM sys.indexes WHERE object_id = OBJECT_ID(?) AND name LIKE 'by%'", table
            ):
                source.execute(f"CREATE INDEX by_date ON {table} (ModifiedDate)")
        with mirrored(source, small, large) as (rowferry, target):
            idle = [timed_pass(rowferry, target, small) for _ in range(options.runs)]
            busy, written = [], set()
            for run in range(options.runs):
                before, keys = target.value("SELECT txid_current()"), scattered(rows, run)
                source.execute(
                    f"UPDATE {large} SET total = total + 1, ModifiedDate = SYSDATETIME() WHERE id IN ({keys})"
                )
                busy.append(timed_pass(rowferry, target, large))
                found = target.rows(f"SELECT id, total FROM {large} WHERE xmin::text::bigint > %s", [before])
                written.add(
                    sorted(found)
                    == sorted(source.rows(f"SELECT id, total FROM {large} WHERE id IN ({keys})"))
                )
            target.execute(
                "UPDATE rowferry.key_ranges SET checked_at = checked_at - interval '5 min', counted_at = NULL"
            )
            target.execute(
                "UPDATE rowferry.delivery_records SET watched_since = watched_since - interval '5 min'"
            )
            counting = timed_pass(rowferry, target, large)
    ratio = statistics.median(each for each, _ in busy) / statistics.median(each for each, _ in idle)
    print(f"An idle pass on {small}: {medians(idle)}")
    print(f"{CHANGES} scattered updates in {large}: {medians(busy)}; {ratio:.2f} times the idle process")
    print(f"Exactly those rows were written: {written == {True}}")
    print(
        f"A pass that also counts all of {large} for deletes, as one per interval does: {medians([counting])}"
    )
    return ratio <= 2 and written == {True}


def no_witness(options: argparse.Namespace) -> bool:
    rows = options.rows or 3_000_000
    with bench_source() as source:
        table = filled(source, "tenants", _TENANTS, rows, ", PRIMARY KEY (tenant, id)")
        first = f"SELECT tenant, id, total FROM {table} WHERE tenant = 0 AND id < 10 ORDER BY id"
        with mirrored(source, table) as (rowferry, target):
            idle = timed_pass(rowferry, target, table)
            source.execute(f"UPDATE {table} SET total = total + 1 WHERE tenant = 0 AND id = 3")
            # Each run deletes what the one before inserted, so the table keeps its size.
            gone, new = (
                (5, -5) if source.rows(f"SELECT 1 FROM {table} WHERE tenant = 0 AND id = 5") else (-5, 5)
            )
            source.execute(
                f"DELETE {table} WHERE tenant = 0 AND id = {gone}; INSERT {table} (tenant, id) VALUES (0, {new})"
            )
            busy = timed_pass(rowferry, target, table)
            has_arrived = target.rows(first) == source.rows(first)
    print(f"An idle pass on {table}: {medians([idle])}")
    print(
        f"With an update, a delete and an early tenant's insert: {medians([busy])}; all arrived: {has_arrived}"
    )
    return has_arrived


def tracking(options: argparse.Namespace) -> bool:
    rows, costs = options.rows or 1_000_000, []
    with (
        tempfile.TemporaryDirectory() as folder,
        private_postgres() as postgres,
        StandIn(Path(folder), postgres) as server,
    ):
        server.create_database("tracked")
        with closing(Source(server.url(), "tracked", server)) as source:
            narrow = {name: _DATED[name] for name in ("id", "total")}
            small, large = (
                filled(source, "tracked", narrow, count) for count in (min(rows // 2, SMALL_ROWS), rows)
            )
            source.execute("ALTER DATABASE CURRENT SET CHANGE_TRACKING = ON")
            source.execute(
                f"ALTER TABLE {small} ENABLE CHANGE_TRACKING; ALTER TABLE {large} ENABLE CHANGE_TRACKING"
            )
            with mirrored(source, small, large) as (rowferry, target):
                source.execute(f"DELETE {large} WHERE id IN ({scattered(rows, 0)})")
                for table in (small, large):
                    server.forget()
                    before = server.rows_read("tracked")
                    rowferry("sync", table)
                    costs.append((len(server.statements()), server.rows_read("tracked") - before))
                left = target.rows(
                    f"SELECT count(*), count(*) FILTER (WHERE id IN ({scattered(rows, 0)})) FROM {large}"
                )
    for what, (statements, read) in zip(
        (f"An idle pass on {small}", f"{CHANGES} deletes in {large}"), costs, strict=True
    ):
        print(f"{what}: {statements} statements, {read:,} rows read")
    return left == [(rows - CHANGES, 0)] and all(busy <= 2 * idle for idle, busy in zip(*costs, strict=True))


def budget(options: argparse.Namespace) -> bool:
    rows, tables = options.rows or 100_000, [f"t{number}" for number in range(options.workers)]
    with installation() as here:
        for table in tables:
            here.make_table(table, rows)
        server = urlsplit(here.source.url)
        relay = here.stack.enter_context(BusyTime(server.port or 1433, server_host=str(server.hostname)))
        here.start(
            "up", ["up", "--port", "0"], {"ROWFERRY_SOURCE_URL": here.source.url_with(port=relay.port)}
        )
        here.add_workers(tables, options.every, "mirror")
        wait_for(lambda: here.target.execute(_LOADED).fetchall() == [(len(tables),)], "the first loads", 3600)
        before = relay.seconds.copy()
        time.sleep(options.seconds)
        busy = {kind: (relay.seconds[kind] - before[kind]) / options.seconds for kind in ("checks", "other")}
        [(staleness,)] = here.target.execute(_STALENESS).fetchall()
    print(f"{len(tables)} mirrors of {rows:,} rows, every {options.every} s, for {options.seconds:.0f} s")
    print(f"Checks kept the source busy {busy['checks']:.1%} of the time, of {SHARE:.0%} allowed")
    print(
        f"Logins and all other statements: {busy['other']:.1%}. The stalest mirror at the end: {staleness:.0f} s"
    )
    return 0 < busy["checks"] <= SHARE


PARTS = {"witness": witness, "no-witness": no_witness, "budget": budget, "tracking": tracking}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help="all, if none is named")
    parser.add_argument("--rows", type=int, help="of the large table, or of each in `budget`")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--workers", type=int, default=50)
    parser.add_argument("--every", type=int, default=30, help="the workers' interval in `budget`, in seconds")
    parser.add_argument("--seconds", type=float, default=600)
    options = parser.parse_args()
    if unknown := set(options.parts) - PARTS.keys():
        parser.error(f"There is no part {min(unknown)}.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if missed := [part for part in options.parts if not PARTS[part](options)]:
        sys.exit(f"Missed: {', '.join(missed)}.")


if __name__ == "__main__":
    main()
