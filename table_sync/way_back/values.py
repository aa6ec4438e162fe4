"""Turns the text of a value in Postgres into what SQL Server will hold, or says why it can't. Pure."""

import math
import re
import struct
import sys
import uuid
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Context, Decimal, InvalidOperation
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa

from table_sync.model.columns import WHOLE_RANGES, Family, SourceColumn
from table_sync.values.fit import is_padded

_PART_RANGES = {"offset": (-840, 840), "ns": (0, 900)}
_MONEY_BITS = {"smallmoney": 31, "money": 63}
_FLOAT_RANGES = {
    "real": (float(np.finfo(np.float32).tiny), float(np.finfo(np.float32).max)),
    "float": (sys.float_info.min, sys.float_info.max),
}
_EXACT = Context(prec=100)
_LONGEST_VARIANT = 4000
_UTF8 = 65001

_TIME = re.compile(r"(\d{4}-\d\d-\d\d)?[ T]?(\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?)? ?(Z|[+-]\d\d(?::\d\d)?)?")
_TIME_RANGES = {
    "datetime": (datetime(1753, 1, 1), datetime.max),
    "smalldatetime": (datetime(1900, 1, 1), datetime(2079, 6, 6, 23, 59)),
}
_ANY_DAY = "2000-01-01"
_MICROSECONDS = 1_000_000
# A datetime counts so many to the second.
_TICKS = 300

_ARROW_TYPES = {
    Family.BOOLEAN: pa.bool_(),
    Family.INTEGER: pa.int64(),
    Family.DATE: pa.date32(),
    Family.TIME: pa.time64("ns"),
    Family.TIMESTAMP: pa.timestamp("us"),
    Family.INSTANT: pa.timestamp("us", "UTC"),
    Family.BINARY: pa.large_binary(),
}


class Unfit(Exception):
    """SQL Server can't hold the value. The text says why."""


class Held(NamedTuple):
    # As the driver will read it.
    value: Any
    is_rounded: bool = False


def held_value(text: str, column: SourceColumn, zone: ZoneInfo | None, code_page: int | None) -> Held:
    """`zone` is the source's, and `code_page` the column's, unless its text is Unicode."""
    match column.family:
        case Family.BOOLEAN:
            return Held(bool(_whole(text, column)))
        case Family.INTEGER:
            return Held(_whole(text, column))
        case Family.DECIMAL:
            return Held(_decimal(text, column))
        case Family.FLOAT:
            return Held(_float(text, column))
        case Family.TEXT:
            return Held(_text(text, column, code_page))
        case Family.BINARY:
            return Held(_binary(text, column))
        case Family.UUID:
            with suppress(ValueError):
                return Held(str(uuid.UUID(text)).upper())
            raise Unfit("The text is not a UUID.")
    try:
        return _time(text, column, zone)
    except (ValueError, OverflowError):
        raise _outside(text, column) from None


def arrow_type(column: SourceColumn) -> pa.DataType:
    """One that holds what the driver reads of the column."""
    if column.family is Family.DECIMAL:
        return pa.decimal128(column.precision, column.scale)
    if column.family is Family.FLOAT:
        return pa.float32() if column.type == "real" else pa.float64()
    return _ARROW_TYPES.get(column.family or Family.TEXT, pa.large_string())


def _outside(text: str, column: SourceColumn) -> Unfit:
    return Unfit(f"{column.declared} can't hold {text[:60]}.")


def _number(text: str, column: SourceColumn) -> Decimal:
    with suppress(InvalidOperation):
        if (number := Decimal({"true": "1", "false": "0"}.get(text, text))).is_finite():
            return number
    raise _outside(text, column)


def _whole(text: str, column: SourceColumn) -> int:
    lowest, highest = _PART_RANGES[column.part] if column.part else WHOLE_RANGES[column.type]
    number = _number(text, column)
    if not lowest <= number <= highest or number != int(number) or (column.part == "ns" and number % 100):
        raise _outside(text, column)
    return int(number)


def _decimal(text: str, column: SourceColumn) -> Decimal:
    number = _number(text, column)
    if number.copy_abs() >= 10 ** (column.precision - column.scale):
        raise _outside(text, column)
    held = number.quantize(Decimal(1).scaleb(-column.scale), context=_EXACT)
    if held != number:
        raise Unfit(f"{column.declared} would round {text[:60]}.")
    if (bits := _MONEY_BITS.get(column.type)) and not -(2**bits) <= held.scaleb(column.scale) < 2**bits:
        raise _outside(text, column)
    return held if held else held.copy_abs()


def _float(text: str, column: SourceColumn) -> float:
    number = _number(text, column)
    smallest, largest = _FLOAT_RANGES[column.type]
    held = float(number)
    if column.type == "real" and math.isfinite(held):
        with suppress(OverflowError):
            [held] = struct.unpack("f", struct.pack("f", held))
    if number and not smallest <= abs(held) <= largest:
        raise _outside(text, column)
    # 0.1 has no exact float. It fits where the float is printed with the same digits.
    printed = (
        Decimal(held),
        Decimal(repr(held)),
        Decimal(str(np.float32(held))) if column.type == "real" else 0,
    )
    if number not in printed:
        raise Unfit(f"{column.declared} would round {text[:60]}.")
    return held + 0.0


def _text(text: str, column: SourceColumn, code_page: int | None) -> str:
    bare = text.rstrip(" ") if is_padded(column) else text
    size = len(bare.encode("utf-16-le")) // 2 if code_page is None else _bytes_in(bare, code_page)
    length = _LONGEST_VARIANT if column.type == "sql_variant" else column.length
    if length is not None and size > length:
        raise Unfit(f"The text takes {size:,} places, which is too long for {column.declared}.")
    return bare + " " * (length - size) if length and is_padded(column) else bare


def _bytes_in(text: str, code_page: int) -> int:
    codec = "utf-8" if code_page == _UTF8 else f"cp{code_page}"
    if text.isascii():
        return len(text)
    size = 0
    for character in text:
        data = character.encode(codec, "ignore")
        # Windows gives a byte that has no character its own number.
        is_bare_byte = "\x80" <= character <= "\x9f" and not bytes([ord(character)]).decode(codec, "ignore")
        if data.decode(codec) != character and not is_bare_byte:
            raise Unfit(f"The column's code page, {code_page}, lacks the character U+{ord(character):04X}.")
        size += len(data) or 1
    return size


def _binary(text: str, column: SourceColumn) -> bytes:
    if not re.fullmatch(r"\\x[0-9a-fA-F]*", text) or len(text) % 2:
        raise Unfit("The text is not \\x and pairs of hex digits.")
    data = bytes.fromhex(text[2:])
    if column.length is not None and len(data) > column.length:
        raise Unfit(f"The value has {len(data):,} bytes, which is too long for {column.declared}.")
    return data.ljust(column.length or 0, b"\0") if column.type == "binary" else data


def _time(text: str, column: SourceColumn, zone: ZoneInfo | None) -> Held:
    found = _TIME.fullmatch(text)
    if not found or not found[2 if column.family is Family.TIME else 1]:
        raise ValueError
    given = datetime.fromisoformat(f"{found[1] or _ANY_DAY}T{found[2] or '00:00'}{found[3] or ''}")
    is_unclear = False
    if given.tzinfo and column.family is not Family.INSTANT:
        local = given.astimezone(zone or given.tzinfo)
        # Its wall clock no longer tells which of two instants it was.
        is_unclear = local.utcoffset() != local.replace(fold=1 - local.fold).utcoffset()
        given = local.replace(tzinfo=None, fold=0)
    if column.family is Family.DATE:
        return Held(given.date(), given.time() != datetime.min.time())
    held = _rounded(given, column)
    if column.family is Family.TIME:
        return Held(held.time(), held != given)
    if column.family is Family.INSTANT:
        return Held(held.astimezone(UTC), held != given)
    earliest, latest = _TIME_RANGES.get(column.type, (datetime.min, datetime.max))
    if not earliest <= held <= latest:
        raise ValueError
    return Held(held, is_unclear or held != given)


def _rounded(given: datetime, column: SourceColumn) -> datetime:
    """To the nearest value of the type, and up from the middle."""
    second = given.replace(microsecond=0)
    if column.type in _TIME_RANGES:
        ticks = (given.microsecond * _TICKS + _MICROSECONDS // 2) // _MICROSECONDS
        held = second + timedelta(milliseconds=round(ticks * 1000 / _TICKS))
        if column.type == "datetime":
            return held
        return held.replace(second=0, microsecond=0) + timedelta(minutes=held.second >= 30)
    unit = 10 ** max(0, 6 - column.scale)
    rounded = (given.microsecond + unit // 2) // unit * unit
    is_last_day = column.family is Family.TIME or given.date() == datetime.max.date()
    # The end of a type's range is rounded down.
    if is_last_day and (given.hour, given.minute, given.second) == (23, 59, 59):
        rounded = min(rounded, _MICROSECONDS - unit)
    return second + timedelta(microseconds=rounded)
