"""Hands tables over to the application: a last pass, the proof, the sequences, and the seal."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import sqlalchemy as sa

from table_sync.model.errors import RowferryError
from table_sync.model.keys import Marks, Span
from table_sync.model.results import PassResult, Progress
from table_sync.model.workers import Worker
from table_sync.planning.databases import Databases
from table_sync.planning.sides import Sides, both_sides
from table_sync.registry import key_ranges
from table_sync.registry.gate import require_open_gate
from table_sync.registry.leases import leased
from table_sync.registry.workers import get_worker, update_worker
from table_sync.scheduling.ordering import pass_each
from table_sync.source.errors import SourceSaidNo
from table_sync.sync.passes import run_pass
from table_sync.sync.state.options import PassOptions
from table_sync.verify.results import Verification
from table_sync.verify.verification import verify_after

_LAST_PASS = PassOptions(full=True, waits_for_holder=True)


def cut_over(
    databases: Databases, worker_ids: Sequence[int], on_progress: Callable[[Progress], None] | None = None
) -> list[Verification]:
    """Seals each worker whose tables are equal. One that is sealed already is left alone."""
    require_open_gate(databases.target)
    workers = [get_worker(databases.target, worker_id) for worker_id in worker_ids]
    last_passes = pass_each(
        databases.target,
        [worker for worker in workers if worker.sealed_at is None],
        lambda worker: run_pass(databases, worker.id, _LAST_PASS, on_progress),
    )
    sealed_now = {each.worker_id: _prove_and_seal(databases, each, on_progress) for each in last_passes}
    return [sealed_now.get(worker.id) or Verification(worker_id=worker.id, equal=True) for worker in workers]


def undo_cutover(databases: Databases, worker_ids: Sequence[int]) -> list[Worker]:
    """Unsealed workers come back paused: the application may have written to their tables."""
    require_open_gate(databases.target)
    workers = [get_worker(databases.target, worker_id) for worker_id in worker_ids]
    with databases.target.begin() as connection:
        return [
            update_worker(connection, worker.id, sealed_at=None, worker_enabled=False)
            if worker.sealed_at
            else worker
            for worker in workers
        ]


def _prove_and_seal(
    databases: Databases, last_pass: PassResult, on_progress: Callable[[Progress], None] | None
) -> Verification:
    worker_id = last_pass.worker_id
    if last_pass.source_row_count is None:
        return Verification(
            worker_id=worker_id, equal=False, error=last_pass.error, remedies=last_pass.remedies
        )
    # The lease keeps scheduled passes out between the proof and the seal.
    with leased(databases.target, worker_id, None, waits_for_holder=True) as lease:
        try:
            with both_sides(databases, get_worker(databases.target, worker_id)) as sides:
                before = _source_state(sides, worker_id)
                result = verify_after(databases, worker_id, last_pass, on_progress, is_source_still=True)
                if _source_state(sides, worker_id) != before:
                    raise RowferryError(
                        f"{sides.plan.source} was written to during the cut-over. Stop its writers, and cut over again."
                    )
                if result.equal:
                    _move_sequences(sides)
                    with sides.connection.begin():
                        lease.renew(sides.connection)
                        update_worker(sides.connection, worker_id, sealed_at=sa.func.now(), catching_up=False)
        except RowferryError as error:
            return Verification(worker_id=worker_id, equal=False, error=str(error), remedies=error.remedies)
    return result.model_copy(update={"rows_repaired": 0})


def _source_state(sides: Sides, worker_id: int) -> list[str]:
    """Changes with any write to the source's table, in append mode too."""
    plan = sides.plan.with_digests() if sides.plan.marks is Marks.NONE else sides.plan
    with sides.connection.begin():
        spans = [each.span for each in key_ranges.read_ranges(sides.connection, worker_id)]
    reader = replace(sides, plan=plan).reader
    return [reader.fingerprint(span) for span in (*spans, Span(spans[-1].high if spans else None))]


def _move_sequences(sides: Sides) -> None:
    """Also past the numbers of deleted rows, which invoices or other systems may still name."""
    for pair in (pair for pair in sides.plan.pairs if pair.target.sequence):
        handed_out = _last_identity(sides) if pair.source.is_identity else None
        if not sides.target.move_sequence(pair, handed_out):
            raise RowferryError(
                f"The sequence {pair.target.sequence} ends below the values of {pair.target.name}. "
                f"Run: ALTER SEQUENCE {pair.target.sequence} AS bigint NO MAXVALUE;"
            )


def _last_identity(sides: Sides) -> int | None:
    statement = sides.reader.selection.last_identity()
    try:
        [(last,)] = sides.session.rows(statement.text, statement.parameters)
    except SourceSaidNo:
        return None
    # A table that never had a row gives its seed.
    return None if last is None or last <= 1 else int(last)
