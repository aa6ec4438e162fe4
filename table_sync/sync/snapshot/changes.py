"""Works out which rows a snapshot's pass has to delete and which to insert. Writes nothing."""

from dataclasses import dataclass, field, replace

import pyarrow as pa

from table_sync.model.columns import SourceColumn, TargetColumn
from table_sync.model.errors import RowferryError
from table_sync.model.keys import KEY, MARK
from table_sync.model.multisets import Multiset
from table_sync.model.pairs import Pair
from table_sync.model.plan import Plan
from table_sync.planning.sides import Sides
from table_sync.registry.premises import Conversion
from table_sync.source.keyless import Buckets
from table_sync.sync.continuity.conversion import changed_pairs
from table_sync.sync.continuity.lost_rows import lost_rows_question
from table_sync.sync.snapshot.record import NO_ROWS, SnapshotRecord
from table_sync.sync.state.options import PassOptions
from table_sync.target.keyless import hashes_held
from table_sync.target.storage import TargetNow, has_new_files


@dataclass(frozen=True)
class Changes:
    buckets: Buckets
    # Of those buckets' delivered rows, the ones that stay and the ones that the source no longer has.
    kept: pa.RecordBatch = field(default_factory=lambda: NO_ROWS)
    gone: pa.RecordBatch = field(default_factory=lambda: NO_ROWS)
    # The digests of the rows to insert. None is every row.
    new: Multiset | None = None
    # The hashes of rows that the target has and that aren't in the record. An equal source row takes one over.
    spare: Multiset | None = None
    # How the gone rows were hashed, if not as today.
    old_plan: Plan | None = None


def find_changes(
    sides: Sides, record: SnapshotRecord, now: TargetNow, options: PassOptions
) -> Changes | None:
    plan, premises = sides.plan, record.recorder.premises
    is_replaced = has_new_files(sides.target, premises.target_storage, now)
    is_emptied = now.is_empty and record.rows > (0 if is_replaced else 1)
    if not record.ranges or is_emptied:
        return Changes(record.everything, spare=Multiset(hashes_held(sides.connection, plan)))
    if premises.conversion and (old_plan := _plan_before(plan, premises.conversion, now)):
        return Changes(record.everything, gone=_delivered(record, record.everything), old_plan=old_plan)
    spare = None
    if options.refill or options.repair or (is_replaced and not options.keep_erased):
        buckets, spare = record.everything, Multiset(hashes_held(sides.connection, plan))
        delivered = _delivered(record, buckets)
        delivered = delivered.filter(spare.take(delivered[MARK]))
        if (lost := record.rows - len(delivered)) and not (options.refill or options.repair):
            raise lost_rows_question(plan, record.recorder.worker_id, lost)
    else:
        buckets = record.differing(sides.keyless.fingerprints(len(record.ranges)))
        if not buckets.chosen:
            return None
        delivered = _delivered(record, buckets)
    new = Multiset(sides.keyless.digests(buckets))
    is_kept = new.take(delivered[KEY])
    return Changes(buckets, delivered.filter(is_kept), delivered.filter(~is_kept), new, spare)


def _delivered(record: SnapshotRecord, buckets: Buckets) -> pa.RecordBatch:
    with record.recorder.reading():
        return record.delivered(buckets.chosen)


def _plan_before(plan: Plan, before: Conversion, now: TargetNow) -> Plan | None:
    """The columns that the delivered rows were hashed by, if those or their values are no longer today's."""
    today, present = Conversion.of(plan).columns, {column.name for column in plan.target.columns}
    # A column that is gone under its old name was renamed.
    old = {
        source: [name if name in present else today.get(source, [name])[0], *types]
        for source, (name, *types) in before.columns.items()
    }
    if old == today and not changed_pairs(plan, before):
        return None
    if now.is_empty:
        return plan
    if dropped := {name for name, *_ in old.values()} - present:
        raise RowferryError(
            f"{plan.target.name} has lost its column {min(dropped)}, so its copied rows can't be told from others "
            "any more. Empty the table to copy it afresh."
        )
    pairs = (
        Pair(SourceColumn(source, ""), TargetColumn(name, kind, declared, cast))
        for source, (name, kind, declared, cast) in old.items()
    )
    return replace(plan, pairs=tuple(pairs))
