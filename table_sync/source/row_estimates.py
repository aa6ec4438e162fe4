"""About how many rows each table has, without reading any."""

from table_sync.model.columns import TableName
from table_sync.source.questions import ask, optional
from table_sync.source.server import Session

_ROWS = """
SELECT OBJECT_SCHEMA_NAME(object_id), OBJECT_NAME(object_id), SUM(rows) FROM sys.partitions
WHERE index_id < 2 GROUP BY object_id
"""


def estimated_rows(session: Session) -> dict[TableName, int]:
    """By the name in lower case."""
    [rows] = ask(session, [optional(_ROWS)])
    return {
        TableName(str(schema).lower(), str(table).lower()): int(count or 0) for schema, table, count in rows
    }
