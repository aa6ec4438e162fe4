"""Reads `max` columns as short ones where their values are. One `max` makes the driver fetch row by row."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from table_sync.model.columns import Family, SourceColumn

_LENGTHS = (256, 1024, 4000)
# For the other long types, DATALENGTH doesn't tell the length of what is read.
_PLAIN_TYPES = ("nvarchar", "varchar", "varbinary")
_MOST_UTF8_BYTES_PER_BYTE = 3


def length_for(columns: Sequence[SourceColumn], most_bytes: int) -> int | None:
    """A length that no value of so many stored bytes comes near. None where the columns have to stay long."""
    if any(column.is_unbounded and column.type not in _PLAIN_TYPES for column in columns):
        return None
    return next(
        (each for each in _LENGTHS if not _is_near(_MOST_UTF8_BYTES_PER_BYTE * most_bytes, each)), None
    )


def shortened(column: SourceColumn, value: str, length: int) -> str:
    kind = "varbinary" if column.family is Family.BINARY else "nvarchar"
    return f"CAST({value} AS {kind}({length}))" if column.is_unbounded else value


def may_be_cut(columns: Sequence[SourceColumn], values: Sequence[pa.Array], length: int) -> bool:
    """A value can grow after its size was asked for, and the cast would cut it without a word."""
    long = (array for column, array in zip(columns, values, strict=True) if column.is_unbounded)
    return any(_is_near(pc.max(pc.binary_length(array)).as_py() or 0, length) for array in long)


def _is_near(utf8_bytes: int, length: int) -> bool:
    """UTF-8 has at least a byte for each unit of UTF-16. A cut may stop one short, to spare a surrogate pair."""
    return utf8_bytes >= length - 1
