"""The first load, by rowferry and by its peers, as whole processes that take turns. Each copy is checked.

    python -m benchmarks.copy_speed [--work eight_columns:2000000:mirror ...] [--only sling,dlt-pyarrow] [--runs 3]

A work is SHAPE:ROWS:MODES, or SHAPE:ROWS:MODES:TABLES for a whole database of such tables.
"""

import argparse
import statistics
import sys
import tempfile
from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path

from benchmarks.copy_ways import MODES, WAYS, Heat
from benchmarks.cpu import Cpu, CpuMeter
from benchmarks.measuring import Measured, fresh_target, private_postgres
from benchmarks.tables import DATABASE, SHAPES, bench_source, filled_table

WORKS = [
    "eight_columns:2000000:append,mirror",
    "guid_key:1000000:mirror",
    "long_text:50000:append,mirror",
    "eight_columns:1000:mirror:100",
    "narrow:1:append",
]
# Each page of the baseline rereads all rows before it, so its time grows with the square of the table.
DEFAULT_WAYS = [way for way in WAYS if not way.startswith(("rowferry", "baseline"))]
_PEERS = ("sling", "dlt")
_HAS_KEY = "SELECT EXISTS (SELECT FROM pg_index WHERE indrelid = CAST(%s AS regclass) AND indisunique)"


@dataclass(frozen=True)
class Work:
    shape: str
    rows: int
    modes: list[str]
    tables: int

    @staticmethod
    def parse(text: str) -> "Work":
        shape, rows, modes, *tables = text.split(":")
        if shape not in SHAPES:
            raise argparse.ArgumentTypeError(f"The shapes are {', '.join(SHAPES)}.")
        if not set(modes.split(",")) <= set(MODES):
            raise argparse.ArgumentTypeError(f"The modes are {', '.join(MODES)}.")
        return Work(shape, int(rows), modes.split(","), int(tables[0]) if tables else 1)

    def __str__(self) -> str:
        return f"{self.shape}, {f'{self.tables} tables of ' * (self.tables > 1)}{self.rows:,} rows"

    @property
    def own_ways(self) -> list[str]:
        return [f"rowferry-{mode}" for mode in self.modes]


@dataclass(frozen=True)
class Run:
    measured: Measured
    cpu: Cpu
    # None where nothing is written.
    has_key: bool | None


def race(work: Work, ways: list[str], runs: int, peers: Path) -> dict[str, list[Run]]:
    results: dict[str, list[Run]] = {way: [] for way in ways}
    is_one = work.tables == 1
    database = DATABASE if is_one else f"{DATABASE}_{work.shape}_{work.rows}_{work.tables}"
    with (
        bench_source(database) as source,
        private_postgres() as postgres,
        tempfile.TemporaryDirectory() as shared,
    ):
        names = [None] if is_one else [f"table_{number}" for number in range(work.tables)]
        tables = [filled_table(source, work.shape, work.rows, name) for name in names]
        for way in ways * runs:
            with fresh_target(postgres) as target, tempfile.TemporaryDirectory(dir=shared) as folder:
                heat = Heat(source, target, tables, Path(folder), peers)
                try:
                    results[way].append(_run(way, heat))
                except SystemExit as failure:
                    if not way.startswith(_PEERS):
                        raise
                    print(f"{work}, {way} FAILED: {failure}", flush=True)
                    continue
                if way == ways[0] and len(results[way]) == 1 and "copy-alone" in ways:
                    _dump(heat)
            print(f"{work}, {way}: {results[way][-1].measured.seconds:.1f} s", file=sys.stderr, flush=True)
    return results


def _run(way: str, heat: Heat) -> Run:
    timed = WAYS[way](heat)
    meter = CpuMeter(heat.source.url, heat.target.url)
    measured = timed()
    cpu = meter.read()
    if way == "read-alone":
        return Run(measured, cpu, None)
    for table in heat.tables:
        table.check_copy(heat.target)
    return Run(measured, cpu, all(heat.target.value(_HAS_KEY, [table.name]) for table in heat.tables))


def _dump(heat: Heat) -> None:
    with heat.target.connect() as connection:
        for table in heat.tables:
            statement = f"COPY (SELECT * FROM {table.name} ORDER BY id) TO STDOUT (FORMAT binary)"
            with (
                connection.cursor().copy(statement) as copy,
                (heat.ready_bytes / table.name).open("wb") as file,
            ):
                file.writelines(copy)


def report(work: Work, results: dict[str, list[Run]]) -> None:
    own = [statistics.median(run.measured.seconds for run in results[way]) for way in work.own_ways]
    print(f"\n{work}\n")
    print(
        f"| Way | Seconds (range) | To {', '.join(work.modes)} | Peak MB | CPU s: client | source | target | Key |"
    )
    print("| --- " * 8 + "|")
    for way, runs in results.items():
        if not runs:
            print(f"| {way} | failed |")
            continue
        times = sorted(run.measured.seconds for run in runs)
        seconds = statistics.median(times)
        cells = [
            way,
            f"{seconds:.2f} ({times[0]:.2f} to {times[-1]:.2f})",
            ", ".join(f"{seconds / each:.2f}" for each in own),
            f"{max(run.measured.megabytes for run in runs):.0f}",
            *(_median([getattr(run.cpu, party) for run in runs]) for party in ("client", "source", "target")),
            {True: "yes", False: "none", None: ""}[runs[0].has_key],
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


def _median(seconds: list[float | None]) -> str:
    known = [each for each in seconds if each is not None]
    return f"{statistics.median(known):.1f}" if known else "not seen"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--work", action="append", type=Work.parse, help=f"Default: {' '.join(WORKS)}")
    parser.add_argument(
        "--only", default=",".join(DEFAULT_WAYS), help=f"Of {', '.join(DEFAULT_WAYS)} and baseline."
    )
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument(
        "--peers", type=Path, default=Path(".tools/peers"), help="An environment with Sling and dlt."
    )
    arguments = parser.parse_args()
    peers = arguments.peers.absolute()
    for package in distributions(path=[str(path) for path in peers.glob("lib/*/site-packages")]):
        if package.name.startswith(("connectorx", "dlt", "sling")):
            print(package.name, package.version)
    others = [way for way in WAYS if way in arguments.only.split(",")]
    for work in arguments.work or map(Work.parse, WORKS):
        report(work, race(work, [*work.own_ways, *others], arguments.runs, peers))


if __name__ == "__main__":
    main()
