"""Which ranges a pass checks. Pure."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

from table_sync.registry.key_ranges import KeyRange

_OLDEST_CHECK = timedelta(days=1)
# Twice the pace that a day needs, so that no pass finds everything overdue at once.
_ROUND = _OLDEST_CHECK / 2


def ranges_to_check(
    ranges: Sequence[KeyRange],
    unsettled: Sequence[KeyRange],
    now: datetime,
    interval: timedelta,
    rows_every_pass: int,
    *,
    keys_grow: bool,
) -> set[int]:
    """Their ids. Where new keys land anywhere, as GUIDs do, the whole budget rotates."""
    chosen = {each.id for each in _up_to(rows_every_pass, _oldest_first(unsettled))}
    newest = reversed(ranges) if keys_grow else _oldest_first(ranges)
    chosen |= {each.id for each in _up_to(rows_every_pass, newest)}
    rest = _oldest_first(each for each in ranges if each.id not in chosen)
    share = sum(each.source_count for each in rest) * min(1, interval / _ROUND)
    chosen |= {each.id for each in _up_to(share, rest)}
    chosen |= {each.id for each in rest if now - each.checked_at > _OLDEST_CHECK - interval}
    return chosen


def _oldest_first(ranges: Iterable[KeyRange]) -> list[KeyRange]:
    return sorted(ranges, key=lambda each: each.checked_at)


def _up_to(rows: float, ranges: Iterable[KeyRange]) -> Iterable[KeyRange]:
    for each in ranges:
        if rows <= 0 and each.source_count:
            return
        rows -= each.source_count
        yield each
