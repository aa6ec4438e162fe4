"""Counts and fingerprints of many spans in one round trip, each read by seeks."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

from table_sync.model.fingerprints import spelled
from table_sync.model.groups import groups_of
from table_sync.model.keys import Marks, Span
from table_sync.source.keys import values_table
from table_sync.source.queries import Selection
from table_sync.source.server import Session
from table_sync.source.sql import Sql, joined

# SQL Server takes 2,100 parameters in one statement.
_PARAMETERS = 1800

# Whether a span has a lower and an upper bound, and in how many columns they agree.
_Shape = tuple[bool, bool, int]


class _Aggregates(NamedTuple):
    text: str
    width: int


def fingerprints(session: Session, selection: Selection, spans: Sequence[Span]) -> list[str]:
    aggregates = _Aggregates(selection.sums(), 2 if selection.marks is Marks.DIGEST else 3)
    return [spelled(selection.marks.value, sums) for sums in _sums(session, selection, spans, aggregates)]


def counts(session: Session, selection: Selection, spans: Sequence[Span]) -> list[int]:
    return [count for (count,) in _sums(session, selection, spans, _Aggregates("COUNT_BIG(*)", 1))]


def _sums(
    session: Session, selection: Selection, spans: Sequence[Span], aggregates: _Aggregates
) -> list[list[int]]:
    totals = [[0] * aggregates.width for _ in spans]
    numbered, size = list(enumerate(spans)), _PARAMETERS // (2 * len(selection.key))
    for group in groups_of(numbered, size):
        statements = _statements(selection, group, aggregates)
        for place, *sums in chain.from_iterable(session.results(statements)):
            totals[place] = [total + int(part or 0) for total, part in zip(totals[place], sums, strict=True)]
    return totals


def _statements(
    selection: Selection, spans: Sequence[tuple[int, Span]], aggregates: _Aggregates
) -> list[Sql]:
    """Spans of one shape share a statement, so a wide row's digest isn't spelled out for each."""
    key = selection.source_key
    by_shape: dict[_Shape, list[list[Sql]]] = defaultdict(list)
    for place, span in spans:
        bounds = [part for bound in (span.low, span.high) if bound is not None for part in key.values(bound)]
        shape = (span.low is not None, span.high is not None, key.columns_shared(span))
        by_shape[shape].append([Sql(str(place)), *bounds])
    return [_applied(selection, *each, aggregates) for each in by_shape.items()]


def _applied(selection: Selection, shape: _Shape, rows: list[list[Sql]], aggregates: _Aggregates) -> Sql:
    has_low, has_high, shared = shape
    low = [f"low{place}" for place in range(len(selection.key)) if has_low]
    high = [f"high{place}" for place in range(len(selection.key)) if has_high]
    spans = values_table(rows, "v", ["n", *low, *high])
    parts = []
    for seek in selection.source_key.seeks_between(_of_span(low), _of_span(high), shared):
        where = selection.within(Span(), seek.condition)
        parts.append(
            Sql(f"SELECT {aggregates.text} FROM {selection.source} WHERE {where.text}", where.parameters)
        )
    each = joined(" UNION ALL ", parts)
    sums = ", ".join(f"c{place}" for place in range(aggregates.width))
    return Sql(
        f"SELECT v.n, {sums} FROM {spans.text} CROSS APPLY ({each.text}) AS f ({sums})",
        (*spans.parameters, *each.parameters),
    )


def _of_span(names: Sequence[str]) -> list[Sql]:
    return [Sql(f"v.{name}") for name in names]
