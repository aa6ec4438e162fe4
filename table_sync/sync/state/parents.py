"""Holds back rows whose parent is a collision. They would end up under someone else's row of that key."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from table_sync.model.columns import TableName
from table_sync.model.errors import Refused
from table_sync.model.keys import FIRST_VALUE, KEY, Key, Span, join_parts, shown
from table_sync.model.plan import Plan
from table_sync.model.set_aside import SetAsideAt
from table_sync.model.workers import Worker
from table_sync.planning.databases import Databases
from table_sync.planning.sides import Sides, read_both, usable_plan
from table_sync.registry.collisions import colliding_keys, highest_recorded
from table_sync.registry.reading import reading
from table_sync.registry.workers import read_workers
from table_sync.source.catalog import read_foreign_keys
from table_sync.target.catalog import ForeignKey, foreign_keys
from table_sync.target.comparer import compare
from table_sync.target.storage import highest_whole_number
from table_sync.values.text import TEXT, as_text

_FOREIGN_KEY_VIOLATION = "23503"


@dataclass(frozen=True)
class _Collisions:
    parent: TableName
    # The child's source columns, in the order of the parent's key.
    columns: tuple[str, ...]
    keys: pa.Array


class Parents:
    """Looks once, when the pass first has rows to write. The pass's threads share it."""

    def __init__(self, databases: Databases) -> None:
        self._databases = databases
        self._found: list[_Collisions] | None = None
        self._lock = threading.Lock()

    def look(self, sides: Sides) -> list[_Collisions]:
        """The first call of this or of `waiting` must come outside any transaction."""
        with self._lock:
            if self._found is None:
                self._found = list(self._collisions(sides))
            return self._found

    def waiting(self, sides: Sides, batch: pa.RecordBatch) -> list[SetAsideAt]:
        names = [column.name for column in sides.plan.source_columns]
        rows: dict[int, SetAsideAt] = {}
        for each in self.look(sides):
            wanted = join_parts(
                [as_text(batch.column(FIRST_VALUE + names.index(name))) for name in each.columns]
            )
            for position in pc.indices_nonzero(pc.is_in(_folded(wanted), each.keys)).to_pylist():
                reason = (
                    f"Its parent in {each.parent}, key {shown(wanted[position].as_py())}, is a collision. "
                    "The row arrives once that is settled."
                )
                rows[position] = SetAsideAt(
                    position, each.columns[0], reason, sqlstate=_FOREIGN_KEY_VIOLATION
                )
        return list(rows.values())

    def _collisions(self, sides: Sides) -> Iterator[_Collisions]:
        plan = sides.plan
        with reading(sides.connection) as connection:
            stored = colliding_keys(connection, plan.settings.source_database)
            references = [key for key in foreign_keys(connection) if key.child == plan.target.name]
            workers = read_workers(connection) if stored or references else []
        for worker in (each for each in workers if _is_neighbour(each, plan)):
            own = [
                key
                for key in references
                if key.parent == TableName(worker.target_schema, worker.target_table)
            ]
            unmet = _unmet_span(sides, worker, own)
            if worker.id not in stored and unmet is None:
                continue
            # A parent whose own passes can't start has no key to go by.
            with suppress(Refused):
                tables = read_both(sides.session, sides.connection, worker)
                parent_plan = usable_plan(self._databases, worker, sides.session, *tables)
                parent = Sides(parent_plan, sides.session, sides.connection, sides.limits)
                keys = [*stored.get(worker.id, []), *(_colliding_within(parent, unmet) if unmet else [])]
                for columns in _referring_columns(sides, parent_plan, own) if keys else []:
                    yield _Collisions(
                        parent_plan.target.name, columns, _folded(pa.array(map(str, keys), TEXT))
                    )


def _is_neighbour(worker: Worker, plan: Plan) -> bool:
    own = plan.settings
    is_same_database = worker.source_database.casefold() == own.source_database.casefold()
    return is_same_database and worker.source_server == own.source_server and worker.mode != "snapshot"


def _unmet_span(sides: Sides, parent: Worker, references: Sequence[ForeignKey]) -> Span | None:
    """Where the parent's target has rows that its own passes haven't come to yet."""
    key = next((key for key in references if len(key.columns) == 1), None)
    highest = (
        None if key is None else highest_whole_number(sides.connection, key.parent, key.parent_columns[0])
    )
    if highest is None:
        return None
    with reading(sides.connection) as connection:
        recorded = highest_recorded(connection, parent.id)
    return Span(recorded) if recorded is not None and highest > recorded else None


def _colliding_within(parent: Sides, span: Span) -> Iterator[Key]:
    if (last := parent.reader.last_key()) is None:
        return
    keys = pa.array(parent.target.identities(parent.target.sql.within(Span(span.low, last))))
    for batch in filter(len, parent.reader.batches(keys, parent.range_rows)):
        yield from (batch[KEY][position].as_py() for position in compare(parent.target, batch).different)


def _referring_columns(sides: Sides, parent: Plan, references: Sequence[ForeignKey]) -> set[tuple[str, ...]]:
    """By the foreign keys of both sides, as either may lack one that the other has."""
    plan = sides.plan
    in_target = {pair.target.name: pair.source.name for pair in plan.pairs}
    in_source = {pair.source.name.casefold(): pair.source.name for pair in plan.pairs}
    found = []
    for key in references:
        children = dict(zip(key.parent_columns, key.columns, strict=True))
        found.append([in_target.get(children.get(pair.target.name, "")) for pair in parent.key])
    for other in read_foreign_keys(sides.session, plan.source.name):
        if str(other.parent).casefold() == str(parent.source.name).casefold():
            folded = (map(str.casefold, other.parent_columns), map(str.casefold, other.columns))
            children = dict(zip(*folded, strict=True))
            found.append(
                [in_source.get(children.get(pair.source.name.casefold(), "")) for pair in parent.key]
            )
    return {tuple(filter(None, names)) for names in found if all(names)}


def _folded(keys: pa.Array) -> pa.Array:
    """SQL Server lets a child spell its parent's key in another case, or with trailing spaces."""
    return pc.utf8_lower(pc.utf8_rtrim(keys, " "))
