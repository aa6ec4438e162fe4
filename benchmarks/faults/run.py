"""The faults, and the run that deals them out. A fault counts only with proof that it hit a running pass."""

import random
import sys
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil
import pyodbc

from benchmarks.faults.process import TIME_LIMIT_SECONDS, PassProcess
from benchmarks.faults.servers import Servers, started
from benchmarks.faults.tables import (
    TABLES,
    Audit,
    Table,
    audit,
    changes,
    create_samples,
    create_table,
    insertion,
    writers,
)
from table_sync.model.errors import RowferryError
from table_sync.planning.databases import Databases
from table_sync.registry.migrating import migrate
from table_sync.workers.options import WorkerChanges
from table_sync.workers.setup import add_worker

_TRIES_PER_FAULT = 20
_LAST_PASSES = 100
_FAULTS_PER_NOTE = 25
# A restart takes as long as ten other faults, so it comes in only one round of so many.
_ROUNDS_PER_RESTART = 10
_FIGURES = ("rows_backfilled", "rows_updated", "rows_deleted", "catching_up")


@dataclass
class Report:
    seed: int
    # By kind, then by table.
    hits: dict[str, dict[str, int]] = field(default_factory=dict)
    # Faults that came too late, or left no proof. Each was made again.
    misses: int = 0
    # As reported by the passes that lived to report.
    work: dict[str, int] = field(default_factory=lambda: dict.fromkeys(_FIGURES, 0))
    # Errors that no fault explains, and those of the last passes.
    problems: list[str] = field(default_factory=list)
    tables: dict[str, Audit] = field(default_factory=dict)
    seconds: int = 0

    @property
    def is_clean(self) -> bool:
        return all(each.is_clean for each in self.tables.values()) and not self.problems


@dataclass
class Faults:
    """Each method strikes a pass that is under way, and says whether it hit."""

    servers: Servers
    worker_id: int
    chance: random.Random
    started: list[PassProcess] = field(default_factory=list)

    def start_pass(self, time_limit: float = TIME_LIMIT_SECONDS) -> PassProcess:
        self.started.append(
            PassProcess(
                self.servers.relayed_urls,
                self.worker_id,
                retries=self.chance.random() < 0.25,
                time_limit=time_limit,
            )
        )
        return self.started[-1]

    def kill(self, running: PassProcess) -> bool:
        running.process.kill()
        running.finish()
        with self.servers.postgres.connect() as target:
            left_behind = "SELECT FROM rowferry.pass_leases WHERE pid = %s"
            return target.execute(left_behind, [running.process.pid]).rowcount == 1

    def restart_target(self, running: PassProcess) -> bool:
        postgres = self.servers.postgres
        self.chance.choice([postgres.crash, postgres.stop])()
        postgres.start()
        return running.met("Postgres")

    def restart_source(self, running: PassProcess) -> bool:
        assert self.servers.stand_in is not None
        self.servers.stand_in.restart()
        return running.met("SQL Server")

    def cut_source(self, running: PassProcess) -> bool:
        """In the middle of an answer, because a connection that is cut while idle is simply made again."""
        relay, before = self.servers.to_source, self.servers.to_source.cuts
        relay.cut_after(self.chance.randrange(1, 2000), "to_client")
        running.finish()
        relay.cut_after(2**62, "to_client")
        return relay.cuts > before

    def cut_copy(self, running: PassProcess) -> bool:
        log = self.servers.postgres.log_file
        before = log.stat().st_size
        self.servers.to_target.cut_after(self.chance.randrange(20_000), "to_server")
        was_cut = running.met("Postgres")
        # A cut that is still waiting would hit the next pass before its turn.
        self.servers.to_target.cut_after(2**62, "to_server")
        return was_cut and b"CONTEXT:  COPY" in log.read_bytes()[before:]

    def second_pass(self, running: PassProcess) -> bool:
        return self.start_pass().met("already running")

    def freeze(self, running: PassProcess) -> bool:
        """The pass seems dead for long enough to be taken over, and wakes while its successor writes."""
        try:
            frozen = psutil.Process(running.process.pid)
            frozen.suspend()
        except psutil.NoSuchProcess:
            return False
        with self.servers.postgres.connect() as target:
            target.execute(
                "UPDATE rowferry.pass_leases SET heartbeat_at = now() - interval '5 minutes' WHERE pid IN "
                "(SELECT pid FROM rowferry.pass_leases WHERE pid = %s FOR NO KEY UPDATE SKIP LOCKED)",
                [frozen.pid],
            )
            successor = self.start_pass()
            holds = "SELECT FROM rowferry.pass_leases WHERE pid = %s"
            # The successor may have to wait for the frozen pass's locks.
            wake_at = time.monotonic() + 0.5
            while time.monotonic() < wake_at and not target.execute(holds, [successor.process.pid]).rowcount:
                time.sleep(0.02)
        time.sleep(self.chance.uniform(0, 0.2))
        # It may have been ending when it was suspended.
        with suppress(psutil.NoSuchProcess):
            frozen.resume()
        return running.met("taken over")


Strike = Callable[[Faults, PassProcess], bool]
KINDS: dict[str, Strike] = {
    "pass killed": Faults.kill,
    "target restarted": Faults.restart_target,
    "source restarted": Faults.restart_source,
    "source connection cut": Faults.cut_source,
    "connection cut inside COPY": Faults.cut_copy,
    "second pass at once": Faults.second_pass,
    "frozen pass taken over": Faults.freeze,
}


def fault_run(folder: Path, faults: int, seed: int, source_url: str | None) -> Report:
    """The seed fixes the faults and their order; where each lands depends on timing too."""
    report, chance, began = Report(seed), random.Random(seed), time.monotonic()
    with started(folder, source_url) as servers:
        worker_ids = _set_up(servers, chance)
        kinds = [kind for kind in KINDS if servers.stand_in or kind != "source restarted"]
        with writers(servers.source, seed):
            for number, (kind, table) in enumerate(_deal(kinds, faults, chance), 1):
                _make_fault(Faults(servers, worker_ids[table], chance), kind, table, report)
                if number % _FAULTS_PER_NOTE == 0:
                    print(f"{number} faults, {report.misses} misses", file=sys.stderr, flush=True)
        for table, worker_id in worker_ids.items():
            report.problems += _catch_up(servers, worker_id)
            with servers.postgres.connect() as target:
                report.tables[table.name] = audit(servers.source, target, table)
    report.seconds = round(time.monotonic() - began)
    return report


def _set_up(servers: Servers, chance: random.Random) -> dict[Table, int]:
    create_samples(servers.source, chance)
    for table in TABLES:
        with servers.postgres.connect() as target:
            create_table(servers.source, target, table)
        servers.source.execute(insertion(table, 50, chance))
    with closing(Databases(servers.source.url, servers.postgres.url())) as databases:
        migrate(databases.target)
        return {
            table: add_worker(databases, WorkerChanges(source_table=table.name, mode=table.mode)).id
            for table in TABLES
        }


def _deal(kinds: list[str], count: int, chance: random.Random) -> list[tuple[str, Table]]:
    """Every kind comes once before any comes twice, and takes the tables in turn."""
    dealt = [
        (kind, TABLES[(turn + turn // _ROUNDS_PER_RESTART + kinds.index(kind)) % len(TABLES)])
        for turn in range(count)
        for kind in chance.sample(kinds, len(kinds))
        if "restarted" not in kind or turn % _ROUNDS_PER_RESTART == 0
    ]
    return dealt[:count]


def _make_fault(faults: Faults, kind: str, table: Table, report: Report) -> None:
    chance = faults.chance
    for misses in range(_TRIES_PER_FAULT):
        statements = [insertion(table, chance.randint(60, 120), chance), *changes(table, 5, chance)]
        # It can deadlock with a writer.
        with suppress(pyodbc.Error), closing(faults.servers.source.connect(autocommit=True)) as connection:
            for statement in statements:
                connection.execute(statement)
        # On a busy machine, the limit can end a pass before there is a second batch to strike.
        running = faults.start_pass(TIME_LIMIT_SECONDS * 3**misses)
        running.wait_for_batches(1 if misses else chance.randint(1, 3))
        time.sleep(chance.uniform(0, 0.01))
        has_hit = KINDS[kind](faults, running)
        while faults.started:
            _note_end(faults.started.pop(), report)
        if has_hit:
            report.hits.setdefault(kind, {each.name: 0 for each in TABLES})[table.name] += 1
            return
        report.misses += 1
    raise RowferryError(f"The fault '{kind}' missed {_TRIES_PER_FAULT} passes in a row: {running.errors}")


def _note_end(ended: PassProcess, report: Report) -> None:
    ended.finish()
    for figure in _FIGURES:
        report.work[figure] += getattr(ended.result, figure, 0)
    report.problems += [error for error in ended.errors if "Unexpected" in error or "has lost" in error]


def _catch_up(servers: Servers, worker_id: int) -> list[str]:
    """Passes with the same time limit, until one says that it is done. Returns that one's errors."""
    for _ in range(_LAST_PASSES):
        last = PassProcess(servers.relayed_urls, worker_id)
        last.finish()
        if last.result is None or not last.result.catching_up:
            return last.errors
    return [f"Worker {worker_id} had not caught up after {_LAST_PASSES} passes."]
