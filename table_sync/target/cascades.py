"""Notices when a foreign key's ON UPDATE action has changed other tables' rows."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from table_sync.model.columns import Family, TableName
from table_sync.model.plan import Plan
from table_sync.target.connection import Cursor

_ROWS_UPDATED = """
WITH RECURSIVE acting AS (
    SELECT conrelid, confrelid, confkey FROM pg_constraint
    WHERE confupdtype IN ('c', 'n', 'd') AND conrelid <> confrelid
), reached (oid) AS (
    SELECT conrelid FROM acting JOIN pg_attribute ON attrelid = confrelid AND attnum = ANY(confkey)
    JOIN unnest(CAST(%s AS oid[]), CAST(%s AS text[])) AS changing (oid, name) ON oid = confrelid AND name = attname
    UNION
    SELECT conrelid FROM acting JOIN reached ON confrelid = reached.oid
)
SELECT nspname, relname, sum(pg_stat_get_xact_tuples_updated(coalesce(part.relid, c.oid)))
FROM reached JOIN pg_class c USING (oid) JOIN pg_namespace n ON n.oid = relnamespace
LEFT JOIN LATERAL pg_partition_tree(c.oid) AS part ON true GROUP BY 1, 2
"""


@contextmanager
def watching_cascades(cursor: Cursor, plans: Sequence[Plan]) -> Iterator[set[TableName]]:
    """Afterwards the set holds the tables, below those of the plans, whose rows a cascade may have updated."""
    changing = [(plan.target.oid, name) for plan in plans for name in _unique_columns_that_change(plan)]
    changed: set[TableName] = set()
    before = _rows_updated(cursor, changing) if changing else {}
    yield changed
    if before:
        changed |= {
            table for table, count in _rows_updated(cursor, changing).items() if count != before.get(table)
        }


def _unique_columns_that_change(plan: Plan) -> set[str]:
    """A key changes only in its letter case."""
    fixed = {pair.target.name for pair in plan.key if pair.target.family is not Family.TEXT}
    return {name for names, is_unique in plan.target.indexes if is_unique for name in names} - fixed


def _rows_updated(cursor: Cursor, columns: Sequence[tuple[int, str]]) -> dict[TableName, int]:
    found = cursor.execute(_ROWS_UPDATED, [list(part) for part in zip(*columns, strict=True)])
    return {TableName(schema, table): count for schema, table, count in found}
