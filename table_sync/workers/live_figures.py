"""Live figures of a worker. Writes nothing."""

from table_sync.model.keys import Span
from table_sync.model.results import Preview
from table_sync.model.workers import Worker, WorkerSettings
from table_sync.planning.databases import Databases
from table_sync.planning.sides import Sides, both_sides
from table_sync.registry import key_ranges
from table_sync.registry.key_ranges import NEVER, KeyRange
from table_sync.registry.load_ranges import unfinished_spans


def preview(databases: Databases, worker: WorkerSettings) -> Preview:
    with both_sides(databases, worker, for_keys_only=True) as sides:
        reader, target = sides.reader, sides.target
        ranges, uncounted = _counted_ranges(sides, worker)
        highest, ceiling = target.highest(), reader.last_key()
        source_count = sum(each.source_count for each in ranges) + sum(map(reader.count, uncounted))
        target_count = sum(each.target_count for each in ranges)
        if sides.plan.key_kind.is_ordered_alike or not ranges:
            target_count += sum(map(target.count, uncounted))
        if not sides.plan.key_kind.is_ordered_alike:
            rows_to_copy = max(0, source_count - target_count)
        else:
            rows_to_copy = source_count if highest is None else reader.count(Span(highest))
        return Preview(
            source_row_count=source_count,
            target_row_count=target_count,
            rows_to_copy=rows_to_copy,
            source_max_pk=ceiling if isinstance(ceiling, int) else None,
            target_max_pk=highest,
            counts_as_of=min((each.checked_at for each in ranges), default=None),
        )


def _counted_ranges(sides: Sides, worker: WorkerSettings) -> tuple[list[KeyRange], list[Span]]:
    """For a large table: the ranges whose stored counts stand in for a scan, and the spans still to count."""
    everything: tuple[list[KeyRange], list[Span]] = [], [Span()]
    if not isinstance(worker, Worker):
        return everything
    with sides.connection.begin():
        record = key_ranges.read_record(sides.connection, worker.id)
        ranges = key_ranges.read_ranges(sides.connection, worker.id)
        unfinished = unfinished_spans(sides.connection, worker.id)
    is_large = sum(each.source_count for each in ranges) > sides.limits.rows_checked_every_pass
    if not is_large or record is None or record.basis != sides.plan.basis or sides.target.is_empty():
        return everything
    frontier = max([ranges[-1].high, *(span.high for span in unfinished if span.high is not None)])
    if not sides.plan.key_kind.is_ordered_alike:
        return everything if any(each.checked_at == NEVER for each in ranges) else (ranges, [Span(frontier)])
    unchecked = [each.span for each in ranges if each.checked_at == NEVER]
    return [each for each in ranges if each.checked_at != NEVER], [*unchecked, *unfinished, Span(frontier)]
