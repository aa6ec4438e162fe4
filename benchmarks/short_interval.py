"""A mirror at `--every 2s` under `rowferry up`: how long a change takes to arrive.

    ROWFERRY_TEST_SOURCE_URL=... python -m benchmarks.short_interval

The table has an indexed rowversion. Five times a second, a row is inserted or an old one is updated.
"""

import argparse
import random
import signal
import statistics
import sys
import time

from benchmarks.installation import Installation, installation, wait_for

MOST_SECONDS, SHARE_IN_TIME = 5, 0.99
_STEP_SECONDS = 0.2
_PAUSES = (
    "SELECT extract(epoch FROM started_at - lag(started_at) OVER (ORDER BY id))::float FROM rowferry.passes"
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--seconds", type=float, default=300)
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    with installation() as here:
        here.make_table("plain", options.rows)
        here.source.execute("CREATE TABLE live (id int PRIMARY KEY, total int, version rowversion)")
        here.source.execute("INSERT live (id, total) SELECT id, total FROM plain")
        here.source.execute("CREATE INDEX by_version ON live (version)")
        here.target.execute("CREATE TABLE live (id int PRIMARY KEY, total int, version bytea)")
        here.target.execute("CREATE INDEX ON live (total)")
        here.start("up", ["up", "--port", "0"], {})
        here.add_workers(["live"], 2, "mirror")
        wait_for(lambda: len(here.target.execute(_PAUSES).fetchall()) >= 3, "the first load")
        delays = sorted(time_changes(here, options.rows, options.seconds))
        pauses = [pause for (pause,) in here.target.execute(_PAUSES).fetchall()[3:]]

    in_time = sum(delay <= MOST_SECONDS for delay in delays) / len(delays)
    print(
        f"A pass began every {statistics.median(pauses):.1f} s in the median, and after {max(pauses):.1f} s at most"
    )
    print(
        f"{len(delays):,} changes arrived after {statistics.median(delays):.1f} s in the median and "
        f"{delays[-1]:.1f} s at most; {in_time:.1%} within {MOST_SECONDS} s"
    )
    if in_time < SHARE_IN_TIME:
        sys.exit(f"Missed: {SHARE_IN_TIME:.0%} within {MOST_SECONDS} s.")


def time_changes(here: Installation, rows: int, seconds: float) -> list[float]:
    """Each change gives a row of its own a negative total, by which it is found in the target."""
    steps = int(seconds / _STEP_SECONDS)
    old_keys = random.Random(1).sample(range(1, rows + 1), steps)
    made_at: dict[int, float] = {}
    delays: dict[int, float] = {}

    def all_arrived() -> bool:
        for (key,) in here.target.execute("SELECT id FROM live WHERE total < 0"):
            delays.setdefault(key, time.monotonic() - made_at[key])
        return len(delays) == len(made_at)

    for step in range(steps):
        key = old_keys[step] if step % 2 else rows + 1 + step
        change = (
            "UPDATE live SET total = -1 WHERE id = {}"
            if step % 2
            else "INSERT live (id, total) VALUES ({}, -1)"
        )
        here.source.execute(change.format(key))
        made_at[key] = time.monotonic()
        all_arrived()
        time.sleep(_STEP_SECONDS)
    wait_for(all_arrived, "the last changes")
    return list(delays.values())


if __name__ == "__main__":
    main()
