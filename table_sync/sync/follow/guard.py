"""Lets a pass's deletes through, unless they are so many that someone has to say yes."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from table_sync.model.errors import RowferryError
from table_sync.model.remedies import by_action
from table_sync.registry.key_ranges import KeyRange
from table_sync.sync.follow.mender import Mender


class TooManyDeletes(RowferryError):
    def __init__(self, message: str, worker_id: int, count: int) -> None:
        consent = by_action("If they should go", "sync", worker_id, "allow_deletes")
        super().__init__(message, replace(consent, value=str(count)))
        self.count = count


def follow_deletes(mender: Mender, look_at_the_rest: Callable[[], None]) -> TooManyDeletes | None:
    """Deletes all that was held back or none of it, and returns the question in the second case."""
    if not mender.held_back:
        return None
    # Deletes that were cut off by the clock would be counted and cut off again in every pass.
    minds_the_time, mender.minds_the_time = mender.minds_the_time, False
    question = _question(mender, look_at_the_rest)
    if question is None:
        _delete(mender)
    mender.minds_the_time = minds_the_time
    return question


def _question(mender: Mender, look_at_the_rest: Callable[[], None]) -> TooManyDeletes | None:
    options = mender.options
    if options.most_deletes is not None:
        is_too_many = _count(mender) > options.most_deletes
    elif options.allow_deletes or not _is_large_share(
        mender, (each for each in mender.ranges if each.id in mender.held_back)
    ):
        is_too_many = False
    else:
        # A share of a large table says little about the whole.
        look_at_the_rest()
        is_too_many = _is_large_share(mender, mender.ranges)
    if not is_too_many:
        return None
    allowed = f", more than the {options.most_deletes:,} allowed" if options.most_deletes else ""
    return TooManyDeletes(
        f"The pass would delete {_count(mender):,} of the {_delivered(mender.ranges):,} rows in "
        f"{mender.sides.plan.target.name}{allowed}, so it deleted none.",
        mender.recorder.worker_id,
        _count(mender),
    )


def follow_few_deletes(mender: Mender) -> None:
    """Those that a witness named go before the checks, which would otherwise find and list their ranges again."""
    if mender.held_back and _count(mender) <= mender.sides.limits.deletes_without_asking:
        _delete(mender)


def _delete(mender: Mender) -> None:
    held, mender.held_back = mender.held_back, {}
    # More may have gone since the count. Far more, or more than was allowed, has to be counted again.
    is_exact = mender.options.most_deletes is not None
    slack = 0 if is_exact else mender.sides.limits.deletes_without_asking // len(held)
    mender.deletes_allowed = {range_id: each.deletes + slack for range_id, each in held.items()}
    mender.mend_in_ranges({range_id: each.keys for range_id, each in held.items() if each.keys is not None})
    mender.mend_ranges(
        [each for each in reversed(mender.ranges) if each.id in held and held[each.id].keys is None]
    )
    mender.deletes_allowed = {}


def _is_large_share(mender: Mender, ranges: Iterable[KeyRange]) -> bool:
    return _count(mender) > max(mender.sides.limits.deletes_without_asking, _delivered(ranges) / 10)


def _count(mender: Mender) -> int:
    return sum(each.deletes for each in mender.held_back.values())


def _delivered(ranges: Iterable[KeyRange]) -> int:
    return sum(each.delivered_count for each in ranges)
