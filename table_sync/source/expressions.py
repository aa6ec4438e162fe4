"""T-SQL for one column or one row: its value, its text, its size and its digest."""

import re
from collections.abc import Sequence

from sqlalchemy.dialects import mssql

from table_sync.model.columns import Family, SourceColumn, TableName

# Under another parameter style, SQLAlchemy would double each % in a name.
_DIALECT = mssql.dialect(paramstyle="qmark")  # type: ignore[no-untyped-call]
quote = _DIALECT.identifier_preparer.quote_identifier

# SQL Server's own text for these is ISO 8601 in every language, with all digits and the offset.
TYPES_WITH_EXACT_TEXT = ("date", "time", "datetime2", "datetimeoffset")
_CONCAT_ARGUMENTS = 90

# A plain cast of a variant would drop a time's seconds and all but six digits of a float.
_VARIANT_TEXT = """CASE
WHEN {base} IN ('datetime', 'smalldatetime') THEN CAST(CAST({0} AS datetime2(3)) AS nvarchar(max))
WHEN {base} = 'datetime2' THEN CAST(CAST({0} AS datetime2(7)) AS nvarchar(max))
WHEN {base} = 'datetimeoffset' THEN CAST(CAST({0} AS datetimeoffset(7)) AS nvarchar(max))
WHEN {base} = 'date' THEN CAST(CAST({0} AS date) AS nvarchar(max))
WHEN {base} = 'time' THEN CAST(CAST({0} AS time(7)) AS nvarchar(max))
WHEN {base} IN ('float', 'real') THEN CONVERT(nvarchar(max), CAST({0} AS float), 3)
WHEN {base} IN ('money', 'smallmoney') THEN CAST(CAST({0} AS decimal(19,4)) AS nvarchar(max))
WHEN {base} IN ('binary', 'varbinary') THEN CONVERT(nvarchar(max), CAST({0} AS varbinary(8000)), 1)
ELSE CAST({0} AS nvarchar(max)) END""".replace(
    "{base}", "CAST(SQL_VARIANT_PROPERTY({0}, 'BaseType') AS varchar(30))"
)
_SPATIAL_TEXT = "N'SRID=' + CAST({0}.STSrid AS nvarchar(12)) + N';' + {0}.AsTextZM()"
_READ_AS = {
    "xml": "CAST({0} AS nvarchar(max))",
    "hierarchyid": "{0}.ToString()",
    "geography": _SPATIAL_TEXT,
    "geometry": _SPATIAL_TEXT,
    "sql_variant": _VARIANT_TEXT,
}


def table_reference(name: TableName) -> str:
    return f"{quote(name.schema)}.{quote(name.table)}"


def column_reference(column: SourceColumn) -> str:
    return f"t.{quote(column.name)}"


def value(column: SourceColumn) -> str:
    return _READ_AS.get(column.type, "{0}").format(column_reference(column))


def exact_text(column: SourceColumn) -> str:
    return f"CAST({column_reference(column)} AS nvarchar(40))"


def utf16_bytes(column: SourceColumn) -> str:
    return f"CAST(CAST({value(column)} AS nvarchar(max)) AS varbinary(max))"


def size(columns: Sequence[SourceColumn]) -> str:
    return " + ".join(f"COALESCE(CAST(DATALENGTH({column_reference(c)}) AS bigint), 0)" for c in columns)


def key_parameter(column: SourceColumn) -> str:
    """A parameter of the column's own type, so that it compares just as ORDER BY sorts."""
    if column.type in ("char", "varchar") and re.fullmatch(r"\w+", column.collation or ""):
        return f"CAST(? COLLATE {column.collation} AS varchar({column.length or 'max'}))"
    if column.family is Family.TIMESTAMP:
        return f"CAST(CAST(? AS datetime2(7)) AS {column.declared})"
    return f"CAST(? AS {column.declared})"


def row_digest(columns: Sequence[SourceColumn]) -> str:
    """56 bits that change with any value. CHECKSUM would miss letter case, spaces and swaps."""
    pieces = [piece for column in columns for piece in (*_digest_pieces(column), "'|'")]
    while len(pieces) > _CONCAT_ARGUMENTS:
        pieces = [_concat(pieces[:_CONCAT_ARGUMENTS]), *pieces[_CONCAT_ARGUMENTS:]]
    return _digest(_concat(pieces))


def _digest_pieces(column: SourceColumn) -> list[str]:
    """CONCAT turns NULL into nothing, so no other value may come out empty."""
    reference = column_reference(column)
    match column.family:
        case Family.TEXT:
            text = f"CAST({value(column)} AS nvarchar(max))"
            return [f"DATALENGTH({text})", "':'", f"{text} COLLATE DATABASE_DEFAULT"]
        case Family.BINARY:
            return [_digest(f"CAST({reference} AS varbinary(max))")]
        case Family.FLOAT:
            return [f"CAST(CAST(CAST({reference} AS float) AS varbinary(8)) AS bigint)"]
        case Family.TIMESTAMP if column.type != "datetime2":
            return [f"CAST({reference} AS datetime2(3))"]
        case Family.DECIMAL if column.type.endswith("money"):
            return [f"CAST({reference} AS decimal(19,4))"]
    return [reference]


def _concat(pieces: Sequence[str]) -> str:
    # Without a (max) argument, CONCAT cuts its result off at 8,000 bytes.
    return f"CONCAT(CAST(N'' AS nvarchar(max)), {', '.join(pieces)})"


def _digest(expression: str) -> str:
    return f"CAST(CAST(HASHBYTES('MD5', {expression}) AS varbinary(7)) AS bigint)"
