"""When tables were last altered. ALTER TABLE can change values and leave every rowversion as it was."""

from table_sync.model.columns import TableName
from table_sync.source.questions import unicode
from table_sync.source.server import Session

_ALTERATIONS = f"""
SELECT {unicode("SCHEMA_NAME(schema_id)")}, {unicode("name")},
       object_id, CAST(modify_date AS datetime2(3)), max_column_id_used
FROM sys.tables
"""


def read_alterations(session: Session) -> dict[TableName, str]:
    """For each table, a text that changes when it or one of its indexes is altered."""
    return {TableName(schema, table): repr(facts) for schema, table, *facts in session.rows(_ALTERATIONS)}
