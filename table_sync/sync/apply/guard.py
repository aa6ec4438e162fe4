"""Looks at what a write would do to other tables, in its own transaction and before it is made."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import pyarrow as pa
import sqlalchemy as sa

from table_sync.model.blocking import FOREIGN_KEY_VIOLATION
from table_sync.model.columns import TableName
from table_sync.model.groups import groups_of
from table_sync.model.keys import KEY, MARK
from table_sync.model.losses import Loss
from table_sync.model.pairs import Pair
from table_sync.model.plan import Plan
from table_sync.model.set_aside import SetAsideAt
from table_sync.model.workers import Worker
from table_sync.registry import key_ranges
from table_sync.registry.cascaded_rows import note_cascade, read_cascades
from table_sync.registry.records import read_record
from table_sync.sync.decide.validity import recorded_plan
from table_sync.sync.observe.keyless import after_cascades, read_delivered
from table_sync.sync.state.related import Related
from table_sync.target import keyless
from table_sync.target.cascades import Reach, effects_of, reach_of_deletes, reach_of_updates
from table_sync.target.catalog import read_table
from table_sync.target.connection import Cursor
from table_sync.target.deleter import GONE, Doomed
from table_sync.target.stage import staged
from table_sync.target.writer import needing_consent
from table_sync.values.convert import convert_batch

_RANGES_AT_ONCE = 50


def screen_deletes(doomed: Doomed, related: Related) -> tuple[list[SetAsideAt], Loss]:
    """The rows that have to wait, and what deleting the others would take along.

    Nothing cascades into a sealed table, or into one that follows its source. Only that table's own worker
    knows which rows are gone from the source, which moved to another parent, and which someone else wrote.
    """
    plan = doomed.stage.plan
    if not effects_of(related.foreign_keys, plan.target.name, None):
        return [], Loss()
    protected = related.sealed | {each.target for each in related.following}
    reach = reach_of_deletes(doomed.stage, related.foreign_keys, protected)
    waiting = reach.roots(reach.into(*protected))
    reach.leave_out(waiting)
    column = next((pair.source.name for pair in plan.key), None)
    rows = [
        SetAsideAt(
            row, column, f"{GONE} deleting it would change rows in {table}.", (), FOREIGN_KEY_VIOLATION
        )
        for row, table in waiting.items()
    ]
    return rows, _cascaded(reach.counts())


@dataclass(frozen=True)
class Screened:
    """Some updates, with what they would cascade into."""

    held_back: list[SetAsideAt] = field(default_factory=list)
    reach: Reach | None = None
    # The workers that follow tables which are reached. One without a key comes with the hash of its rows.
    followers: Sequence[tuple[Worker, str | None]] = ()

    def loss(self) -> Loss:
        return _cascaded(self.reach.counts("is_strangers")) if self.reach else Loss()

    def after_writing(self, connection: sa.Connection, unwritten: Collection[int]) -> Loss:
        """Tells the followers, since the source's rows need not have changed the same way."""
        if self.reach is None:
            return Loss()
        self.reach.leave_out(unwritten)
        reached = self.reach.counts()
        for worker, row_hash in (each for each in self.followers if each[0].target in reached):
            note_cascade(
                connection, worker.id, self.reach.changed_hashes(worker.target, row_hash) if row_hash else []
            )
        return self.loss()


def screen_updates(
    connection: sa.Connection,
    cursor: Cursor,
    plan: Plan,
    batch: pa.RecordBatch,
    columns: Sequence[Pair],
    related: Related,
    *,
    has_consent: bool,
    number: int = 0,
) -> Screened:
    names = [pair.target.name for pair in columns]
    if not effects_of(related.foreign_keys, plan.target.name, names):
        return Screened()
    # A table without a key is in the middle of its own pass, and could not take the notes.
    own = (each for each in related.following if each.target == plan.target.name)
    closed = related.sealed | {each.target for each in own if not each.copying.has_key}
    with staged(cursor, plan, plan.pairs, convert_batch(batch, plan.pairs, plan.choices).rows) as stage:
        stage.drop_unparsable()
        reach = reach_of_updates(stage, names, related.foreign_keys, closed, number)
    waiting, reached = reach.roots(reach.into(*closed)), reach.counts().keys() - closed
    followers: list[tuple[Worker, str | None]] = []
    for worker in related.writing_to(reached):
        if (basis := read_record(connection, worker.id).basis) is None:
            continue
        child = recorded_plan(plan, worker, basis, read_table(connection, worker.target))
        _find_delivered(connection, reach, worker.id, child)
        if child.mode.follows_changes:
            # Under a new key, its worker would no longer know the row for its own.
            moving = [each for each in reach.into(worker.target) if {*child.target_key} & {*each.key.columns}]
            waiting |= reach.roots(moving, "moves")
            followers.append((worker, None if child.mode.has_key else keyless.row_hash(child)))
    held_back = {
        row: needing_consent(
            plan, SetAsideAt(row, None, f"Its new values would change your rows in {table}.")
        )
        for row, table in ({} if has_consent else reach.roots(reach.effects, "is_strangers")).items()
    } | {
        row: SetAsideAt(
            row, None, f"Rows in {table} still refer to its old values.", (), FOREIGN_KEY_VIOLATION
        )
        for row, table in waiting.items()
    }
    reach.leave_out(held_back)
    return Screened(list(held_back.values()), reach, followers)


def _find_delivered(connection: sa.Connection, reach: Reach, worker_id: int, child: Plan) -> None:
    ranges = key_ranges.read_ranges(connection, worker_id)
    if not child.mode.has_key:
        notes = read_cascades(connection, worker_id)
        delivered = after_cascades(read_delivered(connection, (each.id for each in ranges)), notes)
        reach.own_by_hash(child.target.name, keyless.row_hash(child), delivered[MARK].to_numpy())
    for group in groups_of(ranges if child.key else [], _RANGES_AT_ONCE):
        found = key_ranges.read_with_contents(connection, [each.id for each in group])
        reach.own_by_key(child, pa.concat_arrays([contents.delivered[KEY] for _, contents in found.values()]))


def _cascaded(counts: dict[TableName, int]) -> Loss:
    return Loss(0, {str(table): count for table, count in counts.items()})
