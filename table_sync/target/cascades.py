"""Notices when a foreign key's ON UPDATE action has changed other tables' rows."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from table_sync.model.columns import TableName
from table_sync.target.connection import Cursor

_ROWS_UPDATED = """
WITH RECURSIVE reached (oid) AS (
    SELECT conrelid FROM pg_constraint WHERE confrelid = ANY(CAST(%s AS oid[])) AND confupdtype IN ('c', 'n', 'd')
        AND conrelid <> confrelid
    UNION
    SELECT conrelid FROM pg_constraint JOIN reached ON confrelid = reached.oid WHERE confupdtype IN ('c', 'n', 'd')
)
SELECT nspname, relname, sum(pg_stat_get_xact_tuples_updated(coalesce(part.relid, c.oid)))
FROM reached JOIN pg_class c USING (oid) JOIN pg_namespace n ON n.oid = relnamespace
LEFT JOIN LATERAL pg_partition_tree(c.oid) AS part ON true GROUP BY 1, 2
"""


@contextmanager
def watching_cascades(cursor: Cursor, table_oids: Collection[int]) -> Iterator[set[TableName]]:
    """Afterwards the set holds the tables below those that had rows updated meanwhile."""
    changed: set[TableName] = set()
    before = _rows_updated(cursor, table_oids)
    yield changed
    if before:
        changed |= {
            table for table, count in _rows_updated(cursor, table_oids).items() if count != before.get(table)
        }


def _rows_updated(cursor: Cursor, table_oids: Collection[int]) -> dict[TableName, int]:
    found = cursor.execute(_ROWS_UPDATED, [list(table_oids)]).fetchall() if table_oids else []
    return {TableName(schema, table): count for schema, table, count in found}
