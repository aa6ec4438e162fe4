"""Turns a row of Postgres round: the values that SQL Server is to hold for it."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from typing import NamedTuple

import pyarrow as pa

from table_sync.model.columns import Family, SourceColumn
from table_sync.model.groups import groups_of
from table_sync.model.keys import Key, join_parts
from table_sync.source.errors import SourceSaidNo
from table_sync.source.expressions import CODE_PAGE_TYPES, exact_text, plain_value, quote
from table_sync.source.server import Session
from table_sync.way_back.literals import key_part, text_literal, value_literal, values_list
from table_sync.way_back.rows import SourceRow, TargetRow
from table_sync.way_back.tables import Table, Values
from table_sync.way_back.values import Held, Unfit, held_value

# The server parses these, and prints them in its own way.
_RESPELLED_TYPES = ("xml", "hierarchyid", "geography", "geometry")
_ASKED_AT_ONCE = 200


class UnfitColumn(Exception):
    def __init__(self, column: SourceColumn, reason: object) -> None:
        super().__init__(str(reason))
        self.column = column.part_of or column.name


class Turned(NamedTuple):
    values: Values
    # The columns whose times were rounded.
    rounded: tuple[str, ...]


@dataclass(frozen=True)
class Turner:
    table: Table
    session: Session
    # By place and text, what the server makes of it.
    _respelled: dict[tuple[int, str], str] = field(default_factory=dict)

    def prepare(self, rows: Sequence[TargetRow]) -> None:
        """Asks about many values at once, which `row` would else do for each."""
        for place in filter(self._is_respelled, range(len(self.table.columns))):
            texts = [text for text in dict.fromkeys(row.texts[place] for row in rows) if text is not None]
            for group in groups_of(texts, _ASKED_AT_ONCE):
                with suppress(SourceSaidNo):
                    self._ask(place, group)

    def row(self, row: TargetRow, before: SourceRow | None) -> Turned:
        """A value that `before` gives Postgres as it is was not touched, and stays. Raises `UnfitColumn`."""
        held = [
            Held(before.values[place])
            if before and before.texts and before.texts[place] == text
            else self._held(place, text)
            for place, text in enumerate(row.texts)
        ]
        values = [each.value for each in held]
        for (name, part), place in self.table.parts.items():
            moment = values[self.table.places[name or ""]]
            values[place] = None if moment is None else values[place] or 0
            try:
                _ = part == "offset" and moment and moment + timedelta(minutes=values[place])
            except OverflowError:
                raise UnfitColumn(
                    self.table.columns[place], "With its offset, the time is out of range."
                ) from None
        rounded = (
            column.name for column, each in zip(self.table.columns, held, strict=True) if each.is_rounded
        )
        return Turned(tuple(values), tuple(rounded))

    def key(self, texts: Sequence[str | None]) -> Values:
        """Values of which only the key's are filled in. Raises `UnfitColumn`."""
        values = [None] * len(self.table.columns)
        for name, text in zip(self.table.key, texts, strict=True):
            place = self.table.places[name]
            if text is None:
                raise UnfitColumn(self.table.columns[place], "A key can't be NULL.")
            values[place] = self._held(place, text).value
        return tuple(values)

    def _held(self, place: int, text: str | None) -> Held:
        column = self.table.columns[place]
        try:
            if text is None and not column.nullable:
                raise Unfit("SQL Server's column is NOT NULL.")
            if text is None:
                return Held(None)
            if not self._is_respelled(place):
                return held_value(text, column, self.table.plan.choices.zone, self._code_page(column, text))
            if (place, text) not in self._respelled:
                self._ask(place, [text])
            return Held(self._respelled[place, text])
        except (Unfit, SourceSaidNo) as error:
            raise UnfitColumn(column, error) from None

    def _is_respelled(self, place: int) -> bool:
        column = self.table.columns[place]
        return column.type in _RESPELLED_TYPES or column.name in self.table.selection.read_as_text

    def _ask(self, place: int, texts: Sequence[str]) -> None:
        column = self.table.columns[place]
        rows = values_list([[str(number), value_literal(text, column)] for number, text in enumerate(texts)])
        printed = plain_value(column) if column.family is Family.TEXT else exact_text(column)
        statement = f"SELECT t.rowferry_n, {printed} FROM ({rows}) AS t (rowferry_n, {quote(column.name)})"
        self._respelled.update(
            {(place, texts[number]): text for number, text in self.session.rows(statement)}
        )

    def _code_page(self, column: SourceColumn, text: str) -> int | None:
        """Not asked for ASCII, which every code page has."""
        if column.type not in CODE_PAGE_TYPES or text.isascii():
            return None
        known, key = self.session.server.known, (None, ("code page", column.collation))
        if key not in known:
            asked = (
                f"SELECT CAST(COLLATIONPROPERTY({text_literal(column.collation or '')}, 'CodePage') AS int)"
            )
            [(known[key],)] = self.session.rows(asked)
        return int(known[key])


def source_keys(table: Table, rows: Iterable[Values]) -> list[Key]:
    """By which the source finds these rows, though it may spell them otherwise."""
    rows, places = list(rows), [table.places[name] for name in table.key]
    if table.plan.key_kind.is_ordered_alike:
        return [int(row[places[0]]) for row in rows]
    parts = [
        pa.array([key_part(row[place], table.columns[place]) for row in rows], pa.large_string())
        for place in places
    ]
    keys: list[Key] = join_parts(parts).to_pylist()
    return keys
