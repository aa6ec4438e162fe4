"""The time of a claim against the size of the backlog, and throughput beside bare SQLite and other queues.

    python -m benchmarks.queue_speed [--large 1000000] [--folder DIR]

Needs the dependency group `queue-peers`. Rivals take turns in short rounds, so that a busy moment hits them alike.
Exits with 1 if a target is missed.
"""

import argparse
import json
import random
import sqlite3
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from datetime import timedelta
from importlib.metadata import version
from pathlib import Path

from queue_db import STRATEGIES, NewTask, TaskQueue, queries
from queue_db.encoding import stamp, utc_now

SMALL = 1000
ROUNDS, CLAIMS_PER_ROUND = 30, 100
BACKLOG, TASKS_PER_ROUND = 10_000, 250
PARAMETERS = {"query": "rowing technique", "top_n": 50}
RESULT = {"videos": 50}

Step = Callable[[], object]


def new_tasks(count: int, delay: timedelta | None = None) -> list[NewTask]:
    chance = random.Random(count)
    return [NewTask("keyword_search", PARAMETERS, chance.randint(1, 10), delay) for _ in range(count)]


def backlog(path: Path, size: int, delayed: bool) -> TaskQueue:
    """With `delayed`, all but one round's tasks wait for tomorrow, on both sides of the ready ones."""
    queue = TaskQueue(path)
    delay = timedelta(days=1) if delayed else None
    half = (size - CLAIMS_PER_ROUND) // 2
    for count, wait in ((half, delay), (CLAIMS_PER_ROUND, None), (half, delay)):
        for done in range(0, count, 10_000):
            queue.enqueue_many(new_tasks(min(10_000, count - done), wait))
    queue.database.checkpoint()
    return queue


def time_claims(queue: TaskQueue, strategy: str) -> list[float]:
    """One round, in milliseconds. The tasks are then completed and replaced, to keep the backlog's size."""
    times, claimed = [], []
    for _ in range(CLAIMS_PER_ROUND):
        started = time.perf_counter()
        task = queue.claim("bench", strategy)
        times.append((time.perf_counter() - started) * 1000)
        assert task is not None
        claimed.append(task)
    for task in claimed:
        queue.complete(task, RESULT)
    queue.enqueue_many(new_tasks(CLAIMS_PER_ROUND))
    return times


def claim_latency(folder: Path, large: int) -> list[str]:
    missed = []
    print(f"| Backlog | Strategy | Median ms at {SMALL:,} | At {large:,} | Ratio | 99th percentile ms |")
    print("| --- | --- | --- | --- | --- | --- |")
    for kind in ("ready", "delayed"):
        queues = {
            size: backlog(folder / f"{kind}{size}.db", size, kind == "delayed") for size in (SMALL, large)
        }
        for strategy in STRATEGIES:
            times: dict[int, list[float]] = defaultdict(list)
            for _ in range(ROUNDS):
                for size, queue in queues.items():
                    times[size] += time_claims(queue, strategy)
            small, median = statistics.median(times[SMALL]), statistics.median(times[large])
            slow = statistics.quantiles(times[large], n=100)[98]
            print(f"| {kind} | {strategy} | {small:.3f} | {median:.3f} | {median / small:.2f} | {slow:.3f} |")
            if median >= 1 or slow >= 10 or median > 1.5 * small:
                missed.append(f"the time of a {strategy} claim, {kind}")
        for queue in queues.values():
            queue.close()
    return missed


def with_queue_db(path: Path) -> Step:
    queue = backlog(path, BACKLOG, delayed=False)

    def step() -> None:
        task = queue.claim("bench", "FIFO")
        assert task is not None and queue.complete(task, RESULT)

    return step


def with_bare_sqlite(path: Path) -> Step:
    """The same file, settings and writes, with ready-made values and SQLite's own checkpoints as often."""
    with backlog(path, BACKLOG, delayed=False) as queue:
        connection = queue.database.get_connection()
    connection.row_factory = None
    connection.execute("PRAGMA wal_autocheckpoint = 4000")
    execute, now = connection.execute, stamp(utc_now())
    values: dict[str, object] = {
        "worker": "bench",
        "now": now,
        "strategy": "FIFO",
        "result": json.dumps(RESULT),
    }
    values |= {"attempt": 1, "processed": 1, "failed": 0}

    def step() -> None:
        execute("BEGIN IMMEDIATE")
        task_id = values["id"] = execute(queries.NEXT_TASK["FIFO"]).fetchone()[0]
        execute(queries.CLAIM, values)
        execute(queries.BEAT, values)
        execute(queries.INSERT_EVENT, (task_id, "bench", "claimed", None, None, now))
        execute("COMMIT")
        execute("BEGIN IMMEDIATE")
        assert execute(queries.COMPLETE, values).rowcount
        execute(queries.TALLY, values)
        execute(queries.INSERT_EVENT, (task_id, "bench", "completed", None, None, now))
        execute("COMMIT")

    return step


def with_litequeue(path: Path) -> Step:
    from litequeue import LiteQueue  # type: ignore[import-untyped]

    queue = LiteQueue(str(path))
    same_durability(queue.conn)
    for _ in range(BACKLOG):
        queue.put(json.dumps(PARAMETERS))
    return lambda: queue.done(queue.pop().message_id)


def with_huey(path: Path) -> Step:
    from huey.storage import SqliteStorage  # type: ignore[import-untyped]

    storage = SqliteStorage(filename=str(path))
    same_durability(storage.conn)
    for _ in range(BACKLOG):
        storage.enqueue(json.dumps(PARAMETERS).encode())
    return lambda: json.loads(storage.dequeue())


def with_persist_queue(path: Path) -> Step:
    from persistqueue import SQLiteAckQueue

    queue = SQLiteAckQueue(str(path))
    assert queue._putter is not None
    same_durability(queue._putter)
    for _ in range(BACKLOG):
        queue.put(PARAMETERS)
    return lambda: queue.ack(queue.get(block=False))


def same_durability(connection: sqlite3.Connection) -> None:
    connection.execute("PRAGMA synchronous = NORMAL")
    assert connection.execute("PRAGMA journal_mode").fetchone()[0] == "wal"


def throughput(folder: Path) -> list[str]:
    litequeue = f"litequeue {version('litequeue')}"
    steps = {
        "queue_db": with_queue_db(folder / "ours.db"),
        "bare sqlite3, same writes": with_bare_sqlite(folder / "bare.db"),
        litequeue: with_litequeue(folder / "litequeue.db"),
        f"huey {version('huey')} (deletes on claim)": with_huey(folder / "huey.db"),
        f"persist-queue {version('persist-queue')}": with_persist_queue(folder / "persist"),
    }
    seconds: dict[str, float] = defaultdict(float)
    for _ in range(BACKLOG // TASKS_PER_ROUND):
        for name, step in steps.items():
            started = time.perf_counter()
            for _ in range(TASKS_PER_ROUND):
                step()
            seconds[name] += time.perf_counter() - started
    print(f"| Working off {BACKLOG:,} tasks | Tasks a second | queue_db's speed to it |\n| --- | --- | --- |")
    speed = {name: spent / seconds["queue_db"] for name, spent in seconds.items()}
    for name, spent in seconds.items():
        print(f"| {name} | {BACKLOG / spent:,.0f} | {speed[name]:.2f} |")
    targets = {"bare sqlite3, same writes": 0.7, litequeue: 1}
    return [f"the speed beside {name}" for name, target in targets.items() if speed[name] < target]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--large", type=int, default=1_000_000)
    parser.add_argument("--folder", help="on the disk to measure; needs about 1 GB")
    options = parser.parse_args()
    print(f"Python {sys.version.split()[0]}, SQLite {sqlite3.sqlite_version}, WAL, synchronous NORMAL\n")
    with tempfile.TemporaryDirectory(dir=options.folder, ignore_cleanup_errors=True) as folder:
        missed = claim_latency(Path(folder), options.large)
        print()
        missed += throughput(Path(folder))
    sys.exit(f"Missed: {'; '.join(missed)}." if missed else 0)


if __name__ == "__main__":
    main()
