"""The part of the schema that would fight the sync, and so comes and goes with the seal."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from table_sync.model.columns import Family
from table_sync.model.design import Design
from table_sync.model.errors import Refused, RowferryError
from table_sync.model.remedies import by_statement
from table_sync.model.schema_objects import SequenceValue
from table_sync.model.workers import Worker
from table_sync.registry import schema_objects
from table_sync.schema.objects.homes import Home, read_homes
from table_sync.target.numbering import Numbered, Standing, read_standings, set_last_values
from table_sync.target.schema import run_statements


@dataclass(frozen=True)
class _Counter:
    numbered: Numbered
    # The last number that the source gave out, which invoices or other systems may name though its row is gone.
    handed_out: int | None


def seal_schema(connection: sa.Connection, design: Design, workers: Sequence[Worker]) -> list[SequenceValue]:
    """Inside the sealing transaction, with a design that was read after the source's last write."""
    if statements := schema_objects.take_for_seal(connection, [worker.id for worker in workers]):
        run_statements(connection, statements)
    homes = []
    for home in read_homes(connection, design, workers).values():
        if isinstance(home, Refused):
            raise home
        homes.append(home)
    counters, standings = _standings(connection, design, homes)
    last_values = _last_values(counters, standings)
    set_last_values(connection, last_values)
    values = {
        now.name: _value(counter.numbered, now, last_values.get(now.name))
        for counter, now in zip(counters, standings, strict=True)
    }
    return list(values.values())


def check_sequences(connection: sa.Connection, design: Design, workers: Sequence[Worker]) -> None:
    """Raises where the seal would find a sequence too short. Changes nothing."""
    homes = [home for home in read_homes(connection, design, workers).values() if isinstance(home, Home)]
    _last_values(*_standings(connection, design, homes))


def unseal_schema(connection: sa.Connection, worker_ids: Collection[int]) -> None:
    """Sequences stay where they are, since their numbers may be in use."""
    if statements := schema_objects.take_for_undo(connection, worker_ids):
        run_statements(connection, statements)


def _standings(
    connection: sa.Connection, design: Design, homes: Sequence[Home]
) -> tuple[list[_Counter], list[Standing]]:
    counters = [*_of_columns(homes), *_of_sequences(connection, design, homes)]
    return counters, read_standings(connection, [counter.numbered for counter in counters])


def _of_columns(homes: Sequence[Home]) -> Iterator[_Counter]:
    for home in homes:
        identity = home.design.identity
        for column, (name, _) in home.stored.items():
            held = home.held(name)
            if held and held.sequence and held.family in (Family.INTEGER, Family.DECIMAL):
                handed_out = identity.last_value if identity and column.is_identity else None
                yield _Counter(Numbered(held.sequence, home.name, name), handed_out)


def _of_sequences(connection: sa.Connection, design: Design, homes: Sequence[Home]) -> Iterator[_Counter]:
    if not (design.sequences and homes):
        return
    stored = schema_objects.read_objects(
        connection, homes[0].settings.source_server, homes[0].settings.source_database
    )
    places = {
        each.report.name: each.place
        for each in stored
        if (each.report.kind, each.report.state) == ("sequence", "done")
    }
    for sequence in design.sequences:
        if place := places.get(str(sequence.name)):
            yield _Counter(Numbered(place), None if sequence.is_used is False else sequence.current)


def _last_values(counters: Sequence[_Counter], standings: Sequence[Standing]) -> dict[str, int]:
    """Of the sequences that have to move. One that cycles goes where the source's is; no other ever goes back."""
    moved: dict[str, int] = {}
    for counter, now in zip(counters, standings, strict=True):
        if now.cycles and counter.numbered.table is None:
            moved |= {} if counter.handed_out is None else {now.name: counter.handed_out}
            continue
        used = [
            int(each)
            for each in (counter.handed_out, now.furthest_value, moved.get(now.name))
            if each is not None
        ]
        furthest = max(used, key=lambda number: number * now.step, default=None)
        if furthest is None or (furthest - now.last_value) * now.step < now.is_called:
            continue
        if now.minimum <= furthest <= now.maximum:
            moved[now.name] = furthest
        elif not now.cycles:
            widened = (
                f"ALTER SEQUENCE {now.name} AS bigint {'NO MAXVALUE' if now.step > 0 else 'NO MINVALUE'};"
            )
            raise RowferryError(
                f"The sequence {now.name} ends before {furthest}, which is in use.",
                by_statement("To extend it", widened),
            )
    return moved


def _value(numbered: Numbered, now: Standing, moved_to: int | None) -> SequenceValue:
    coming = now.last_value + now.step * now.is_called if moved_to is None else moved_to + now.step
    if now.cycles and not now.minimum <= coming <= now.maximum:
        coming = now.minimum if now.step > 0 else now.maximum
    table = str(numbered.table) if numbered.table else None
    return SequenceValue(sequence=now.name, table=table, column=numbered.column, next_value=coming)
