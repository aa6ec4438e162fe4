"""The faults, and the run that deals them out. A fault counts only with proof that it hit a running pass."""

import random
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from benchmarks.faults.process import PassProcess
from benchmarks.faults.servers import Servers, started
from benchmarks.faults.tables import SAMPLES, TABLES, Audit, audit, create_tables, insert_rows, writers
from table_sync.model.errors import RowferryError
from table_sync.planning.databases import Databases
from table_sync.registry.migrating import migrate
from table_sync.workers.options import WorkerChanges
from table_sync.workers.setup import add_worker

_TRIES_PER_FAULT = 20


@dataclass
class Report:
    seed: int
    # By kind, then by table.
    hits: dict[str, dict[str, int]] = field(default_factory=dict)
    # Faults that came too late, or left no proof. Each was made again.
    misses: int = 0
    # As reported by the passes that lived to report.
    rows_backfilled: int = 0
    # Errors that no fault explains, and those of the last passes.
    problems: list[str] = field(default_factory=list)
    tables: dict[str, Audit] = field(default_factory=dict)
    seconds: int = 0

    @property
    def is_clean(self) -> bool:
        harmed = any(
            each.lost or each.doubled or each.changed or each.invented for each in self.tables.values()
        )
        return not harmed and not self.problems


@dataclass
class Faults:
    """Each method strikes a pass that is under way, and says whether it hit."""

    servers: Servers
    worker_id: int
    chance: random.Random
    started: list[PassProcess] = field(default_factory=list)

    def start_pass(self) -> PassProcess:
        self.started.append(PassProcess(self.servers.relayed_urls, self.worker_id))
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
        self.servers.to_source.cut()
        return running.met("SQL Server")

    def cut_copy(self, running: PassProcess) -> bool:
        log = self.servers.postgres.log_file
        before = log.stat().st_size
        self.servers.to_target.cut_after(self.chance.randrange(40_000), "to_server")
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
            wake_at = time.monotonic() + 3
            while time.monotonic() < wake_at and not target.execute(holds, [successor.process.pid]).rowcount:
                time.sleep(0.02)
        time.sleep(self.chance.uniform(0, 0.5))
        frozen.resume()
        return running.met("taken over")


Strike = Callable[[Faults, PassProcess], bool]
KINDS: dict[str, Strike] = {
    "pass killed": Faults.kill,
    "target restarted": Faults.restart_target,
    "source restarted": Faults.restart_source,
    "source connections cut": Faults.cut_source,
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
            for kind, table in _deal(kinds, faults, chance):
                _make_fault(Faults(servers, worker_ids[table], chance), kind, table, report)
        for table, worker_id in worker_ids.items():
            last = PassProcess(servers.relayed_urls, worker_id)
            last.finish()
            report.problems += last.errors
            with servers.postgres.connect() as target:
                report.tables[table] = audit(servers.source, target, table)
    report.seconds = round(time.monotonic() - began)
    return report


def _set_up(servers: Servers, chance: random.Random) -> dict[str, int]:
    with servers.postgres.connect() as target:
        create_tables(servers.source, target, chance)
    with closing(Databases(servers.source.url, servers.postgres.url())) as databases:
        migrate(databases.target)
        return {table: add_worker(databases, WorkerChanges(source_table=table)).id for table in TABLES}


def _deal(kinds: list[str], count: int, chance: random.Random) -> list[tuple[str, str]]:
    """Every kind comes once before any comes twice, and takes the tables in turn."""
    tables = list(TABLES)
    dealt = [
        (kind, tables[(turn + kinds.index(kind)) % len(tables)])
        for turn in range(count // len(kinds) + 1)
        for kind in chance.sample(kinds, len(kinds))
    ]
    return dealt[:count]


def _make_fault(faults: Faults, kind: str, table: str, report: Report) -> None:
    chance = faults.chance
    for _ in range(_TRIES_PER_FAULT):
        with closing(faults.servers.source.connect(autocommit=True)) as connection:
            insert_rows(connection, table, chance.randint(SAMPLES // 3, SAMPLES), chance)
        running = faults.start_pass()
        running.wait_for_batches(chance.randint(1, 3))
        time.sleep(chance.uniform(0, 0.05))
        has_hit = KINDS[kind](faults, running)
        while faults.started:
            ended = faults.started.pop()
            ended.finish()
            report.rows_backfilled += ended.result.rows_backfilled if ended.result else 0
            report.problems += [
                error for error in ended.errors if "Unexpected" in error or "set aside" in error
            ]
        if has_hit:
            report.hits.setdefault(kind, dict.fromkeys(TABLES, 0))[table] += 1
            return
        report.misses += 1
    raise RowferryError(f"The fault '{kind}' missed {_TRIES_PER_FAULT} passes in a row: {running.errors}")
