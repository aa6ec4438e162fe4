"""Each type's description and values, as they go to the client."""

import struct
import uuid
from collections.abc import Callable
from typing import Any, NamedTuple

from demo_stack.standin.errors import unsupported
from demo_stack.standin.sqltypes import (
    DAYS_BEFORE_1900,
    DEFAULT_COLLATION,
    KINDS,
    LEGACY_LARGE,
    MAX,
    TICKS_PER_DAY,
    TICKS_PER_MINUTE,
    SqlType,
    code_units,
    language_of,
    sql_type,
)

Encode = Callable[[Any], bytes]


class WireColumn(NamedTuple):
    description: bytes
    encode: Encode
    null: bytes = b"\0"


def wire_collation(collation: str) -> bytes:
    sort_order = 52 if collation.lower() == DEFAULT_COLLATION.lower() else 0
    return struct.pack("<HHB", language_of(collation).locale_id, 0xD0, sort_order)


def wire_column(type_: SqlType) -> WireColumn:
    size = type_.size
    match type_.family:
        case "integer" | "null":
            code = 0x68 if type_.name == "bit" else 0x26
            return _packed(code, size, {1: "B", 2: "h", 4: "i", 8: "q"}[size])
        case "float":
            return _packed(0x6D, size, "f" if size == 4 else "d")
        case "money":
            return WireColumn(bytes([0x6E, size]), _small_money if size == 4 else _money)
        case "decimal":
            description = bytes([KINDS[type_.name].type_id, size, type_.precision, type_.scale])
            return WireColumn(description, _decimal(size))
        case "guid":
            return WireColumn(b"\x24\x10", lambda text: b"\x10" + uuid.UUID(text).bytes_le)
        case "moment":
            return _moment(type_)
        case "text" | "binary":
            return _string(type_)
        case "xml":
            return WireColumn(b"\xf1\0", lambda text: _chunked(_utf16(text)), b"\xff" * 8)
    raise unsupported(f"{type_.name} in a result; convert it to text")


def _packed(code: int, size: int, layout: str) -> WireColumn:
    pack = struct.Struct(f"<B{layout}").pack
    return WireColumn(bytes([code, size]), lambda number: pack(size, number))


def _small_money(text: str) -> bytes:
    return struct.pack("<Bi", 4, int(text.replace(".", "")))


def _money(text: str) -> bytes:
    return struct.pack("<BiI", 8, *divmod(int(text.replace(".", "")), 1 << 32))


def _decimal(size: int) -> Encode:
    negative, positive = bytes([size, 0]), bytes([size, 1])

    def encode(text: str) -> bytes:
        digits = int(text.replace(".", ""))
        return (negative if digits < 0 else positive) + abs(digits).to_bytes(size - 1, "little")

    return encode


def _moment(type_: SqlType) -> WireColumn:
    size = type_.size
    length = bytes([size])
    unit: int = 10 ** (7 - type_.scale)
    time_bits = 8 * sql_type("time", type_.scale).size

    def date(ticks: int) -> bytes:
        return length + (ticks // TICKS_PER_DAY).to_bytes(3, "little")

    def smalldatetime(ticks: int) -> bytes:
        days, time = divmod(ticks, TICKS_PER_DAY)
        return struct.pack("<BHH", 4, days - DAYS_BEFORE_1900, time // TICKS_PER_MINUTE)

    def datetime(ticks: int) -> bytes:
        days, time = divmod(ticks, TICKS_PER_DAY)
        return struct.pack("<BiI", 8, days - DAYS_BEFORE_1900, (time * 3 + 50_000) // 100_000)

    def time_and_date(ticks: int) -> bytes:
        days, time = divmod(ticks, TICKS_PER_DAY)
        return length + (days << time_bits | time // unit).to_bytes(size, "little")

    def datetimeoffset(text: str) -> bytes:
        ticks, offset = text.split(".")
        return time_and_date(int(ticks))[:-2] + struct.pack("<h", int(offset) - 1000)

    if type_.name == "date":
        return WireColumn(b"\x28", date)
    if type_.name in ("datetime", "smalldatetime"):
        return WireColumn(bytes([0x6F, size]), datetime if size == 8 else smalldatetime)
    encode = datetimeoffset if type_.name == "datetimeoffset" else time_and_date
    return WireColumn(bytes([KINDS[type_.name].type_id, type_.scale]), encode)


def _utf16(text: str) -> bytes:
    return code_units(text).encode("utf-16-le", "surrogatepass")


def _chunked(raw: bytes) -> bytes:
    return struct.pack("<QI", len(raw), len(raw)) + (raw + b"\0\0\0\0" if raw else b"")


def _string(type_: SqlType) -> WireColumn:
    code = bytes([KINDS["binary" if type_.name == "timestamp" else type_.name].type_id])
    collation = wire_collation(type_.collation) if type_.family == "text" else b""
    language = language_of(type_.collation)

    def in_code_page(text: str) -> bytes:
        return text.encode() if text.isascii() else language.encode(code_units(text))

    raw: Encode = bytes if type_.family == "binary" else _utf16 if type_.is_unicode else in_code_page

    def short(value: object) -> bytes:
        encoded = raw(value)
        return len(encoded).to_bytes(2, "little") + encoded

    def behind_a_pointer(value: object) -> bytes:
        encoded = raw(value)
        return b"\x10" + bytes(24) + len(encoded).to_bytes(4, "little") + encoded

    if type_.name in LEGACY_LARGE:
        nameless_table = b"\x01\0\0"
        limit = struct.pack("<i", 2**31 - 1 - type_.is_unicode)
        return WireColumn(code + limit + collation + nameless_table, behind_a_pointer)
    if type_.length == MAX:
        return WireColumn(code + b"\xff\xff" + collation, lambda value: _chunked(raw(value)), b"\xff" * 8)
    return WireColumn(code + struct.pack("<H", type_.size) + collation, short, b"\xff\xff")
