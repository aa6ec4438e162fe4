"""Asks the source what the order of the edits depends on. Only reads."""

import uuid
from collections.abc import Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import partial

from table_sync.model.columns import WHOLE_RANGES, Family, SourceColumn
from table_sync.model.design import Index
from table_sync.model.groups import groups_of
from table_sync.source.errors import SourceSaidNo
from table_sync.source.expressions import column_reference, quote
from table_sync.source.server import Session
from table_sync.way_back.literals import column_literal, compared_literal, value_literal, values_list
from table_sync.way_back.ordering import Questions
from table_sync.way_back.tables import Table, Values

_ASKED_AT_ONCE = 500
# Beyond those that are needed, for the ones that turn out to be taken.
_FURTHER_SPARES = 256
_LONGEST_SPARE = 12
# Within the range of every type of time.
_LATE_DAY = date(2079, 1, 1)


def questions_to(session: Session) -> Questions:
    return Questions(partial(_in_index, session), partial(_spares, session))


def _in_index(session: Session, table: Table, index: Index, rows: Sequence[Values]) -> list[bool]:
    """All of them, where the filter reads a column that isn't copied."""
    text = (index.filter or "").casefold()
    columns = [
        each for each in table.columns if quote(each.name).casefold() in text and not each.is_unbounded
    ]
    names = ", ".join(["rowferry_n", *(quote(each.name) for each in columns)])
    found: set[int] = set()
    try:
        for group in groups_of(list(enumerate(rows)), _ASKED_AT_ONCE):
            listed = [
                [str(number), *(compared_literal(column_literal(table, row, c.name), c) for c in columns)]
                for number, row in group
            ]
            asked = f"SELECT rowferry_n FROM ({values_list(listed)}) AS t ({names}) WHERE {index.filter}"
            found.update(number for (number,) in session.rows(asked))
    except SourceSaidNo:
        return [True] * len(rows)
    return [number in found for number in range(len(rows))]


def _spares(
    session: Session, table: Table, column: SourceColumn, count: int, coming: set[object]
) -> list[object]:
    numbered = (_spare(column, number) for number in range(count + _FURTHER_SPARES))
    spares = [each for each in numbered if each is not None and (_bare(each),) not in coming]
    taken: set[int] = set()
    for group in groups_of(list(enumerate(spares)), _ASKED_AT_ONCE):
        listed = values_list(
            [[str(n), compared_literal(value_literal(each, column), column)] for n, each in group]
        )
        same = f"{column_reference(column)} = v.spare"
        asked = f"SELECT v.n FROM {table.selection.plain_source} JOIN ({listed}) AS v (n, spare) ON {same}"
        taken.update(number for (number,) in session.rows(asked))
    return [each for number, each in enumerate(spares) if number not in taken][:count]


def _bare(spare: object) -> object:
    return spare.rstrip(" ") if isinstance(spare, str) else spare


def _spare(column: SourceColumn, number: int) -> object:
    """A value that few rows have, or None once the type has no more."""
    match column.family:
        case Family.INTEGER if number <= WHOLE_RANGES[column.type][1]:
            return WHOLE_RANGES[column.type][1] - number
        case Family.DECIMAL if number < (limit := 10 ** min(column.precision - column.scale, 5)):
            return Decimal(limit - 1 - number)
        case Family.TEXT if column.length and number < 10**column.length:
            return str(number).rjust(min(column.length, _LONGEST_SPARE), "~")
        case Family.UUID:
            return str(uuid.UUID(int=number + 1)).upper()
        case Family.DATE | Family.TIMESTAMP if number < 60_000:
            day = _LATE_DAY - timedelta(days=number)
            return day if column.family is Family.DATE else datetime.combine(day, datetime.min.time())
    return None
