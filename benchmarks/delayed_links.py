"""The first load with a delay on both links, against the same relays without one.

python -m benchmarks.delayed_links [--table ten_columns:5000000] [--delay-ms 20] [--runs 3]
"""

import argparse
import statistics
from urllib.parse import urlsplit

from benchmarks.measuring import Measured, Rowferry, fresh_target, private_postgres
from benchmarks.tables import Table, bench_source, filled_table
from demo_stack.local import LOOPBACK
from demo_stack.postgres import Postgres
from demo_stack.relay import Relay
from tests.databases import Source


def load(source: Source, postgres: Postgres, table: Table, delay: float) -> Measured:
    address = urlsplit(source.url)
    with (
        fresh_target(postgres) as target,
        Relay(address.port or 1433, server_host=address.hostname or LOOPBACK, delay=delay) as to_source,
        Relay(postgres.port, delay=delay) as to_target,
    ):
        table.create_in(target)
        direct = Rowferry(source.url, target.url)
        direct("migrate")
        direct("add", table.name)
        delayed_target = target.url.replace(f":{postgres.port}/", f":{to_target.port}/")
        measured = Rowferry(source.url_with(port=to_source.port), delayed_target)("sync", table.name)
        table.check_copy(target)
        return measured


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--table", default="ten_columns:5000000")
    parser.add_argument("--delay-ms", type=float, action="append", help="Added each way.")
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    shape, rows = arguments.table.split(":")
    delays = [0, *(arguments.delay_ms or [20])]
    with bench_source() as source, private_postgres() as postgres:
        table = filled_table(source, shape, int(rows))
        rounds = [
            [load(source, postgres, table, delay / 1000) for delay in delays] for _ in range(arguments.runs)
        ]
    seconds = [statistics.median(run.seconds for run in runs) for runs in zip(*rounds, strict=True)]
    print("| Delay each way | Seconds | Share of the speed | Peak MB |\n| --- | --- | --- | --- |")
    for delay, taken, runs in zip(delays, seconds, zip(*rounds, strict=True), strict=True):
        print(
            f"| {delay:g} ms | {taken:.1f} | {seconds[0] / taken:.0%} | {max(run.megabytes for run in runs):.0f} |"
        )


if __name__ == "__main__":
    main()
