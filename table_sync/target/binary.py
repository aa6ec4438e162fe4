"""Postgres's binary COPY format, built from whole columns with no Python object per value."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from table_sync.model.keys import raw_bytes

Numbers = np.ndarray[Any, np.dtype[Any]]

_HEADER = b"PGCOPY\n\xff\r\n\0" + bytes(8)
_TRAILER = b"\xff\xff"
# Small enough that Postgres works on one slice while the next is built.
_SLICE_BYTES = 2**20
# Postgres counts from 2000, Arrow from 1970.
_EPOCH_DAYS = 10_957
_EPOCHS = {"date": _EPOCH_DAYS, **dict.fromkeys(("timestamp", "timestamptz"), _EPOCH_DAYS * 86_400_000_000)}
_JSONB_VERSION = b"\x01"
_NEGATIVE = 0x4000
_BYTES = pa.large_binary()


def encode(rows: pa.RecordBatch, types: Sequence[str]) -> Iterator[bytes | memoryview]:
    """A whole COPY stream, in pieces. `types` names each column's Postgres type."""
    yield _HEADER
    step = max(1, len(rows) * _SLICE_BYTES // max(rows.nbytes, 1))
    for start in range(0, len(rows), step):
        yield _encode_rows(rows.slice(start, step), types).data
    yield _TRAILER


def _encode_rows(rows: pa.RecordBatch, types: Sequence[str]) -> Numbers:
    count = len(rows)
    pieces: list[pa.Array] = []
    # Neighbouring fields of fixed width are laid side by side, which leaves few pieces to join.
    fixed = [np.full((count, 1), len(types), ">i2")]
    for values, type_name in zip(rows.columns, types, strict=True):
        if values.type in (pa.large_string(), _BYTES):
            payload = values.cast(_BYTES)
            if type_name == "jsonb":
                payload = _joined([pa.scalar(_JSONB_VERSION, _BYTES), payload], "emit_null")
        else:
            field = _fixed_width(values, type_name)
            if not values.null_count:
                fixed += [np.full((count, 1), field[0].nbytes, ">i4"), field]
                continue
            payload = _as_binary(field, pa.array(values.is_valid().to_numpy(False)).buffers()[1])
        fixed.append(pc.binary_length(payload).fill_null(-1).to_numpy().astype(">i4").reshape(count, 1))
        pieces += [_as_binary(_side_by_side(fixed)), payload]
        fixed = []
    if fixed:
        pieces.append(_as_binary(_side_by_side(fixed)))
    return raw_bytes(pieces[0] if len(pieces) == 1 else _joined(pieces, "replace"))


def _fixed_width(values: pa.Array, type_name: str) -> Numbers:
    """One row of big-endian numbers per value. Where a value is null, its row holds anything."""
    if type_name == "numeric":
        return _numeric(values)
    if type_name == "bool":
        values = values.cast(pa.uint8())
    if type_name == "uuid":
        return _slots(values, "u1", 16)
    width = values.type.byte_width
    numbers = _slots(values, f"i{width}", 1)
    return (numbers - _EPOCHS[type_name] if type_name in _EPOCHS else numbers).astype(f">i{width}")


def _numeric(values: pa.Array) -> Numbers:
    """Four header words, then digits in base 10,000. Postgres strips the zeros at either end."""
    scale = values.type.scale
    if values.null_count:
        values = values.fill_null(pa.scalar(Decimal(0), values.type))
    is_negative = _slots(values, "i8", 2)[:, 1] < 0
    magnitude = pc.abs(values)
    low, high = _slots(magnitude, "u8", 2).T
    limbs = list(_slots(magnitude, "u4", 4).T[::-1].astype(np.uint64)) if high.any() else [low.copy()]
    digits = []
    if spare := scale % 4:
        digits.append(_divide(limbs, 10**spare) * 10 ** (4 - spare))
    while not digits or any(limb.any() for limb in limbs):
        digits.append(_divide(limbs, 10_000))
    words = np.empty((len(values), 4 + len(digits)), ">u2")
    weight = len(digits) - (scale + 3) // 4 - 1
    words[:, :4] = (len(digits), weight & 0xFFFF, 0, scale)
    words[:, 2] = is_negative * _NEGATIVE
    for place, digit in enumerate(digits, 1):
        words[:, -place] = digit
    return words


def _divide(limbs: list[Numbers], divisor: int) -> Numbers:
    """Long division in place, most significant limb first. Returns the remainders."""
    remainder: Any = np.uint64(0)
    for position, limb in enumerate(limbs):
        dividend = limb + (remainder << np.uint64(32))
        limbs[position] = dividend // np.uint64(divisor)
        remainder = dividend - limbs[position] * np.uint64(divisor)
    return np.asarray(remainder)


def _slots(values: pa.Array, item: str, per_value: int) -> Numbers:
    start = values.offset * values.type.byte_width
    return np.frombuffer(values.buffers()[1], item, len(values) * per_value, start).reshape(-1, per_value)


def _side_by_side(fields: Sequence[Numbers]) -> Numbers:
    # As one opaque item, a field is copied whole and not byte by byte.
    items = [field.view(f"V{field[0].nbytes}").ravel() for field in fields]
    rows = np.empty(len(items[0]), [("", item.dtype) for item in items])
    for name, item in zip(rows.dtype.names or (), items, strict=True):
        rows[name] = item
    return rows.view(np.uint8).reshape(len(rows), -1)


def _as_binary(rows: Numbers, validity: pa.Buffer | None = None) -> pa.Array:
    width = rows[0].nbytes
    offsets = np.arange(0, (len(rows) + 1) * width, width, dtype=np.int64)
    buffers = [validity, pa.py_buffer(offsets), pa.py_buffer(rows.view(np.uint8))]
    return pa.Array.from_buffers(_BYTES, len(rows), buffers)


def _joined(pieces: Sequence[pa.Array], nulls: str) -> pa.Array:
    return pc.binary_join_element_wise(*pieces, pa.scalar(b"", _BYTES), null_handling=nulls)
