"""Deletes rows that the source no longer has."""

from collections.abc import Collection, Sequence

import pyarrow as pa

from table_sync.model.blocking import FOREIGN_KEY_VIOLATION
from table_sync.model.columns import TableName
from table_sync.model.errors import RowferryError
from table_sync.model.plan import Plan
from table_sync.model.remedies import by_action
from table_sync.model.set_aside import SetAsideAt
from table_sync.target.catalog import ForeignKey
from table_sync.target.connection import Cursor
from table_sync.target.ddl import qualified, quote
from table_sync.target.stage import STAGE, Stage, staged
from table_sync.values.convert import convert_keys

_GONE = "The row is gone from the source, but"


def delete_rows(
    cursor: Cursor,
    plan: Plan,
    keys: pa.Array,
    foreign_keys: Sequence[ForeignKey],
    protected: Collection[TableName],
    *,
    may_cascade: bool,
) -> tuple[int, list[SetAsideAt]]:
    """Returns how many rows went, and the keys whose rows have to stay for now.

    Nothing cascades into a protected table, however indirectly. If it is mirrored, its own worker knows
    which rows are gone from the source, which only moved to another parent, and which someone else wrote.
    """
    with staged(cursor, plan, plan.key, convert_keys(keys, plan.key, plan.choices).rows) as stage:
        set_aside = [] if plan.target.is_unique(plan.target_key) else _take_off_doubled(stage)
        cascading = [key for key in foreign_keys if key.cascades]
        for reference in (key for key in cascading if key.parent == plan.target.name):
            reached = sorted(_reached_from(reference.child, cascading).intersection(protected))
            if reached:
                onward = (
                    "" if reference.child in reached else f", and deleting those could change {reached[0]}"
                )
                reason = f"{_GONE} rows in {reference.child} still refer to it{onward}."
                column = plan.key[0].source.name
                set_aside += [
                    SetAsideAt(row, column, reason, sqlstate=FOREIGN_KEY_VIOLATION)
                    for row in _take_off_parents(stage, reference)
                ]
            elif not may_cascade and _take_off_parents(stage, reference):
                raise RowferryError(
                    f"Deleting rows from {plan.target.name} would cascade into {reference.child}, which is not "
                    "mirrored.",
                    by_action("If that is right", "sync", plan.settings.source_name, "allow_deletes"),
                )
        [(present,)] = stage.run(f"SELECT count(DISTINCT s.n) FROM {stage.joined()}")
        delete = f"DELETE FROM {stage.table} t USING {STAGE} s WHERE {stage.same_key}"
        blocked = [] if stage.attempt(delete) else stage.one_by_one(f"{delete} AND s.n = rowferry_row")
        return present - len(blocked), set_aside + blocked


def _reached_from(table: TableName, cascading: Sequence[ForeignKey]) -> set[TableName]:
    reached = {table}
    while further := {key.child for key in cascading if key.parent in reached} - reached:
        reached |= further
    return reached


def _take_off_doubled(stage: Stage) -> list[SetAsideAt]:
    """Only one of the rows with such a key is rowferry's, and nothing tells which."""
    doubled = f"SELECT s.n FROM {stage.joined()} GROUP BY s.n HAVING count(*) > 1"
    taken = stage.run(f"DELETE FROM {STAGE} WHERE n IN ({doubled}) RETURNING n")
    reason = f"{_GONE} the target has several rows with its key. Delete those that should go."
    return [SetAsideAt(position, stage.plan.key[0].source.name, reason) for (position,) in taken]


def _take_off_parents(stage: Stage, reference: ForeignKey) -> list[int]:
    # A cascade also reaches children that row security hides, and those that arrive after the look.
    stage.run("SET LOCAL row_security = off")
    stage.run(f"SELECT FROM {STAGE} s, {stage.table} t WHERE {stage.same_key} FOR UPDATE OF t")
    columns = zip(reference.columns, reference.parent_columns, strict=True)
    refers = " AND ".join(f"child.{quote(own)} = t.{quote(parents)}" for own, parents in columns)
    taken = stage.run(
        f"DELETE FROM {STAGE} WHERE n IN (SELECT s.n FROM {stage.joined()} "
        f"WHERE EXISTS (SELECT FROM {qualified(reference.child)} child WHERE {refers})) RETURNING n"
    ).fetchall()
    stage.run("SET LOCAL row_security TO DEFAULT")
    return [position for (position,) in taken]
