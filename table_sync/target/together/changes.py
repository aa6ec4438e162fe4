"""One table's blocked changes, held in a temporary table that has all of its columns."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from table_sync.model.plan import Plan
from table_sync.target.connection import Cursor
from table_sync.target.ddl import qualified, quote
from table_sync.target.stage import STAGE, staged
from table_sync.values.convert import convert_batch, convert_keys

# A row's position in its batch, and what is to become of it. A replaced row is deleted and inserted again.
PLACE, KIND = "rowferry_place", "rowferry_kind"
NEW, CHANGED, REPLACED, GONE = "'new'", "'changed'", "'replaced'", "'gone'"


@dataclass(frozen=True)
class Changes:
    plan: Plan
    new: pa.RecordBatch | None
    changed: pa.RecordBatch | None
    gone: pa.Array


@dataclass(frozen=True)
class Written:
    """Positions in `Changes`."""

    new: list[int] = field(default_factory=list)
    changed: list[int] = field(default_factory=list)
    gone: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class Coming:
    """The rows as they are to be; those that are to go, as they are."""

    plan: Plan
    name: str

    @property
    def table(self) -> str:
        return qualified(self.plan.target.name)

    def same_key(self, first: str, second: str) -> str:
        return same(first, self.plan.target_key, second, self.plan.target_key)

    def has(self, row: str) -> str:
        return f"EXISTS (SELECT FROM {self.name} own WHERE {self.same_key('own', row)})"

    def written(self, cursor: Cursor) -> Written:
        rows = cursor.execute(f"SELECT {KIND}, {PLACE} FROM {self.name}".encode()).fetchall()
        kinds = ((NEW,), (CHANGED, REPLACED), (GONE,))
        return Written(*([place for kind, place in rows if f"'{kind}'" in wanted] for wanted in kinds))


def hold(cursor: Cursor, changes: Changes, number: int) -> Coming:
    """Leaves out a new row whose key is taken, and any other whose key isn't."""
    plan = changes.plan
    coming = Coming(plan, f"pg_temp.rowferry_coming_{number}")
    every = [column.name for column in plan.target.columns]
    cursor.execute(
        f"CREATE TEMPORARY TABLE {coming.name} ON COMMIT DROP AS "
        f"SELECT 0 AS {PLACE}, '' AS {KIND}, {listed(every, 't')} "
        f"FROM {coming.table} t WITH NO DATA; CREATE INDEX ON {coming.name} ({listed(plan.target_key)})".encode()
    )
    into = f"INSERT INTO {coming.name} ({PLACE}, {KIND}, {listed(every)})"
    for kind, batch in ((NEW, changes.new), (CHANGED, changes.changed)):
        if batch is not None and len(batch):
            with staged(
                cursor, plan, plan.pairs, convert_batch(batch, plan.pairs, plan.choices).rows
            ) as stage:
                stage.drop_unparsable()
                copied = {pair.target.name: stage.value(pair) for pair in plan.pairs}
                values = ", ".join(copied.get(name) or f"t.{quote(name)}" for name in every)
                is_taken = f"t.{quote(plan.target_key[0])} IS {'NULL' if kind == NEW else 'NOT NULL'}"
                stage.run(
                    f"{into} SELECT s.n, {kind}, {values} FROM {stage.joined('LEFT JOIN')} WHERE {is_taken}"
                )
    if len(changes.gone):
        with staged(cursor, plan, plan.key, convert_keys(changes.gone, plan.key, plan.choices).rows) as stage:
            # A cascade also reaches children that arrive after the look for them.
            stage.run(f"SELECT FROM {STAGE} s, {stage.table} t WHERE {stage.same_key} FOR UPDATE OF t")
            stage.run(f"{into} SELECT s.n, {GONE}, {listed(every, 't')} FROM {stage.joined()}")
    cursor.execute(f"ANALYZE {coming.name} ({PLACE})".encode())
    return coming


def listed(names: Iterable[str], row: str | None = None) -> str:
    return ", ".join(quote(name) if row is None else f"{row}.{quote(name)}" for name in names)


def same(first: str, first_names: Sequence[str], second: str, second_names: Sequence[str]) -> str:
    return f"({listed(first_names, first)}) = ({listed(second_names, second)})"
