"""Brings tables level with their sources, with no more passes than that takes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from table_sync.model.errors import RowferryError
from table_sync.model.results import PassResult
from table_sync.model.workers import Worker
from table_sync.planning.sides import Sides
from table_sync.scheduling.ordering import parents_of
from table_sync.sync.state.options import PassOptions
from table_sync.verify.checking import Check, Checker
from table_sync.verify.differences import find_differences, lasting_differences
from table_sync.verify.found import Differences
from table_sync.verify.verification import Compared, compare_each, run_passes


@dataclass(frozen=True)
class Leveller:
    checker: Checker
    # By worker: the last pass, and what a search for differences found.
    passes: dict[int, PassResult] = field(default_factory=dict)
    searches: dict[int, Compared | RowferryError] = field(default_factory=dict)

    def catch_up(self, checks: Sequence[Check]) -> None:
        """Compares the tables, and gives each that differs a pass over the rows that changed."""
        self.checker.plan(checks)
        self.checker.read_sources(checks)
        # A large table whose source has changed is not worth a checksum before its pass.
        self.checker.read_targets([each for each in checks if each.changed is None or len(each.ranges) == 1])
        self.pass_and_compare([each for each in checks if not each.is_equal or self._has_work_left(each)])

    def finish_off(self, checks: Sequence[Check]) -> None:
        """For a source that should stand still. Each table ends equal, written to, or with its differences named."""
        self.checker.look_again(unequal(checks))
        self.pass_and_compare([each for each in _behind(checks) if each.changed is not None], is_full=True)
        self._search([each for each in _behind(checks) if each.error is None], is_source_still=True)

    def find_lasting_differences(self, checks: Sequence[Check]) -> None:
        """For a source that is in use. What a further pass mends was only late."""
        self._search([each for each in unequal(checks) if each.error is None], is_source_still=False)
        searches = {each.worker.id: self.searches.get(each.worker.id) for each in checks}
        found = {
            key: each.found
            for key, each in searches.items()
            if isinstance(each, Compared) and each.found.count
        }
        differing = [each for each in checks if each.worker.id in found]
        self._pass(differing, is_full=True)
        # A row's parent may have come after its own table was found equal.
        if waiting := {each.worker.id for each in differing if self.passes[each.worker.id].rows_waiting}:
            self._pass(self._with_ancestors(waiting, checks), is_full=True)
        self.searches.update(
            compare_each(
                self.checker.databases,
                [each.worker for each in differing],
                self.checker.meter,
                lambda worker, sides: lasting_differences(sides, found[worker.id]),
            )
        )

    def look_at_sealed(self, checks: Sequence[Check]) -> None:
        """Writes nothing. Where the seal stored no proof, the two sides are compared as they are now."""
        if not checks:
            return
        checker = replace(self.checker, stores_proofs=False)
        checker.plan(checks)
        for each in checks:
            each.was_sealed_with_proof = each.is_source_read = each.proof is not None
        checker.look_again([each for each in checks if each.was_sealed_with_proof])
        without_proof = [each for each in checks if not each.was_sealed_with_proof]
        checker.read_sources(without_proof)
        checker.read_targets(checks)
        self._search([each for each in unequal(without_proof) if each.error is None], is_source_still=True)

    def pass_and_compare(self, checks: Sequence[Check], *, is_full: bool = False) -> None:
        self._pass(checks, is_full=is_full)
        for each in checks:
            each.target = None
        self.compare_again(checks)

    def compare_again(self, checks: Sequence[Check]) -> None:
        """After something that may have changed the target's columns."""
        if checks:
            self.checker.plan(checks)
            self.checker.read_sources([each for each in checks if not each.is_source_read])
            self.checker.read_targets([each for each in checks if each.target is None])

    def _with_ancestors(self, worker_ids: set[int], checks: Sequence[Check]) -> list[Check]:
        parents = parents_of(self.checker.databases.target, [each.worker for each in checks])
        while further := {parent for each in worker_ids for parent in parents[each]} - worker_ids:
            worker_ids = worker_ids | further
        return [each for each in checks if each.worker.id in worker_ids]

    def _has_work_left(self, check: Check) -> bool:
        """A load that was cut off after its last row may still have to build the key."""
        worker, plan = check.worker, check.plan
        lacks_key = worker.target_created and plan and plan.key and not plan.target.is_unique(plan.target_key)
        is_unfinished = worker.last_run_status != "ok" or worker.catching_up
        return worker.id not in self.passes and bool(lacks_key or is_unfinished)

    def _pass(self, checks: Sequence[Check], *, is_full: bool) -> None:
        keys = {each.worker.id: None if is_full else each.changed for each in checks}

        def options(worker: Worker) -> PassOptions:
            return PassOptions(full=keys[worker.id] is None, only_keys=keys[worker.id], waits_for_holder=True)

        workers = [each.worker for each in checks]
        self.passes.update(
            run_passes(self.checker.databases, workers, options, self.checker.meter, "Copying")
        )

    def _search(self, checks: Sequence[Check], *, is_source_still: bool) -> None:
        databases, meter = self.checker.databases, self.checker.meter
        # A later look needs them all.
        most = (
            databases.limits.sample_keys if is_source_still else databases.limits.differences_looked_at_again
        )

        def search(worker: Worker, sides: Sides) -> Differences:
            return find_differences(
                sides, meter.listener(worker.source_name), most, is_source_still=is_source_still
            )

        self.searches.update(compare_each(databases, [each.worker for each in checks], meter, search))


def unequal(checks: Sequence[Check]) -> list[Check]:
    return [each for each in checks if not each.is_equal]


def _behind(checks: Sequence[Check]) -> list[Check]:
    return [each for each in unequal(checks) if not each.is_source_written]
