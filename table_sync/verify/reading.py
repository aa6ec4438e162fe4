"""How a comparison reads the source."""

from collections.abc import Sequence
from dataclasses import replace

import sqlalchemy as sa

from table_sync.model.keys import Marks, Span
from table_sync.model.plan import Plan
from table_sync.model.workers import Worker
from table_sync.planning.databases import Databases
from table_sync.planning.pairing import make_plan
from table_sync.planning.sides import Sides, read_target
from table_sync.source.catalog import read_table
from table_sync.source.range_sums import fingerprints
from table_sync.source.server import Session

# Few enough for a busy server to hash them well within the read timeout.
_SPANS_PER_STATEMENT = 8


def comparing_sides(
    databases: Databases, worker: Worker, session: Session, connection: sa.Connection
) -> Sides:
    source = read_table(session, worker.source)
    plan = make_plan(worker, source, read_target(connection, worker), databases.source_timezone)
    return Sides(plan.for_comparing(), session, connection, databases.limits)


def with_sure_marks(plan: Plan, *, has_computed_columns: bool) -> Plan:
    """Marks that change with every value, in any mode.

    A view's rowversion follows only one of its tables, and a computed column may read other tables.
    """
    has_rowversion = any(column.type == "rowversion" for column in plan.source.columns)
    is_sure = has_rowversion and not (plan.source.is_view or has_computed_columns or plan.is_snapshot)
    return replace(plan, marks=Marks.ROWVERSION if is_sure else Marks.DIGEST)


def fingerprints_of(sides: Sides, spans: Sequence[Span]) -> list[str]:
    """A table without a key has one span."""
    if sides.plan.is_snapshot:
        return [sides.keyless.fingerprint()]
    return [
        fingerprint
        for start in range(0, len(spans), _SPANS_PER_STATEMENT)
        for fingerprint in fingerprints(
            sides.session, sides.reader.selection, spans[start : start + _SPANS_PER_STATEMENT]
        )
    ]
