"""Conditions under which the first rows of a span, in key order, are read without a scan.

Keys are always ordered ascending, so that a record stays valid however an index is rebuilt. An index whose
columns run in both directions can't give that order. There, each condition first finds how far its leading
column has to go, and the server sorts only the rows up to that.
"""

from collections.abc import Sequence

from table_sync.model.keys import Span
from table_sync.source.expressions import column_reference
from table_sync.source.queries import Selection
from table_sync.source.sql import Sql, joined


def seeks(selection: Selection, span: Span, limit: int, only: Sql | None = None) -> list[Sql]:
    """In key order. One that gives fewer than `limit` rows has given all of its part of the span."""
    if only is not None:
        return [selection.within(span, only)]
    conditions = []
    for seek in selection.source_key.seeks(span):
        where = selection.within(Span(), seek.condition)
        if _needs_sorting(selection, seek.fixed):
            where = joined(" AND ", [where, _as_far_as(selection, seek.fixed, where, limit)])
        conditions.append(where)
    return conditions


def last_seek(selection: Selection) -> Sql:
    """A condition that the last key meets, and under which the index gives that key first."""
    where = selection.within(Span())
    for place, column in enumerate(selection.key):
        if _needs_sorting(selection, place):
            name = column_reference(column)
            last = (
                f"SELECT TOP (1) {name} FROM {selection.plain_source} WHERE {where.text} ORDER BY {name} DESC"
            )
            where = joined(" AND ", [where, Sql(f"{name} = ({last})", where.parameters)])
    return where


def _as_far_as(selection: Selection, place: int, where: Sql, limit: int) -> Sql:
    name = column_reference(selection.key[place])
    first = (
        f"SELECT TOP ({limit}) {name} AS v FROM {selection.plain_source} WHERE {where.text} ORDER BY {name}"
    )
    return Sql(f"{name} <= (SELECT TOP (1) v FROM ({first}) AS head ORDER BY v DESC)", where.parameters)


def _needs_sorting(selection: Selection, fixed: int) -> bool:
    return len(set(_directions(selection)[fixed:])) > 1


def _directions(selection: Selection) -> Sequence[bool]:
    names = tuple(column.name for column in selection.key)
    indexes = (index for index in selection.table.indexes if index.columns[: len(names)] == names)
    return min((index.descending[: len(names)] for index in indexes), key=lambda d: len(set(d)), default=())
