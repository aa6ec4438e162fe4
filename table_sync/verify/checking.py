"""Tells by checksums whether tables are equal, and whether either side was written to since."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa
import sqlalchemy as sa

from table_sync.model.columns import SourceTable
from table_sync.model.errors import RowferryError
from table_sync.model.keys import Marks
from table_sync.model.plan import Plan
from table_sync.model.progress import Meter
from table_sync.model.proofs import Proof, ProvedRange
from table_sync.model.workers import Worker
from table_sync.planning.databases import Databases
from table_sync.planning.pairing import make_plan
from table_sync.planning.sides import Sides
from table_sync.registry.proofs import write_proofs
from table_sync.registry.reading import reading
from table_sync.source.server import Session
from table_sync.target.catalog import read_tables
from table_sync.target.checksums import TableState, read_stamp, read_state
from table_sync.verify.proving import Proved, Prover
from table_sync.verify.reading import comparing_sides, fingerprints_of, with_sure_marks
from table_sync.verify.side_by_side import Task, run_side_by_side

_FEWEST_RANGES_PER_THREAD = 4
# Beyond this many, a pass over the whole table is quicker than one that looks keys up.
_MOST_CHANGED_KEYS = 100_000


@dataclass
class Check:
    """What is known of one table."""

    worker: Worker
    # As the catalogue of its whole database has it.
    source: SourceTable | None = None
    has_computed_columns: bool = False
    alteration: str | None = None
    # The stored one, until the source has been read.
    proof: Proof | None = None
    was_sealed_with_proof: bool = False
    plan: Plan | None = None
    signature: str = ""
    is_source_read: bool = False
    # The keys that changed in the source between the last two proofs, where they are known.
    changed: pa.Array | None = None
    target: TableState | None = None
    rows_read: int = 0
    error: RowferryError | None = None
    is_source_written: bool = False
    is_target_written: bool = False

    @property
    def is_equal(self) -> bool:
        if self.error or self.is_source_written or self.is_target_written or not self.is_source_read:
            return False
        return (
            self.proof is not None and self.target is not None and self.proof.checksum == self.target.checksum
        )

    @property
    def ranges(self) -> tuple[ProvedRange, ...]:
        return self.proof.ranges if self.proof else ()

    @property
    def rows(self) -> int:
        return self.proof.checksum.rows if self.proof else self.worker.last_source_row_count or 0

    def fail(self, error: RowferryError) -> None:
        self.error = error


@dataclass(frozen=True)
class Checker:
    """Each step works on several tables at once, and leaves alone those that failed an earlier one."""

    databases: Databases
    meter: Meter
    stores_proofs: bool

    def plan(self, checks: Sequence[Check]) -> None:
        """The source has to be read again where a column or a setting has changed."""

        def take(check: Check, plan: Plan) -> None:
            check.plan = with_sure_marks(plan, has_computed_columns=check.has_computed_columns)
            signature = self._signature(check.plan, check.alteration)
            check.is_source_read &= check.signature == signature
            check.signature = signature

        def look_up(check: Check, session: Session, connection: sa.Connection) -> None:
            take(check, comparing_sides(self.databases, check.worker, session, connection).plan)

        with self.databases.target.connect() as connection, reading(connection):
            targets = read_tables(connection, [check.worker.target for check in checks])
        spelled_otherwise = []
        for check in checks:
            check.error = None
            try:
                if check.source and (target := targets.get(check.worker.target)):
                    take(
                        check,
                        make_plan(
                            check.worker, check.source, target, self.databases.source_timezone
                        ).for_comparing(),
                    )
                else:
                    spelled_otherwise.append(Task(check.worker, partial(look_up, check), check.fail))
            except RowferryError as error:
                check.fail(error)
        run_side_by_side(self.databases, spelled_otherwise, self.meter)

    def read_sources(self, checks: Sequence[Check]) -> None:
        checks = [check for check in checks if check.error is None]
        for check in checks:
            check.proof = check.proof if check.proof and check.proof.signature == check.signature else None
        done: dict[tuple[int, int], Proved] = {}

        def read(check: Check, sides: Sides, place: int, earlier: Sequence[ProvedRange]) -> None:
            on_rows = partial(self.meter.add, check.worker.source_name)
            prover = Prover(sides, check.worker.id, self.stores_proofs, on_rows)
            if place == 0 and not sides.plan.is_snapshot:
                sides.reader.refuse_null_keys()
            done[check.worker.id, place] = prover.renew(earlier) if earlier else prover.prove_all()

        self._in_parts("Reading the source", checks, read)
        checks = [check for check in checks if check.error is None]
        for check in checks:
            _take_in(check, [done[check.worker.id, place] for place in range(len(self._parts(check)))])
        if self.stores_proofs:
            with self.databases.target.begin() as connection:
                write_proofs(connection, proofs_of(checks), keeps_rows=True)

    def read_targets(self, checks: Sequence[Check]) -> None:
        def read(check: Check, sides: Sides, *_: object) -> None:
            check.target = read_state(sides.connection, sides.plan)
            self.meter.add(check.worker.source_name, check.target.checksum.rows)

        self._in_parts("Reading the target", checks, read, is_split=False)

    def look_again(self, checks: Sequence[Check], *, is_last: bool = False) -> None:
        """Notes which sources were written to since they were read. The last look does so for targets too."""

        def look(check: Check, sides: Sides, place: int, ranges: Sequence[ProvedRange]) -> None:
            if place == 0 and not sides.plan.is_snapshot:
                sides.reader.refuse_null_keys()
            if (
                is_last
                and place == 0
                and check.target
                and read_stamp(sides.connection, sides.plan) != check.target.stamp
            ):
                # A rewritten table has a new stamp too, so only the values can tell.
                now = read_state(sides.connection, sides.plan)
                check.is_target_written = now.checksum != check.target.checksum
            if fingerprints_of(sides, [each.span for each in ranges]) != [
                each.fingerprint for each in ranges
            ]:
                check.is_source_written = True
            self.meter.add(check.worker.source_name, sum(each.checksum.rows for each in ranges))

        self._in_parts("Taking a last look" if is_last else "Looking for writes", checks, look)

    def _in_parts(
        self,
        step: str,
        checks: Sequence[Check],
        work: Callable[[Check, Sides, int, Sequence[ProvedRange]], None],
        *,
        is_split: bool = True,
    ) -> None:
        """The largest tables go first, so that the threads end together."""
        checks = sorted((check for check in checks if check.error is None), key=lambda check: -check.rows)
        parts = {check.worker.id: self._parts(check) if is_split else [check.ranges] for check in checks}
        left = {worker_id: set(range(len(each))) for worker_id, each in parts.items()}

        def run(check: Check, place: int, session: Session, connection: sa.Connection) -> None:
            assert check.plan is not None
            sides = Sides(check.plan, session, connection, self.databases.limits)
            work(check, sides, place, parts[check.worker.id][place])
            left[check.worker.id].discard(place)
            if not left[check.worker.id]:
                self.meter.finish(check.worker.source_name)

        tasks = [
            Task(check.worker, partial(run, check, place), check.fail)
            for check in checks
            for place in range(len(parts[check.worker.id]))
        ]
        if tasks:
            self._start(step, checks)
            run_side_by_side(self.databases, tasks, self.meter)

    def _parts(self, check: Check) -> list[Sequence[ProvedRange]]:
        ranges = check.ranges
        size = max(_FEWEST_RANGES_PER_THREAD, -(-len(ranges) // self.databases.max_passes))
        return [ranges[start : start + size] for start in range(0, len(ranges), size)] or [()]

    def _start(self, step: str, checks: Sequence[Check]) -> None:
        self.meter.start(step, {check.worker.source_name: check.rows for check in checks})

    def _signature(self, plan: Plan, alteration: str | None) -> str:
        settings = plan.settings
        # Two copies of a database, or one before and after a restore, can give different rows the same rowversion.
        server = self.databases.source_of(settings.source_server).url.address, plan.source.origin
        targets = [(pair.target.name, pair.target.declared, pair.drops_padding) for pair in plan.pairs]
        rows = (settings.source_name, settings.row_filter, settings.from_key, plan.target_key, plan.marks)
        choices = replace(plan.choices, zone=None), str(plan.choices.zone)
        columns = plan.source_columns, alteration if plan.marks is Marks.ROWVERSION else None
        return hashlib.sha256(repr((server, rows, columns, targets, choices)).encode()).hexdigest()


def proofs_of(checks: Sequence[Check]) -> dict[int, Proof]:
    return {check.worker.id: check.proof for check in checks if check.proof}


def _take_in(check: Check, parts: Sequence[Proved]) -> None:
    assert check.plan is not None
    check.proof = Proof(
        signature=check.signature, ranges=tuple(each for part in parts for each in part.ranges)
    )
    check.rows_read = min(check.rows, check.rows_read + sum(part.rows_read for part in parts))
    check.is_source_read, check.is_source_written, check.target = True, False, None
    changed = [keys for part in parts for keys in part.changed or []]
    is_known = all(part.changed is not None for part in parts)
    check.changed = (
        pa.concat_arrays(changed) if is_known and 0 < sum(map(len, changed)) <= _MOST_CHANGED_KEYS else None
    )
