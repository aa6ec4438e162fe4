"""Writes the tokens of a reply."""

import struct
from collections.abc import Sequence
from itertools import chain, repeat

from demo_stack.standin.catalog import SQL_SERVER_2022
from demo_stack.standin.errors import SqlError
from demo_stack.standin.sqltypes import DEFAULT_COLLATION, SqlType
from demo_stack.standin.tds.channel import Channel
from demo_stack.standin.tds.columns import WireColumn, wire_collation, wire_column

SELECT, INSERT, DELETE, UPDATE = 0xC1, 0xC3, 0xC4, 0xC5

_DONE, _DONE_PROCEDURE, _DONE_IN_PROCEDURE = 0xFD, 0xFE, 0xFF
_MORE, _FAILED, _COUNTED, _CANCELLED = 0x01, 0x02, 0x10, 0x20
_TRANSACTION_ID = b"\x08" + (1).to_bytes(8, "little")
_SEVERITIES = {102: 15, 229: 14, 1205: 13, 2627: 14, 4060: 11, 18456: 14}


def _version(major: int) -> bytes:
    return struct.pack(">BBH", major, 0, 1000)


def prelogin(encrypt: bool) -> bytes:
    options = [_version(SQL_SERVER_2022) + b"\0\0", bytes([encrypt]), b"\0", b"", b"\0"]
    offset = 5 * len(options) + 1
    table = b""
    for number, option in enumerate(options):
        table += struct.pack(">BHH", number, offset, len(option))
        offset += len(option)
    return table + b"\xff" + b"".join(options)


def _text(text: str, width: int = 1) -> bytes:
    raw = text.encode("utf-16-le", "surrogatepass")
    return (len(raw) // 2).to_bytes(width, "little") + raw


class Reply:
    def __init__(self, channel: Channel) -> None:
        self.in_procedure = False
        self._channel = channel
        self._unsent = b""
        # Held back, because it has to say whether more follows.
        self._done: tuple[int, int, int, int] | None = None
        self._columns: list[WireColumn] = []

    def logged_in(self, database: str, version: int, packet_size: int) -> None:
        self.database_changed(database)
        self._changed(7, b"\x05" + wire_collation(DEFAULT_COLLATION))
        self._changed(2, _text("us_english"))
        self._token(0xAD, b"\x01\x74\0\0\x04" + _text("Microsoft SQL Server") + _version(version))
        self._changed(4, _text(str(packet_size)), _text("4096"))

    def database_changed(self, name: str) -> None:
        self._changed(1, _text(name))

    def transaction_began(self) -> None:
        self._changed(8, _TRANSACTION_ID)

    def transaction_ended(self, *, committed: bool) -> None:
        self._changed(9 if committed else 10, b"\0", _TRANSACTION_ID)

    def session_was_reset(self) -> None:
        self._changed(18, b"\0")

    def columns(self, columns: Sequence[tuple[str, SqlType]]) -> None:
        self._columns = [wire_column(type_) for _, type_ in columns]
        described = (
            struct.pack("<IH", 80 * (type_.name == "timestamp"), 1) + wire.description + _text(name)
            for (name, type_), wire in zip(columns, self._columns, strict=True)
        )
        self._write(struct.pack("<BH", 0x81, len(columns)) + b"".join(described))

    def rows(self, rows: Sequence[Sequence[object]]) -> None:
        """Values beyond the announced columns are left out."""
        encoded = [
            [null if value is None else encode(value) for value in values]
            for (_, encode, null), values in zip(self._columns, zip(*rows, strict=True), strict=False)
        ]
        self._write(b"".join(chain.from_iterable(zip(repeat(b"\xd1"), *encoded))))

    def statement_done(self, command: int, count: int | None) -> None:
        self._hold_done(0 if count is None else _COUNTED, command, count or 0)

    def error(self, error: SqlError, *, is_last: bool = True) -> None:
        head = struct.pack("<iBB", error.number, 1, _SEVERITIES.get(error.number, 16))
        self._token(0xAA, head + _text(str(error)[:2000], 2) + _text("stand-in") + b"\0\x01\0\0\0")
        if is_last:
            self._hold_done(_FAILED)

    def procedure_done(self, handle: int | None, *, failed: bool) -> None:
        self._write(b"\x79\0\0\0\0")
        if handle is not None:
            self._write(b"\xac\0\0\0\x01\0\0\0\0\0\0\x26\x04\x04" + struct.pack("<i", handle))
        self._done = (_DONE_PROCEDURE, _FAILED if failed else 0, 0xE0, 0)

    def cancelled(self) -> None:
        self._hold_done(_CANCELLED)

    def finish(self) -> None:
        self._channel.send(self._unsent + struct.pack("<BHHQ", *(self._done or (_DONE, 0, 0, 0))))
        self._unsent, self._done = b"", None

    def _hold_done(self, status: int, command: int = 0, count: int = 0) -> None:
        self._write(b"")
        self._done = (_DONE_IN_PROCEDURE if self.in_procedure else _DONE, status, command, count)

    def _changed(self, what: int, new: bytes, old: bytes = b"\0") -> None:
        self._token(0xE3, bytes([what]) + new + old)

    def _token(self, token: int, body: bytes) -> None:
        self._write(struct.pack("<BH", token, len(body)) + body)

    def _write(self, tokens: bytes) -> None:
        if self._done:
            token, status, command, count = self._done
            self._unsent += struct.pack("<BHHQ", token, status | _MORE, command, count)
            self._done = None
        self._unsent += tokens
        if len(self._unsent) > self._channel.packet_size:
            self._unsent = self._channel.send(self._unsent, more=True)
