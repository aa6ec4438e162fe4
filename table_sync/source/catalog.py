"""What the source's catalogue says. Plain queries, because SQLAlchemy's reflection isn't portable."""

from dataclasses import dataclass
from itertools import groupby
from typing import Any

from table_sync.model.columns import SourceColumn, SourceIndex, SourceTable, TableName
from table_sync.model.errors import Refused
from table_sync.model.names import display_name, match_name
from table_sync.source.errors import NoSuchColumn
from table_sync.source.expressions import table_reference
from table_sync.source.obscured import Guard, read_obscured
from table_sync.source.server import Session

_DATABASES = "SELECT name FROM sys.databases WHERE name NOT IN ('master', 'tempdb', 'model', 'msdb')"

# The tables and views that the login may see.
_TABLES = "SELECT TABLE_SCHEMA, TABLE_NAME, TABLE_TYPE FROM INFORMATION_SCHEMA.TABLES"

# Babelfish's OBJECT_ID(name, 'V') finds tables too.
_OBJECT = "SELECT OBJECT_ID(?), (SELECT object_id FROM sys.views WHERE object_id = OBJECT_ID(?))"

# Babelfish's sys.columns has names in lower case; this view has them as they were written.
_SPELLINGS = "SELECT COLUMN_NAME FROM INFORMATION_SCHEMA.COLUMNS WHERE TABLE_SCHEMA = ? AND TABLE_NAME = ?"

# An alias type is read as its base type; a CLR type has none.
_COLUMNS = """
SELECT c.name, TYPE_NAME(c.user_type_id), TYPE_NAME(c.system_type_id),
       c.max_length, c.precision, c.scale, c.is_nullable, c.is_identity, c.collation_name, c.column_id,
       c.is_computed, {since_2016}
FROM sys.columns c WHERE c.object_id = ? ORDER BY c.column_id
"""
# A hidden column that isn't a temporal table's or a ledger's is a graph table's own, and can't be selected.
SINCE_2016 = """
c.is_masked, c.encryption_type, CASE WHEN c.is_hidden = 1 AND c.generated_always_type = 0 THEN 1 ELSE 0 END
"""

_INDEXES = """
SELECT i.name, i.is_primary_key, i.is_unique, i.has_filter, i.type_desc,
       k.column_id, k.is_descending_key, k.key_ordinal
FROM sys.indexes i JOIN sys.index_columns k ON k.object_id = i.object_id AND k.index_id = i.index_id
WHERE i.object_id = ? AND k.object_id = ? AND i.is_disabled = 0 ORDER BY i.index_id, k.key_ordinal
"""

_FOREIGN_KEYS = """
SELECT f.name, OBJECT_SCHEMA_NAME(f.referenced_object_id), OBJECT_NAME(f.referenced_object_id),
       f.delete_referential_action_desc, f.update_referential_action_desc, f.is_disabled, f.is_not_trusted,
       COL_NAME(k.parent_object_id, k.parent_column_id), COL_NAME(k.referenced_object_id, k.referenced_column_id)
FROM sys.foreign_keys f JOIN sys.foreign_key_columns k ON k.constraint_object_id = f.object_id
WHERE f.parent_object_id = OBJECT_ID(?) ORDER BY f.object_id, k.constraint_column_id
"""

_OTHER_NAMES = {"timestamp": "rowversion", "sysname": "nvarchar"}


@dataclass(frozen=True)
class SourceForeignKey:
    name: str
    columns: tuple[str, ...]
    parent: TableName
    parent_columns: tuple[str, ...]
    on_delete: str
    on_update: str
    is_disabled: bool
    is_trusted: bool


def server_version(session: Session) -> str:
    """Asks through both drivers, so that either one's failure shows."""
    statement = "SELECT CAST(@@VERSION AS nvarchar(1000))"
    session.arrow(statement, [], 1)
    [(version,)] = session.rows(statement)
    return str(version).splitlines()[0].strip()


def database_names(session: Session) -> list[str]:
    return sorted((name for (name,) in session.rows(_DATABASES)), key=str.casefold)


def table_names(session: Session, *, views: bool = True) -> list[TableName]:
    rows = session.rows(_TABLES)
    return sorted(TableName(schema, table) for schema, table, kind in rows if views or kind != "VIEW")


def find_table(session: Session, wanted: TableName) -> TableName:
    """The catalogue's spelling of a name that someone typed."""
    names = table_names(session)
    schema = match_name(wanted.schema, {name.schema for name in names}, "source schema", "source_schema")
    in_schema = (name.table for name in names if name.schema == schema)
    table = match_name(wanted.table, in_schema, "source table", "source_table")
    if schema is None or table is None:
        raise _missing(session, wanted)
    return TableName(schema, table)


def read_table(session: Session, name: TableName) -> SourceTable:
    [(object_id, view_id)] = session.rows(_OBJECT, [table_reference(name)] * 2)
    if object_id is None:
        name = find_table(session, name)
        [(object_id, view_id)] = session.rows(_OBJECT, [table_reference(name)] * 2)
    written = [spelling for (spelling,) in session.rows(_SPELLINGS, [name.schema, name.table])]
    spellings = {spelling.lower(): spelling for spelling in written} | {
        spelling: spelling for spelling in written
    }
    columns, guards, graph_columns = {}, [], set()
    for column_name, *facts, column_id, is_computed, is_masked, encryption, is_internal in _column_rows(
        session, object_id
    ):
        if is_internal:
            graph_columns.add(column_id)
            continue
        columns[column_id] = column = _column(spellings.get(column_name, column_name), *facts)
        guards.append(Guard(column.name, bool(is_masked), encryption is not None, bool(is_computed)))
    if not columns:
        raise _missing(session, name)
    index_rows = session.rows(_INDEXES, [object_id, object_id])
    on_graph = {row[0] for row in index_rows if row[5] in graph_columns}
    grouped = groupby(index_rows, lambda row: row[0])
    indexes = tuple(_index(list(rows), columns) for index, rows in grouped if index not in on_graph)
    is_view = view_id is not None
    obscured = read_obscured(session, name, guards, is_view=is_view)
    return SourceTable(session.database or "", name, tuple(columns.values()), indexes, is_view, obscured)


def read_foreign_keys(session: Session, name: TableName) -> list[SourceForeignKey]:
    keys = []
    for head, group in groupby(session.rows(_FOREIGN_KEYS, [table_reference(name)]), lambda row: row[:7]):
        key_name, schema, table, on_delete, on_update, is_disabled, is_not_trusted = head
        columns, parent_columns = zip(*(row[7:] for row in group), strict=True)
        actions = (on_delete.replace("_", " "), on_update.replace("_", " "))
        parent = TableName(schema, table)
        keys.append(
            SourceForeignKey(
                key_name, columns, parent, parent_columns, *actions, is_disabled, not is_not_trusted
            )
        )
    return keys


def _column_rows(session: Session, object_id: int) -> list[tuple[Any, ...]]:
    try:
        return session.rows(_COLUMNS.format(since_2016=SINCE_2016), [object_id])
    except NoSuchColumn:
        return session.rows(_COLUMNS.format(since_2016="0, NULL, 0"), [object_id])


def _column(name: str, own_type: str | None, base_type: str | None, *facts: Any) -> SourceColumn:
    size, precision, scale, nullable, is_identity, collation = facts
    # A vector's base type is varbinary, but the server sends it as rounded text.
    type_names = [own_type] if own_type == "vector" else [own_type, base_type]
    spellings = [_OTHER_NAMES.get(type_name, type_name) for type_name in type_names if type_name]
    known = next((spelling for spelling in spellings if SourceColumn(name, spelling).family), None)
    type_name = known or own_type or "an unknown type"
    return SourceColumn(name, type_name, size, precision, scale, bool(nullable), bool(is_identity), collation)


def _index(rows: list[tuple[Any, ...]], columns: dict[int, SourceColumn]) -> SourceIndex:
    name, is_primary_key, is_unique, is_filtered, kind = rows[0][:5]
    parts = [row[5:] for row in rows if row[5] in columns]
    keys = [(column_id, descending) for column_id, descending, ordinal in parts if ordinal > 0]
    return SourceIndex(
        name=name,
        columns=tuple(columns[column_id].name for column_id, _ in keys),
        descending=tuple(bool(descending) for _, descending in keys),
        is_primary_key=bool(is_primary_key),
        is_unique=bool(is_unique),
        is_filtered=bool(is_filtered),
        kind=kind,
    )


def _missing(session: Session, name: TableName) -> Refused:
    return Refused(
        f"The source has no table or view {display_name(session.database or '')}.{name}, or the login may not "
        "see it. Check the name, and that the login has SELECT on it.",
        "source_table",
    )
