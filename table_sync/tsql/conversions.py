"""CAST, CONVERT, and the conversions that SQL Server makes by itself."""

from dataclasses import replace
from datetime import datetime, timedelta
from decimal import Decimal

from table_sync.model.columns import WHOLE_RANGES, Family
from table_sync.tsql import constants, helpers, styles
from table_sync.tsql.spelling import bare, called, string
from table_sync.tsql.surroundings import Column, Untranslatable
from table_sync.tsql.typed import BIT, CALENDAR, DATETIME, FLOAT, INT, NULL, NUMBERS, Type, Value, type_of

_TIMES = (*CALENDAR, Family.TIME, Family.INSTANT)
_YEAR_FIRST = (None, 0, 20, 21, 23, 102, 111, 112, 120, 121, 126, 127)
_ORDERS = {
    style: "DMY" if style in (103, 104, 105) else "MDY" for style in (*_YEAR_FIRST, 101, 103, 104, 105, 110)
}


def convert(value: Value, to: Type, style: int | None = None, *, is_stored: bool = False) -> Value:
    """`is_stored` asks for what a generated column can use, though it is harder to read."""
    if value.type == NULL:
        return Value(f"NULL::{to.in_postgres}", to, held_as=to.in_postgres, is_tidy=True, is_uncollated=True)
    if to.family is Family.TEXT:
        return _to_text(value, to, style, is_stored)
    if isinstance(value.constant, str) and style in _YEAR_FIRST:
        value = constants.read_as(value.constant, to)
    if value.family is Family.TEXT and to.family in CALENDAR and style in _ORDERS:
        read = called(helpers.TIMESTAMP.sql, whole_text(value), string(_ORDERS[style]))
        return _to_time(Value(read, Type("datetime2", scale=7)), to)
    # A style says how text is read or written, and nothing else.
    if style and value.family in (Family.TEXT, Family.BINARY):
        raise _unknown(value, to, style)
    if value.type == to:
        return value
    if to.family in NUMBERS:
        return _to_number(value, to)
    if to.family in _TIMES:
        return _to_time(value, to)
    if to.family is Family.UUID and value.family is Family.TEXT:
        return Value(f"{called('left', called('ltrim', whole_text(value), string('{')), '36')}::uuid", to)
    if to.family is Family.BINARY:
        return _to_binary(value, to)
    raise _unknown(value, to)


def try_convert(value: Value, to: Type, style: int | None) -> Value:
    if value.family is not Family.TEXT or to.family is Family.TEXT:
        has_room = value.family in (Family.INTEGER, Family.DECIMAL) and to.family in (
            Family.INTEGER,
            Family.DECIMAL,
        )
        has_room &= to.precision - to.scale > value.type.precision - value.type.scale
        if has_room or value.type == to or value.family is Family.TEXT:
            return convert(value, to, style)
        raise Untranslatable(
            "rowferry translates TRY_CAST and TRY_CONVERT only of text, or to a wider number."
        )
    text = as_text(value).sql
    value = Value(text, value.type)
    if to.family in CALENDAR and style in _ORDERS:
        read = called(helpers.TRY_TIMESTAMP.sql, text, string(_ORDERS[style]))
        first = {"datetime": "1753-01-01", "smalldatetime": "1900-01-01"}.get(to.name)
        last = "2079-06-06 23:59:29" if to.name == "smalldatetime" else "9999-12-31 23:59:59.998"
        sql = _to_time(Value(read, Type("datetime2", scale=7)), to).sql
        return Value(f"CASE WHEN {read} BETWEEN '{first}' AND '{last}' THEN {sql} END" if first else sql, to)
    if to.family is Family.INTEGER:
        low, high = WHOLE_RANGES[to.name]
        form, fits = "^ *([-+]?[0-9]+)? *$", f"{_or_zero(value)}::numeric BETWEEN {low} AND {high}"
    elif to.name == "decimal":
        form = "^ *[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+) *$"
        fits = f"abs(round({text}::numeric, {to.scale})) < 1e{to.precision - to.scale}"
    elif to.family is Family.UUID:
        form, fits = "^[{]?[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}", ""
    else:
        raise _unknown(value, to, style)
    sql = convert(value, to).sql
    sql = f"CASE WHEN {fits} THEN {sql} END" if fits else sql
    return Value(f"CASE WHEN {text} COLLATE \"C\" ~ '{form}' THEN {sql} END", to)


def assigned(value: Value, to: Type, *, is_declared: bool = True) -> str:
    """For a variable, which cuts text short. With `is_declared`, Postgres knows its scale and rounds by itself."""
    if value.type == NULL:
        return "NULL"
    if value.family is to.family is Family.TEXT:
        # The variable keeps a character that the source's code page would lose.
        value = (
            replace(value, type=Type("varchar", length=value.type.length)) if not value.is_trimmed else value
        )
        to = replace(to, name=f"n{to.name.removeprefix('n')}")
    is_exact = value.family in (Family.INTEGER, to.family) and to.family in (Family.INTEGER, Family.DECIMAL)
    if is_exact and (is_declared or value.type.scale <= to.scale):
        return bare(value.sql)
    return bare(convert(value, to).sql)


def stored_in(value: Value, column: Column, *, is_declared: bool = True) -> str:
    type_ = type_of(column.source)
    if value.type == NULL:
        return "NULL"
    if type_.family is None:
        if value.type == type_:
            return value.sql
        raise Untranslatable(f"rowferry doesn't translate values of type {type_.name}.")
    if type_.family is Family.BINARY and value.family is Family.BINARY:
        return _padded_bytes(value.sql, type_)
    if type_.family is not Family.TEXT:
        return assigned(value, type_, is_declared=is_declared)
    # Text that is too long is an error on both sides, and is not cut.
    if value.family is not Family.TEXT:
        value = convert(value, replace(type_, name="n" * type_.is_unicode + "varchar"))
    if column.is_trimmed:
        return trimmed(value)
    sql = whole_text(value) if value.is_trimmed else value.sql
    if type_.is_padded and type_.length:
        fits = (value.type.length or 8001) <= type_.length
        return called("rpad", sql, str(type_.length) if fits else f"greatest({type_.length}, length({sql}))")
    return bare(sql)


def real_to_money(value: Value, to: Type) -> Value:
    """Scaled and rounded in single precision, where `convert` uses double."""
    return Value(f"(round({value.sql} * 10000::real)::numeric / 10000)::{to.in_postgres}", to)


def whole_text(value: Value) -> str:
    """As plain text, with the padding that the source has."""
    if value.is_trimmed:
        return f"rpad({value.sql}::text, {value.type.length})"
    return f"{value.sql}::text" if value.is_blind else value.sql


def trimmed(value: Value) -> str:
    """As plain text, without trailing spaces."""
    if isinstance(value.constant, str):
        return string(value.constant.rstrip(" "))
    if value.is_tidy or value.type == NULL:
        return f"{value.sql}::text" if value.is_blind else value.sql
    return called("rtrim", value.sql)


def as_text(value: Value) -> Value:
    """What a text function makes of its argument."""
    if value.family is not Family.TEXT:
        return convert(value, Type("varchar", length=41))
    if not (value.is_blind or value.is_trimmed):
        return value
    is_tidy = value.is_tidy and not value.is_trimmed
    return replace(value.picked(whole_text(value)), is_blind=False, is_trimmed=False, is_tidy=is_tidy)


def _or_zero(value: Value) -> str:
    return f"CASE WHEN length({called('btrim', value.sql)}) = 0 THEN '0' ELSE {value.sql}::text END"


def _to_number(value: Value, to: Type) -> Value:
    held_as = to.in_postgres
    if value.family is Family.TEXT:
        if to == BIT:
            word = f'lower({_or_zero(value)}) COLLATE "C"'
            return Value(f"(replace(replace({word}, 'true', '1'), 'false', '0')::numeric <> 0)", BIT)
        if to.is_money:
            raise _unknown(value, to)
        return Value(
            f"{value.sql if to.name == 'decimal' else _or_zero(value)}::{held_as}", to, held_as=held_as
        )
    if value.type.name.endswith("datetime"):
        days = Value(
            f"(extract(epoch FROM {value.sql} - timestamp '1900-01-01') / 86400)", Type("decimal", 38, 20)
        )
        return Value(
            f"{called('round', days.sql) if to.family is Family.INTEGER else days.sql}::{held_as}", to
        )
    if value.family is Family.BINARY and to.name in ("int", "bigint"):
        # The last bytes count, and the first of them has the sign.
        digits = 8 if to == INT else 16
        spelled = f"right(repeat('0', {digits}) || encode({value.sql}, 'hex'), {digits})"
        return Value(f"('x' || {spelled})::bit({4 * digits})::{held_as}", to, held_as=held_as)
    if value.family not in NUMBERS:
        raise _unknown(value, to)
    if to == BIT:
        if isinstance(value.constant, Decimal):
            return Value("true" if value.constant else "false", BIT, held_as=held_as, is_never_null=True)
        return Value(f"({value.sql} <> 0)", BIT, held_as=held_as)
    sql = f"{value.sql}::integer" if value.type == BIT else value.sql
    if to == INT and (value.type == BIT or value.held_as == held_as):
        return Value(sql, to, held_as=held_as)
    # Money is rounded to a whole number, and everything else is cut.
    if to.family is Family.INTEGER and (value.family is Family.FLOAT or value.type.name == "decimal"):
        sql = called("trunc", sql)
    elif to.family is Family.DECIMAL and value.type.name == "real":
        # Postgres would keep only six digits of a real.
        sql = f"{sql}::{FLOAT.in_postgres}"
    return Value(f"{sql}::{held_as}", to, held_as=held_as)


def _to_binary(value: Value, to: Type) -> Value:
    if value.type == INT and isinstance(value.constant, Decimal):
        # A number is padded and cut on the left.
        digits = int(value.constant).to_bytes(4, signed=True).hex()
        size = 2 * (to.length or 4)
        return replace(
            constants.binary((digits.zfill(size) if to.name == "binary" else digits)[-size:]), type=to
        )
    if value.family is not Family.BINARY:
        raise _unknown(value, to)
    fits = to.length is None or (value.type.length or 8001) <= to.length
    return Value(_padded_bytes(value.sql if fits else f"substr({value.sql}, 1, {to.length})", to), to)


def _padded_bytes(sql: str, to: Type) -> str:
    if to.name != "binary":
        return sql
    return f"({sql} || decode(repeat('00', {to.length} - length({sql})), 'hex'))"


def _to_time(value: Value, to: Type) -> Value:
    if isinstance(value.constant, Decimal) and value.type == INT and to.name.endswith("datetime"):
        try:
            return constants.moment(constants.DAY_ZERO + timedelta(days=int(value.constant)), to)
        except OverflowError:
            raise _unknown(value, to) from None
    if value.family in (Family.INTEGER, Family.DECIMAL, Family.FLOAT) and to.name.endswith("datetime"):
        moment = Value(
            f"(timestamp '1900-01-01' + {value.sql} * interval '1 day')", Type("datetime2", scale=7)
        )
        return replace(moment, type=to) if value.family is Family.INTEGER else _to_time(moment, to)
    if value.family is Family.INSTANT and to.family is Family.INSTANT:
        return _rounded(value, value.sql, to)
    if value.family is Family.TIME and to.family is Family.TIME and to.scale >= value.type.scale:
        return replace(value, type=to)
    if value.family not in CALENDAR or (value.family, to.family) == (Family.DATE, Family.TIME):
        raise _unknown(value, to)
    if to.family is Family.DATE:
        return Value(f"{value.sql}::date", to, held_as="date")
    sql = f"{value.sql}::timestamp" if value.family is Family.DATE else value.sql
    if to.name == "smalldatetime":
        return Value(f"date_trunc('minute', {sql} + interval '30 seconds')", to)
    # A datetime counts in 300ths of a second, which the target holds as milliseconds.
    if to == DATETIME and value.type.scale > 2 and not value.is_clock:
        ticks = f"round(extract(second FROM {sql}) * 300)"
        return Value(f"(date_trunc('minute', {sql}) + round({ticks} / 0.3) * interval '1 millisecond')", to)
    if value.type == DATETIME and to.scale > 3 and not value.is_clock:
        ticks = f"round(extract(second FROM {sql}) * 300)"
        sql = (
            f"(date_trunc('minute', {sql}) + round({ticks} / 300, {min(to.scale, 6)}) * interval '1 second')"
        )
    if to.family is Family.TIME:
        return Value(f"{_rounded(value, sql, Type('datetime2', scale=to.scale)).sql}::time", to)
    return _rounded(value, f"({sql} AT TIME ZONE 'UTC')" if to.family is Family.INSTANT else sql, to)


def _rounded(value: Value, sql: str, to: Type) -> Value:
    if to.scale < min(value.type.scale, 6):
        # A cast would round a half downwards before the year 2000.
        unit, origin = 10 ** (6 - to.scale), constants.moment(datetime.min, to).sql
        half = f"interval '{unit // 2} microseconds'"
        sql = f"date_bin('{unit} microseconds', {sql} + {half}, {origin})"
    return Value(sql, to, is_clock=value.is_clock)


def _to_text(value: Value, to: Type, style: int | None, is_stored: bool) -> Value:
    sql, longest = _spelled(value, to, style, is_stored)
    is_whole = to.length is None or (longest is not None and longest <= to.length)
    if not is_whole:
        if value.family is Family.INTEGER and value.type.name != "bigint" and not to.is_unicode:
            sql = f"CASE WHEN length({sql}) > {to.length} THEN '*' ELSE {sql} END"
        elif value.family in (Family.INTEGER, Family.DECIMAL, Family.UUID):
            # SQL Server raises an error. So does this function, which a cast would call to cut the text.
            sql = f'pg_catalog."varchar"({sql}, {to.length} + 4, false)::text'
        else:
            sql = called("left", sql, str(to.length))
    if to.is_padded and not (value.type.is_padded and value.type.length == to.length):
        return Value(called("rpad", sql, str(to.length)), to, collation=value.collation)
    if value.family is not Family.TEXT:
        return Value(sql, to, is_tidy=is_whole or value.family not in _TIMES, is_uncollated=True)
    kept = as_text(value)
    return replace(kept, type=to) if is_whole else replace(kept.picked(sql), type=to, is_tidy=False)


def _spelled(value: Value, to: Type, style: int | None, is_stored: bool) -> tuple[str, int | None]:
    """The value's text, and how long that can be."""
    type_ = value.type
    if value.family is Family.TEXT:
        is_ascii = isinstance(value.constant, str) and value.constant.isascii()
        if type_.is_unicode and not to.is_unicode and not is_ascii:
            raise Untranslatable("Converting Unicode text to a code page replaces characters.")
        return whole_text(value), type_.length
    if value.family in (*CALENDAR, Family.TIME):
        if pattern := styles.pattern_of(type_, style):
            return styles.written(value, pattern, is_stored=is_stored), styles.length_of(pattern)
    elif type_ == BIT:
        return f"{value.sql}::integer::text", 1
    elif value.family is Family.INTEGER:
        return f"{value.sql}::text", type_.precision + (type_.name != "tinyint")
    elif value.family is Family.DECIMAL and not (type_.is_money and style not in (None, 0, 2, 126)):
        scale = 2 if type_.is_money and not style else type_.scale
        return f"{called('round', value.sql, str(scale))}::text", type_.precision + 3
    elif value.family is Family.UUID:
        return f"upper({value.sql}::text)", 36
    elif value.family is Family.BINARY and style in (1, 2):
        digits = f"upper(encode({value.sql}, 'hex'))"
        return f"('0x' || {digits})" if style == 1 else digits, type_.length and 2 * type_.length + 2
    raise _unknown(value, to, style)


def _unknown(value: Value, to: Type, style: int | None = None) -> Untranslatable:
    styled = "" if style is None else f" in style {style}"
    return Untranslatable(
        f"rowferry doesn't translate a conversion from {value.type.name} to {to.name}{styled}."
    )
