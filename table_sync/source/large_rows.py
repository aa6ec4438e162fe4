"""Reads a row with very long values in pieces, since the driver takes eight times a text's size to read it."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from table_sync.model.columns import Family, SourceColumn
from table_sync.model.keys import raw_bytes
from table_sync.source.expressions import CODE_PAGE_TYPES, column_reference, plain_value, total_size
from table_sync.source.queries import Selection
from table_sync.source.server import Session
from table_sync.source.sql import Sql

# Below this many bytes, the further statements would cost more than they save.
SMALLEST = 2**20
# Of a row's long values together. In UTF-8 they can triple, and Postgres takes a row of 1 GB.
LARGEST = 256 * 2**20
_PIECES = 32
_ALL_THE_REST = 2**30
_NUMBER = "pieces.piece"


def read_row(session: Session, selection: Selection, where: Sql) -> tuple[list[pa.Array], int | None] | None:
    """The columns that `Selection.rows` gives, or None if there is no such row.

    Above `LARGEST` the long values come empty, with the position of the longest.
    """
    long = [place for place, column in enumerate(selection.columns) if column.is_unbounded]
    lengths = ", ".join(f"DATALENGTH({column_reference(selection.columns[place])})" for place in long)
    found = session.rows(f"SELECT {lengths} FROM {selection.source} WHERE {where.text}", where.parameters)
    if not found:
        return None
    sizes = {place: size or 0 for place, size in zip(long, found[0], strict=True)}
    unread = max(sizes, key=sizes.__getitem__) if sum(sizes.values()) > LARGEST else None
    statement = _statement(selection, where, sizes, is_read=unread is None)
    # Counted from the end, as the key and the mark come before the values.
    places = [place - len(selection.columns) for place in long]
    columns = _put_together(session.arrow_batches(statement, where.parameters, 1), places)
    return (columns, unread) if columns else None


def values_or_unread(selection: Selection) -> list[str]:
    """For a scan, which can't come back to a row: its values, where those of a row above `LARGEST` come empty.

    One more expression comes first. It is the batch's note of such a row, and otherwise NULL.
    """
    values, columns = selection.values(), selection.columns
    long = [place for place, column in enumerate(columns) if column.is_unbounded]
    if not long:
        return ["CAST(NULL AS smallint)", *values]
    is_too_large = f"{total_size([columns[place] for place in long])} > {LARGEST}"
    for place in long:
        empty, whole = _piece(columns[place], None), f"CAST({values[place]} AS {_read_as(columns[place])})"
        values[place] = f"CASE WHEN {is_too_large} THEN {empty} ELSE {whole} END"
    return [f"CAST(CASE WHEN {is_too_large} THEN {~long[0]} END AS smallint)", *values]


def _put_together(pieces: Iterable[pa.RecordBatch], places: Sequence[int]) -> list[pa.Array]:
    """Each piece is copied as it comes, since the driver's buffer for it is several times its size."""
    columns: list[pa.Array] = []
    values = {place: bytearray() for place in places}
    for piece in _in_order(pieces):
        columns = columns or piece.columns[1:]
        for place, data in values.items():
            data += raw_bytes(piece.columns[place]).data
    for place, data in values.items() if columns else ():
        if columns[place][0].is_valid:
            ends = pa.py_buffer(np.array([0, len(data)], np.int64))
            columns[place] = pa.Array.from_buffers(columns[place].type, 1, [None, ends, pa.py_buffer(data)])
    return columns


def _in_order(pieces: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """They mostly come so. ORDER BY would have the server sort the whole value."""
    early, wanted = {}, 0
    for piece in pieces:
        early[piece.column(0)[0].as_py()] = piece
        while wanted in early:
            yield early.pop(wanted)
            wanted += 1


def _statement(selection: Selection, where: Sql, sizes: dict[int, int], *, is_read: bool) -> str:
    """One statement that fetches the row first, so that all pieces and the other values are of one version."""
    values = selection.values()
    for place, size in sizes.items():
        values[place] = _piece(selection.columns[place], size if is_read else None)
    marks = (f"CASE WHEN {_NUMBER} = 0 THEN {mark} END" for mark in selection.mark())
    selected = (
        f"{value} AS c{n}" for n, value in enumerate([_NUMBER, *selection.key_apart, *marks, *values])
    )
    numbers = ", ".join(f"({number})" for number in range(_PIECES if is_read else 1))
    return (
        f"SELECT {', '.join(selected)} FROM {selection.source} CROSS JOIN (VALUES {numbers}) AS pieces (piece) "
        f"WHERE {where.text} OPTION (FORCE ORDER)"
    )


def _piece(column: SourceColumn, size: int | None) -> str:
    """The last piece takes all the rest, so the value is whole even if it has grown. No size gives an empty one."""
    is_binary, is_narrow = column.family is Family.BINARY, column.type in CODE_PAGE_TYPES
    read_as = _read_as(column)
    if size is None:
        return f"CAST({'0x' if is_binary else repr('')} AS {read_as})"
    whole = f"CAST({plain_value(column)} AS {'varchar(max)' if is_narrow else read_as})"
    is_utf16 = not is_binary and not is_narrow
    length = size // (_PIECES * (1 + is_utf16)) + 2

    def start_of(number: str) -> str:
        start = f"{number} * {length} + 1"
        # A cut inside a surrogate pair would spoil both halves.
        is_second_half = f"{number} > 0 AND UNICODE(SUBSTRING({whole}, {start}, 1)) BETWEEN 56320 AND 57343"
        return f"({start} + CASE WHEN {is_second_half} THEN 1 ELSE 0 END)" if is_utf16 else f"({start})"

    start, end = start_of(_NUMBER), start_of(f"({_NUMBER} + 1)")
    count = f"CASE WHEN {_NUMBER} = {_PIECES - 1} THEN {_ALL_THE_REST} ELSE {end} - {start} END"
    return f"CAST(SUBSTRING({whole}, {start}, {count}) AS {read_as})"


def _read_as(column: SourceColumn) -> str:
    return "varbinary(max)" if column.family is Family.BINARY else "nvarchar(max)"
