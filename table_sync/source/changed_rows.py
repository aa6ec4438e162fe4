"""Finds rows by their rowversion, or by the time of their last change.

The worker's row filter is left out here, because a row that has stopped matching it has changed too.
"""

from collections.abc import Sequence

import pyarrow as pa

from table_sync.model.columns import SourceColumn
from table_sync.model.keys import Span, listing_of
from table_sync.source import expressions
from table_sync.source.expressions import column_reference
from table_sync.source.queries import Selection
from table_sync.source.server import Session
from table_sync.source.sql import Sql, joined

# A column may hold local time or UTC.
_NOW = "CASE WHEN SYSDATETIME() > SYSUTCDATETIME() THEN SYSDATETIME() ELSE SYSUTCDATETIME() END"
_CHUNK_ROWS = 16_384


def read_listing(session: Session, selection: Selection, statement: Sql) -> pa.RecordBatch:
    """Runs one of the statements below. Only `by_date` gives marks."""
    columns = session.arrow(statement.text, statement.parameters, _CHUNK_ROWS)[0].columns
    parts = len(selection.key)
    return listing_of(selection.source_key.array(columns[:parts]), *columns[parts:])


def keys_of(selection: Selection, rows: str, span: Span, limit: int, *conditions: Sql) -> Sql:
    """`rows` is anything called `t` that has the key's columns."""
    where = _up_to(selection, span, conditions)
    selected = _numbered(selection.source_key.selected)
    # A plan that was kept from a run with many changes would scan for a few.
    return Sql(
        f"SELECT TOP ({limit}) {selected} FROM {rows} WHERE {where.text} OPTION (RECOMPILE)", where.parameters
    )


def by_rowversion(selection: Selection, column: SourceColumn, since: int, span: Span, limit: int) -> Sql:
    is_newer = Sql(f"{column_reference(column)} >= CAST(CAST(? AS bigint) AS binary(8))", (since,))
    return keys_of(selection, selection.plain_source, span, limit, is_newer)


def latest_date(session: Session, selection: Selection, column: SourceColumn) -> str | None:
    """As text that loses no digit. A date in the future would hide every change until then, and is passed over."""
    name = column_reference(column)
    exact = name if column.type in expressions.TYPES_WITH_EXACT_TEXT else f"CAST({name} AS datetime2(7))"
    found = session.rows(
        f"SELECT TOP (1) CAST({exact} AS nvarchar(40)) FROM {selection.plain_source} "
        f"WHERE {name} <= (SELECT CAST({_NOW} AS {column.declared})) ORDER BY {name} DESC"
    )
    return found[0][0] if found else None


def by_date(
    selection: Selection, column: SourceColumn, operator: str, date: str | None, span: Span, limit: int
) -> Sql:
    """Keys and marks of the rows whose date compares so with `date`, or has any value. Newest first."""
    name = column_reference(column)
    # As a subquery the bound is worked out once, so that Babelfish, too, can seek to it.
    dated = (
        Sql(f"{name} IS NOT NULL")
        if date is None
        else Sql(f"{name} {operator} (SELECT {expressions.key_parameter(column)})", (date,))
    )
    where = _up_to(selection, span, [dated])
    selected = _numbered([*selection.source_key.selected, *selection.mark()])
    return Sql(
        f"SELECT TOP ({limit}) {selected} FROM {selection.source} WHERE {where.text} "
        f"ORDER BY {name} DESC OPTION (RECOMPILE)",
        where.parameters,
    )


def _up_to(selection: Selection, span: Span, conditions: Sequence[Sql]) -> Sql:
    bound = [] if span.high is None else [selection.source_key.compared("<", span.high)]
    return joined(" AND ", [*conditions, *bound] or [Sql("1 = 1")])


def _numbered(selected: Sequence[str]) -> str:
    return ", ".join(f"{expression} AS c{place}" for place, expression in enumerate(selected))
