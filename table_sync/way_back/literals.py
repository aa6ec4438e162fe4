"""Values as T-SQL. The same text goes to the server and into a script. Pure."""

import itertools
import re
from collections.abc import Sequence
from datetime import datetime, time, timedelta
from typing import Any

from table_sync.model.columns import Family, SourceColumn
from table_sync.model.keys import Key, split_parts
from table_sync.source.expressions import collated, key_parameter
from table_sync.way_back.tables import Table, Values

# A line break lets text pass for GO or for a command of sqlcmd, and the server drops one after a backslash.
# sqlcmd also replaces $(name), even in a string.
UNSAFE = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029\ufeff]|\$(?=\()")
# The server refuses a long chain of operators as nested too deeply.
_MOST_JOINED = 100
_CONTROL_PICTURES, _PRIVATE_USE = 0x2400, 0xE000
_SPATIAL = re.compile(r"(?:SRID=(\d+);)?(.*)", re.DOTALL)
_USUAL_SRIDS = {"geography": 4326, "geometry": 0}
_LONG_TYPES = {"text": "nvarchar(max)", "ntext": "nvarchar(max)", "image": "varbinary(max)"}


def text_literal(text: str) -> str:
    """On one line. Each character that isn't safe is given by its number."""
    unsafe = UNSAFE.findall(text)
    if len(unsafe) > _MOST_JOINED:
        return _with_stand_ins(text, unsafe)
    first, *others = map(_quoted, UNSAFE.split(text))
    rest = "".join(f" + NCHAR({ord(each)}) + {piece}" for each, piece in zip(unsafe, others, strict=True))
    return f"(CAST({first} AS nvarchar(max)){rest})" if unsafe else first


def value_literal(value: Any, column: SourceColumn, offset: int = 0, nanoseconds: int = 0) -> str:
    if value is None:
        is_text = column.family is Family.TEXT and column.length
        return f"CAST(NULL AS {'nvarchar(1)' if is_text else _LONG_TYPES.get(column.type, column.declared)})"
    match column.family:
        case Family.BOOLEAN | Family.INTEGER:
            return str(int(value))
        case Family.DECIMAL:
            return f"{value:f}"
        case Family.BINARY:
            return f"0x{value.hex()}"
        case Family.TEXT:
            return _text(value, column)
        case Family.FLOAT:
            return f"CAST('{value!r}' AS float)"
    written = text_literal(
        value if isinstance(value, str) else _time_text(value, column, offset, nanoseconds)
    )
    return f"CAST({written} AS {column.declared})"


def column_literal(table: Table, values: Values, name: str) -> str:
    place = table.places[name]
    offset, nanoseconds = (
        values[table.parts[name, part]] if (name, part) in table.parts else 0 for part in ("offset", "ns")
    )
    # A current row ends at its type's last value, also where Postgres has no column for the seventh digit.
    if table.design.period and name == table.design.period.end and values[place] == datetime.max:
        nanoseconds = 900
    return value_literal(values[place], table.columns[place], offset or 0, nanoseconds or 0)


def compared_literal(written: str, column: SourceColumn) -> str:
    """A literal in the column's own type and collation, so that it compares alike and its index serves."""
    return collated(key_parameter(column).replace("?", written), column)


def key_literals(key: Key, columns: Sequence[SourceColumn]) -> list[str]:
    if isinstance(key, int):
        return [str(key)]
    return [
        compared_literal(f"0x{part[2:]}" if column.family is Family.BINARY else text_literal(part), column)
        for part, column in zip(split_parts(key), columns, strict=True)
    ]


def key_part(value: Any, column: SourceColumn) -> str:
    """As a key's text has it."""
    if isinstance(value, str):
        return value
    if column.family is Family.BINARY:
        return f"\\x{value.hex()}"
    if column.family in (Family.BOOLEAN, Family.INTEGER, Family.DECIMAL):
        return value_literal(value, column)
    return _time_text(value, column, 0, 0)


def values_list(rows: Sequence[Sequence[str]]) -> str:
    return "VALUES\n" + ",\n".join(f"    ({', '.join(row)})" for row in rows)


def _quoted(text: str) -> str:
    return "N'" + text.replace("'", "''") + "'"


def _with_stand_ins(text: str, unsafe: Sequence[str]) -> str:
    """The server puts the characters back. This needs a COLLATE, which a key's comparison may not repeat."""
    swaps = {}
    for character in dict.fromkeys(unsafe):
        pictures = [_CONTROL_PICTURES + ord(character)] if character < " " else []
        spare = map(chr, itertools.chain(pictures, itertools.count(_PRIVATE_USE)))
        swaps[character] = next(each for each in spare if each not in text)
        text = text.replace(character, swaps[character])
    written = f"CAST({_quoted(text)} AS nvarchar(max)) COLLATE Latin1_General_BIN2"
    for character, stand_in in swaps.items():
        written = f"REPLACE({written}, N'{stand_in}', NCHAR({ord(character)}))"
    return written


def _text(text: str, column: SourceColumn) -> str:
    if column.type in _USUAL_SRIDS and (found := _SPATIAL.fullmatch(text)):
        srid = found[1] or _USUAL_SRIDS[column.type]
        return f"{column.type}::STGeomFromText({text_literal(found[2])}, {srid})"
    if column.type == "sql_variant":
        return f"CAST(CAST({text_literal(text)} AS nvarchar(4000)) AS sql_variant)"
    if column.type in ("xml", "hierarchyid"):
        return f"CAST({text_literal(text)} AS {column.type})"
    return text_literal(text)


def _time_text(value: Any, column: SourceColumn, offset: int, nanoseconds: int) -> str:
    """In ISO 8601, which every language reads alike."""
    if not isinstance(value, datetime | time):
        return str(value.isoformat())
    zone = ""
    if isinstance(value, datetime) and value.tzinfo:
        value = value.replace(tzinfo=None) + timedelta(minutes=offset)
        zone = f"{'-' if offset < 0 else '+'}{abs(offset) // 60:02}:{abs(offset) % 60:02}"
    digits = {"datetime": 3, "smalldatetime": 0}.get(column.type, column.scale)
    fraction = f".{value.microsecond:06}{nanoseconds // 100}"[: digits + 1].rstrip(".")
    return f"{value.isoformat(timespec='seconds')}{fraction}{zone}"
