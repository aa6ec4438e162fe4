"""A row's digest: 56 bits that change with any value. The record stores them, so they must stay as they are."""

from collections.abc import Sequence
from typing import NamedTuple

from table_sync.model.columns import Family, SourceColumn
from table_sync.model.groups import groups_of
from table_sync.source.expressions import column_reference, plain_value

_CONCAT_ARGUMENTS = 90
_HASHED_BEFORE_2016 = 8000
# With its number, a piece is as much as such a server hashes.
_PIECE_BYTES = _HASHED_BEFORE_2016 - 8
# No number, time or UUID has longer text, with the separators and the length that go with a value.
_CHARACTERS_PER_VALUE = 50
_TEN = "(VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9))"
# Enough for a million pieces, which is more than the largest value has.
_PLACES = [10**place for place in range(6)]


class RowDigest(NamedTuple):
    expression: str
    # What has to follow the table in FROM.
    applied: str = ""


def row_digest(columns: Sequence[SourceColumn], *, is_before_2016: bool) -> RowDigest:
    """CHECKSUM would miss letter case, spaces and swaps. A time's parts are in its own text already."""
    own = [column for column in columns if column.part is None]
    if not is_before_2016 or _always_fits(own):
        return RowDigest(_hashed(_joined([_pieces(column, is_before_2016) for column in own])))
    # SUM takes no subquery, so each long hash gets a name in FROM.
    applied, pieces = "", []
    for place, column in enumerate(own):
        if column.family is Family.BINARY and column.is_unbounded:
            applied += _hashed_in_pieces(column_reference(column), f"binary{place}")
            pieces.append([f"binary{place}.digest"])
        else:
            pieces.append(_pieces(column, is_before_2016))
    return RowDigest("whole.digest", applied + _hashed_in_pieces(_joined(pieces), "whole"))


def _always_fits(columns: Sequence[SourceColumn]) -> bool:
    if any(c.is_unbounded or (c.family is Family.TEXT and c.length is None) for c in columns):
        return False
    lengths = (column.length or 0 for column in columns if column.family is Family.TEXT)
    return 2 * (sum(lengths) + _CHARACTERS_PER_VALUE * len(columns)) <= _HASHED_BEFORE_2016


def _pieces(column: SourceColumn, is_before_2016: bool) -> list[str]:
    """CONCAT turns NULL into nothing, so no other value may come out empty."""
    reference = column_reference(column)
    match column.family:
        case Family.TEXT:
            text = f"CAST({plain_value(column, is_before_2016=is_before_2016)} AS nvarchar(max))"
            return [f"DATALENGTH({text})", "':'", f"{text} COLLATE DATABASE_DEFAULT"]
        case Family.BINARY:
            return [_hashed(f"CAST({reference} AS varbinary(max))")]
        case Family.FLOAT:
            return [f"CAST(CAST(CAST({reference} AS float) AS varbinary(8)) AS bigint)"]
        case Family.TIMESTAMP if column.type != "datetime2":
            return [f"CAST({reference} AS datetime2(3))"]
        case Family.DECIMAL if column.type.endswith("money"):
            return [f"CAST({reference} AS decimal(19,4))"]
    return [reference]


def _joined(values: Sequence[Sequence[str]]) -> str:
    pieces = [piece for value in values for piece in (*value, "'|'")]
    # Side by side rather than one inside the other, as the server limits how deep an expression is.
    while len(pieces) > _CONCAT_ARGUMENTS:
        pieces = [_concat(group) for group in groups_of(pieces, _CONCAT_ARGUMENTS)]
    return _concat(pieces)


def _concat(pieces: Sequence[str]) -> str:
    # Without a (max) argument, CONCAT cuts its result off at 8,000 bytes.
    return f"CONCAT(CAST(N'' AS nvarchar(max)), {', '.join(pieces)})"


def _hashed(expression: str) -> str:
    return f"CAST(CAST(HASHBYTES('MD5', {expression}) AS varbinary(7)) AS bigint)"


def _hashed_in_pieces(expression: str, name: str) -> str:
    """Names `name.digest`: the usual one up to 8,000 bytes, and beyond that the sum over numbered pieces."""
    data = f"{name}_bytes.data"
    numbers = _numbers_up_to(f"DATALENGTH({data}) / {_PIECE_BYTES}")
    part = f"SUBSTRING({data}, n * {_PIECE_BYTES} + 1, {_PIECE_BYTES})"
    piece = f"CAST(n AS binary(8)) + CAST({part} AS varbinary({_PIECE_BYTES}))"
    pieces = f"SELECT {_hashed(piece)} AS digest FROM ({numbers}) AS numbers"
    total = f"SELECT CAST(SUM(CAST(digest AS decimal(38,0))) % {2**56} AS bigint) FROM ({pieces}) AS pieces"
    short = _hashed(f"SUBSTRING({data}, 1, {_HASHED_BEFORE_2016})")
    return (
        f" CROSS APPLY (SELECT CAST({expression} AS varbinary(max)) AS data) AS {name}_bytes"
        f" CROSS APPLY (SELECT CASE WHEN DATALENGTH({data}) > {_HASHED_BEFORE_2016} THEN ({total})"
        f" ELSE {short} END AS digest) AS {name}"
    )


def _numbers_up_to(last: str) -> str:
    """From 0, as `n`. Each digit is limited by itself too, so that a short value costs few rows."""
    digits = " CROSS JOIN ".join(f"{_TEN} AS by{place} (digit)" for place in _PLACES)
    terms = [f"by{place}.digit * {place}" for place in _PLACES]
    limits = " AND ".join(f"{term} <= {last}" for term in [*terms, " + ".join(terms)])
    return f"SELECT CAST({' + '.join(terms)} AS bigint) AS n FROM {digits} WHERE {limits}"
