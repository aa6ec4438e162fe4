"""1,000 workers at 300 s under `rowferry up`: how late passes start, and what CPU, memory and disk they take.

    ROWFERRY_TEST_SOURCE_URL=... python -m benchmarks.many_workers

Half of the workers are mirrors. All are added at once, and one random table gets a row every second.
"""

import argparse
import os
import random
import signal
import sqlite3
import statistics
import sys
import time
from collections import Counter
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.installation import Installation, installation, wait_for
from dagster_project.runs.purge import MOST_RUNS

FIRST_ROWS = 1000
MOST_SECONDS_LATE, MOST_CORES, MOST_MEMORY, MOST_HISTORY = 30, 0.5, 1e9, 2e9
DAY, BETWEEN_PURGES = 86400, 900

# Of every pass but a worker's first. One that is overdue at the end counts as if it started at that moment.
LATENESS = """
    WITH starts AS (
        SELECT worker_id, started_at, finished_at, false AS is_end FROM rowferry.passes
        UNION ALL
        SELECT id, coalesce(started_at, now()), NULL, true
        FROM rowferry.db_migration_workers LEFT JOIN rowferry.pass_leases ON worker_id = id
    ), late AS (
        SELECT is_end, extract(epoch FROM started_at - lag(finished_at) OVER turns)::float - interval_seconds AS seconds
        FROM starts JOIN rowferry.db_migration_workers ON id = worker_id
        WINDOW turns AS (PARTITION BY worker_id ORDER BY started_at)
    )
    SELECT seconds FROM late WHERE seconds IS NOT NULL AND (NOT is_end OR seconds > 0)
"""
NEVER_RAN = "SELECT FROM rowferry.db_migration_workers WHERE last_run_finished_at IS NULL LIMIT 1"


@dataclass(frozen=True)
class Use:
    cores: float
    memory: int
    # Growth of the history, each second.
    runs: float
    run_bytes: float
    tick_bytes: float


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--workers", type=int, default=1000)
    parser.add_argument("--interval", type=int, default=300)
    parser.add_argument("--minutes", type=float, default=30, help="in all, the first round included")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    with installation() as here:
        tables = [f"table_{n}" for n in range(options.workers)]
        for table in tables:
            here.make_table(table, FIRST_ROWS)
        up = psutil.Process(here.start("up", ["up", "--port", "0"], {}).pid)
        began = time.monotonic()
        here.add_workers(tables[::2], options.interval)
        here.add_workers(tables[1::2], options.interval, "mirror")
        wait_for(
            lambda: not here.target.execute(NEVER_RAN).fetchall(), "the first round", options.minutes * 60, 2
        )
        print(f"The first round took {time.monotonic() - began:.0f} s. What follows is of the time after it.")
        use = watch(here, up, tables, began + options.minutes * 60)
        late = [seconds for (seconds,) in here.target.execute(LATENESS)]
        problems = wrong_workers(here, tables)

    # Each table also keeps the run of its newest materialization.
    runs_kept = min(use.runs * DAY, MOST_RUNS) + use.runs * BETWEEN_PURGES + options.workers
    history = runs_kept * use.run_bytes / use.runs + use.tick_bytes * DAY
    print(
        f"{len(late):,} passes, late by {statistics.median(late):.1f} s in the median, {max(late):.1f} s at most"
    )
    print(
        f"rowferry and Dagster: {use.cores:.2f} of {os.cpu_count()} cores, {use.memory / 1e6:.0f} MB at most (PSS)"
    )
    print(
        f"Dagster's history grew by {(use.run_bytes + use.tick_bytes) * 3600 / 1e6:.1f} MB an hour. "
        f"At that rate it levels off at {history / 1e9:.2f} GB, with {runs_kept:,.0f} runs kept."
    )
    limits = {
        "lateness": max(late) <= MOST_SECONDS_LATE,
        "CPU": use.cores < MOST_CORES,
        "memory": use.memory < MOST_MEMORY,
        "history": history < MOST_HISTORY,
    }
    if missed := [name for name, is_met in limits.items() if not is_met] + problems:
        sys.exit(f"Missed: {', '.join(missed)}")


def watch(here: Installation, up: psutil.Process, tables: list[str], until: float) -> Use:
    choose, added, memory = random.Random(1), Counter[str](), 0
    began, cpu_before, stored_before = time.monotonic(), cpu_seconds(up), stored(here.folder / "up")
    while time.monotonic() < until:
        added[table := choose.choice(tables)] += 1
        here.source.execute(f"INSERT {table} VALUES ({FIRST_ROWS + added[table]}, 1, 'new')")
        with suppress(psutil.NoSuchProcess):
            memory = max(memory, sum(p.memory_full_info().pss for p in [up, *up.children(recursive=True)]))
        time.sleep(1)
    seconds = time.monotonic() - began
    growth = [after - before for before, after in zip(stored_before, stored(here.folder / "up"), strict=True)]
    return Use((cpu_seconds(up) - cpu_before) / seconds, memory, *(grown / seconds for grown in growth))


def wrong_workers(here: Installation, tables: list[str]) -> list[str]:
    """Passes that fail, or copy nothing, would be cheap."""
    errors = here.target.execute(
        "SELECT DISTINCT result ->> 'error' FROM rowferry.passes WHERE status = 'error'"
    )
    counts = [here.target.execute(f"SELECT count(*) FROM {table}").fetchall()[0][0] for table in tables]
    problems = [f"a pass failed: {error}" for (error,) in errors.fetchmany(3)]
    if min(counts) < FIRST_ROWS or max(counts) == FIRST_ROWS:
        problems.append("rows did not arrive")
    return problems


def cpu_seconds(root: psutil.Process) -> float:
    """Of the whole tree. A process that has ended counts in its parent's figures."""
    total = 0.0
    for process in [root, *root.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def stored(home: Path) -> tuple[int, int, int]:
    """The runs, their bytes, and the ticks' bytes. Asks SQLite, because part of it sits in write-ahead logs."""

    def ask(
        name: str, query: str = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
    ) -> int:
        with closing(sqlite3.connect(home / "history" / f"{name}.db")) as database:
            return database.execute(query).fetchone()[0]

    return ask("runs", "SELECT count(*) FROM runs"), ask("runs") + ask("event_log"), ask("schedules")


if __name__ == "__main__":
    main()
