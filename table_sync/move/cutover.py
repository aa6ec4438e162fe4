"""Hands tables over to the application, all together or not at all."""

import time
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.metadata import version

from table_sync.model.errors import Refused, RowferryError
from table_sync.model.progress import Meter, OnProgress
from table_sync.model.remedies import by_action
from table_sync.model.schema_objects import in_state
from table_sync.model.workers import Worker, WorkerSettings
from table_sync.move.levelling import Leveller, unequal
from table_sync.move.reports import last_sequences, store_cutover, stored_already
from table_sync.move.results import Blocker, Cutover, TableResult
from table_sync.move.scope import places_of
from table_sync.move.sources import Sources
from table_sync.move.verdicts import rehearsed_result, table_blocker, table_result, values_cut
from table_sync.planning.databases import Databases
from table_sync.registry.gate import require_open_gate
from table_sync.registry.moves import seal_workers, unseal_workers
from table_sync.registry.proofs import read_proofs, write_proofs
from table_sync.registry.workers import get_worker, list_workers
from table_sync.schema.sealing import unseal_schema
from table_sync.verify.checking import Check, Checker, proofs_of

# These can change during a cut-over without touching what it proved.
_SCHEDULING = {"worker_enabled", "interval_seconds", "owner_user_id", "notify_on_success", "notify_on_error"}


def cut_over(
    databases: Databases,
    worker_ids: Sequence[int],
    on_progress: OnProgress = None,
    *,
    whole: bool = False,
    rehearse: bool = False,
    full: bool = False,
) -> Cutover:
    """With `whole`, of the workers' whole databases. With `full`, nothing that was proved before counts."""
    require_open_gate(databases.target)
    run = _Run(databases, _chosen(databases, worker_ids, whole), Meter(on_progress), whole, rehearse)
    try:
        run.prepare(full)
        if rehearse:
            run.rehearse()
        elif not run.blockers():
            run.prove()
            if not run.blockers():
                return run.seal()
    except Refused:
        raise
    except RowferryError as error:
        run.failures.append(Blocker(kind="failed", message=str(error), remedies=error.remedies))
    result = run.result()
    with databases.target.begin() as connection:
        # The seal may have been committed, and only the answer lost.
        return stored_already(connection, result) or store_cutover(connection, result)


def undo_cutover(databases: Databases, worker_ids: Sequence[int]) -> list[Worker]:
    """Unsealed workers come back paused: the application may have written to their tables."""
    require_open_gate(databases.target)
    workers = _chosen(databases, worker_ids, whole=False)
    with databases.target.begin() as connection:
        unseal_schema(connection, unseal_workers(connection, [worker.id for worker in workers]))
    return _chosen(databases, worker_ids, whole=False)


def _chosen(databases: Databases, worker_ids: Sequence[int], whole: bool) -> list[Worker]:
    if not worker_ids:
        raise Refused("There is no worker yet.", None, by_action("To add a database's tables", "add-all"))
    every = {worker.id: worker for worker in list_workers(databases.target)}
    named = [every.get(key) or get_worker(databases.target, key) for key in dict.fromkeys(worker_ids)]
    places = places_of(named)
    return [w for w in every.values() if any(place.holds(w) for place in places)] if whole else named


class _Run:
    def __init__(
        self, databases: Databases, workers: list[Worker], meter: Meter, whole: bool, is_rehearsal: bool
    ) -> None:
        self._databases, self._meter, self._is_rehearsal = databases, meter, is_rehearsal
        self._started_at = datetime.now(UTC)
        self._sources = Sources(databases, workers, whole)
        self._checker = Checker(databases, meter, stores_proofs=is_rehearsal)
        self._leveller = Leveller(self._checker)
        self._checks = [Check(worker) for worker in workers]
        self._open = [check for check in self._checks if not check.worker.sealed_at]
        self._results: dict[int, TableResult] = {}
        self._blockers: dict[int, Blocker | None] = {}
        self._downtime: float | None = None
        self.failures: list[Blocker] = []

    def prepare(self, full: bool) -> None:
        self._meter.start("Reading the source's schema")
        self._sources.read()
        with self._databases.target.connect() as connection:
            proofs = read_proofs(connection, [check.worker.id for check in self._checks])
        self._sources.describe(self._checks)
        for check in self._checks:
            check.proof = proofs.get(check.worker.id) if check.worker.sealed_at or not full else None
        sealed = [check for check in self._checks if check.worker.sealed_at]
        self._leveller.look_at_sealed(sealed)
        self._judge(sealed)

    def prove(self) -> None:
        self._leveller.catch_up(self._open)
        self._leveller.finish_off(self._open)
        if not unequal(self._open):
            self._complete_schema()
            self._meter.start("Reading the source's schema")
            self._sources.read()
            self._checker.look_again(self._open, is_last=True)
        self._judge(self._open)

    def rehearse(self) -> None:
        self._leveller.catch_up(self._open)
        self._complete_schema()
        if in_state(self._sources.objects, "blocking"):
            # Tables are copied one by one, so a row's parent may only be late.
            self._leveller.pass_and_compare(self._open, is_full=True)
            self._complete_schema()
        self._leveller.find_lasting_differences(self._open)
        self._judge(self._open)
        self._time_a_dry_run()
        self._sources.check_sequences()

    def seal(self) -> Cutover:
        self._meter.start("Sealing")
        workers = {check.worker.id: check.worker for check in self._open}
        with self._databases.target.begin() as connection:
            _refuse_edited(workers, seal_workers(connection, workers))
            write_proofs(connection, proofs_of(self._open), keeps_rows=False)
            result = self.result()
            sequences = self._sources.seal(connection) if workers else last_sequences(connection, result)
            tables = [table.model_copy(update={"sealed": True}) for table in result.tables]
            sealed = {"outcome": "sealed", "tables": tables, "sequences": sequences}
            return store_cutover(connection, result.model_copy(update=sealed))

    def blockers(self) -> list[Blocker]:
        return [*self.failures, *self._sources.blockers(), *filter(None, self._blockers.values())]

    def result(self) -> Cutover:
        blockers = self.blockers()
        return Cutover(
            rehearsal=self._is_rehearsal,
            outcome="refused" if blockers else "ready",
            databases=[str(place) for place in self._sources.places],
            started_at=self._started_at,
            finished_at=datetime.now(UTC),
            tables_compared=sum(check.is_source_read for check in self._checks),
            estimated_downtime_seconds=self._downtime,
            version=version("rowferry"),
            servers=self._sources.servers,
            tables=[self._results.get(check.worker.id) or self._result_of(check) for check in self._checks],
            blockers=blockers,
            excluded=self._sources.excluded,
            left_by_hand=self._sources.left_by_hand,
            cut=[note for check in self._checks for note in values_cut(check)],
            statements=self._sources.statements,
        )

    def _complete_schema(self) -> None:
        self._meter.start("Completing the schema")
        if self._sources.complete_schema(self._meter.add):
            self._leveller.compare_again(self._open)

    def _time_a_dry_run(self) -> None:
        """Does what the cut-over will do, short of the seal. That also brings the stored proofs up to date."""
        started = time.monotonic()
        ready = [check for check in self._open if self._results[check.worker.id].equal]
        self._sources.read()
        self._sources.describe(ready)
        self._leveller.catch_up(ready)
        self._complete_schema()
        self._sources.read()
        self._checker.look_again(ready, is_last=True)
        self._downtime = round(time.monotonic() - started, 1)

    def _judge(self, checks: Sequence[Check]) -> None:
        for check in checks:
            result = self._results[check.worker.id] = self._result_of(check)
            self._blockers[check.worker.id] = table_blocker(check, result)

    def _result_of(self, check: Check) -> TableResult:
        search, last_pass = (
            self._leveller.searches.get(check.worker.id),
            self._leveller.passes.get(check.worker.id),
        )
        result = table_result(check, search, last_pass, most_named=self._databases.limits.sample_keys)
        return rehearsed_result(result, search) if self._is_rehearsal and not result.sealed else result


def _refuse_edited(proved: dict[int, Worker], sealed: Sequence[Worker]) -> None:
    settings = set(WorkerSettings.model_fields) - _SCHEDULING
    now = {worker.id: worker.model_dump(include=settings) for worker in sealed}
    for worker in proved.values():
        if now.get(worker.id) != worker.model_dump(include=settings):
            raise RowferryError(
                f"Worker {worker.id} was edited, removed or sealed by someone else meanwhile. Cut over again."
            )
