"""A private target, a source database and real rowferry processes, for the runs that take minutes."""

import os
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psycopg

from demo_stack.postgres import Postgres
from tests.databases import Source

COLUMNS = "(id int NOT NULL, total int, note varchar(60))"


@dataclass(frozen=True)
class Installation:
    folder: Path
    source: Source
    postgres: Postgres
    target: psycopg.Connection[tuple[Any, ...]]
    stack: ExitStack

    def make_table(self, name: str, rows: int) -> None:
        self.source.execute(f"CREATE TABLE {name} (id int PRIMARY KEY, total int, note varchar(60))")
        self.source.execute(
            f"INSERT {name} SELECT id, id % 1000, 'order ' + CAST(id AS varchar(10)) FROM "
            f"(SELECT a.n * 10000 + b.n + 1 AS id FROM numbers a CROSS JOIN numbers b "
            f"WHERE a.n <= {rows // 10000} AND b.n < {min(rows, 10000)}) AS ids WHERE id <= {rows}"
        )
        self.target.execute(f"CREATE TABLE {name} {COLUMNS}")
        self.target.execute(f"CREATE UNIQUE INDEX ON {name} (id)")

    def add_workers(self, tables: Sequence[str], interval: int, mode: str = "append") -> None:
        self.target.execute(
            "INSERT INTO rowferry.db_migration_workers "
            "(source_database, source_table, target_table, pk_column, interval_seconds, mode) "
            "SELECT %s, name, name, 'id', %s, %s FROM unnest(%s::text[]) AS name",
            [self.source.database, interval, mode, list(tables)],
        )

    def start(
        self, name: str, arguments: Sequence[str], settings: Mapping[str, str], prefix: Sequence[str] = ()
    ) -> subprocess.Popen[bytes]:
        """Runs a rowferry command in a home of its own, and returns once it says that it is ready."""
        log = self.folder / f"{name}.log"
        inherited = {key: value for key, value in os.environ.items() if not key.startswith("ROWFERRY_")}
        own = {
            "ROWFERRY_SOURCE_URL": self.source.url,
            "ROWFERRY_TARGET_URL": self.postgres.url(),
            "ROWFERRY_HOME": str(self.folder / name),
        }
        with log.open("w") as output:
            process = subprocess.Popen(
                [*prefix, Path(sys.executable).with_name("rowferry"), *arguments],
                env={**inherited, **own, **settings},
                cwd=self.folder,
                stdout=output,
                stderr=output,
            )
        self.stack.callback(process.wait)
        self.stack.callback(process.send_signal, signal.SIGTERM)
        wait_for(lambda: "Ctrl-C" in log.read_text() or process.poll() is not None, f"{name} to start")
        if process.poll() is not None:
            sys.exit(log.read_text())
        return process


@contextmanager
def installation() -> Iterator[Installation]:
    server = os.environ.get("ROWFERRY_TEST_SOURCE_URL") or sys.exit("Set ROWFERRY_TEST_SOURCE_URL.")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="rowferry-bench-")))
        master, name = Source(server, "master"), f"bench_{uuid.uuid4().hex[:8]}"
        master.execute(f"CREATE DATABASE {name}")
        master.close()
        stack.callback(master.execute, f"DROP DATABASE {name}")
        source = stack.enter_context(closing(Source(server, name)))
        digits = "(VALUES " + ", ".join(f"({n})" for n in range(10)) + ")"
        source.execute("CREATE TABLE numbers (n int PRIMARY KEY)")
        source.execute(
            "INSERT numbers SELECT a.n * 1000 + b.n * 100 + c.n * 10 + d.n FROM "
            + " CROSS JOIN ".join(f"{digits} AS {alias} (n)" for alias in "abcd")
        )
        postgres = stack.enter_context(Postgres(folder / "postgres"))
        yield Installation(folder, source, postgres, stack.enter_context(postgres.connect()), stack)


def wait_for(condition: Callable[[], object], what: str, seconds: float = 300, every: float = 0.1) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"Gave up waiting for {what}.")
        time.sleep(every)
