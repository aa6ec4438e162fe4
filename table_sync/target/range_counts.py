"""Counts the target's rows in many ranges of the record with few statements."""

from collections.abc import Iterator, Sequence

from table_sync.model.keys import Span
from table_sync.target.keys import TargetKeys

# Counting reads only the key's index, so a statement can take several pages of rows.
_PAGES_PER_STATEMENT = 4


def count_ranges(target: TargetKeys, ranges: Sequence[tuple[Span, int]]) -> list[int]:
    """Each range comes with the number of its delivered rows, which has to do where only the source orders keys."""
    if not target.plan.key_kind.is_ordered_alike:
        return [delivered for _, delivered in ranges]
    counts: dict[Span, int] = {}
    for spans in _groups(ranges, _PAGES_PER_STATEMENT * target.page_rows):
        counts |= _counted(target, spans)
    return [counts.get(span, 0) for span, _ in ranges]


def _groups(ranges: Sequence[tuple[Span, int]], most_rows: int) -> Iterator[list[Span]]:
    group: list[Span] = []
    rows = 0
    for span, delivered in sorted(ranges, key=lambda each: int(each[0].high or 0)):
        if group and rows + delivered > most_rows:
            yield group
            group, rows = [], 0
        group.append(span)
        rows += delivered
    if group:
        yield group


def _counted(target: TargetKeys, spans: Sequence[Span]) -> dict[Span, int]:
    counts = (f"(SELECT count(*) FROM {target.table} t WHERE {target.sql.within(span)})" for span in spans)
    if target.plan.target.is_indexed(target.plan.target_key):
        [(found,)] = target.rows(f"SELECT ARRAY[{', '.join(counts)}]")
        return dict(zip(spans, found, strict=True))
    # Without an index each of those would scan the table, where one scan can do for all.
    places = " ".join(f"WHEN {target.sql.within(span)} THEN {place}" for place, span in enumerate(spans))
    found = target.rows(f"SELECT CASE {places} END, count(*) FROM {target.table} t GROUP BY 1")
    return {spans[place]: count for place, count in found if place is not None}
