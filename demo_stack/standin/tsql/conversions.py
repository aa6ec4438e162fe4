"""CAST, CONVERT and implicit conversion, and how values compare."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from demo_stack.standin.errors import SqlError, unsupported
from demo_stack.standin.sqltypes import (
    BIGINT,
    DAYS_BEFORE_1900,
    DEFAULT_COLLATION,
    INT,
    KINDS,
    LEGACY_LARGE,
    MAX,
    NULL,
    NVARCHAR_MAX,
    PRECEDENCE,
    SCALED_MOMENTS,
    TICKS_PER_DAY,
    Language,
    SqlType,
    Value,
    language_of,
    literal,
    sql_type,
    stored_text,
)
from demo_stack.standin.tsql.moments import moment_as_binary, moment_as_text, to_moment

LINGUISTIC = 'COLLATE "und-x-icu"'

_VARIANT_BASES = [
    sql_type(name, *arguments)
    for name, kind in KINDS.items()
    if kind.family in ("text", "binary", "guid", "integer", "money", "decimal", "float", "moment")
    and name not in (*LEGACY_LARGE, "timestamp")
    for arguments in ([(scale,) for scale in range(8)] if name in SCALED_MOMENTS else [()])
]


def convert(value: Value, to: SqlType, style: int | None = None) -> Value:
    """As CAST does: text and bytes that are too long are cut."""
    if value.type == NULL:
        return Value(literal(None, to), to)
    if value.type == to and to.family != "decimal":
        return value
    if value.type.family == "variant":
        return Value(_from_variant(value, to, style), to)
    converted = _CONVERTERS[to.family](value, to, style)
    if converted is None:
        raise unsupported(f"a conversion from {value.type.name} to {to.name}")
    return Value(converted, to)


def assign(value: Value, to: SqlType) -> Value:
    """As storing in a column does: text and bytes that are too long are an error."""
    if value.type.family == "text" and to.family == "binary":
        raise SqlError(257, f"Implicit conversion from {value.type.name} to {to.name} is not allowed.")
    if value.type.family == to.family and to.length > 0 and not 0 < value.type.length <= to.length:
        fitting = value.type.with_length(to.length) if not value.type.is_padded else value.type
        value = Value(f"tsql.fit({value.sql}, {to.length})", fitting)
    return convert(value, to)


def common_type(types: Sequence[SqlType]) -> SqlType:
    """The type that CASE, UNION and comparisons bring their operands to."""
    highest = max(types, key=lambda type_: (PRECEDENCE[type_.name], type_.scale))
    if highest.family == "decimal":
        exact = [type_ for type_ in types if type_.is_number]
        whole_digits = max(type_.precision - type_.scale for type_ in exact)
        scale = min(max(type_.scale for type_ in exact), 38 - whole_digits)
        return sql_type(highest.name, whole_digits + scale, scale)
    if highest.family in ("text", "binary"):
        lengths = [type_.length for type_ in types]
        collations = [type_.collation for type_ in types if type_.collation != DEFAULT_COLLATION]
        longest = MAX if MAX in lengths else min(max(lengths), 4000 if highest.is_unicode else 8000)
        return replace(highest, length=longest, collation=collations[0] if collations else DEFAULT_COLLATION)
    return highest


def unified(values: Sequence[Value]) -> list[Value]:
    type_ = common_type([value.type for value in values])
    return [convert(value, type_) for value in values]


def comparable(values: Sequence[Value], *, ordered: bool) -> list[str]:
    """Expressions that compare in Postgres as the values do in SQL Server."""
    type_ = common_type([value.type for value in values])
    key = order_key if ordered else equality_key
    # Postgres compares these without a cast, and so keeps using its indexes.
    native: tuple[str, ...] = (
        ("integer", "money", "decimal") if type_.family != "float" and type_.is_number else ()
    )
    if type_.family == "text":
        type_ = replace(NVARCHAR_MAX, collation=type_.collation)
    elif type_.family == "binary":
        native = ("binary",)
    return [value.sql if value.type.family in native else key(convert(value, type_)) for value in values]


def equality_key(value: Value) -> str:
    type_ = value.type
    if type_.name in (*LEGACY_LARGE, "xml", "geometry", "geography"):
        raise SqlError(306, f"The {type_.name} data type cannot be compared or sorted.")
    if type_.family == "text":
        rules = type_.collation.lower().split("_")
        if rules[-1].startswith("bin"):
            return f'(rtrim({value.sql}) COLLATE "C")'
        trimmed = f"rtrim({value.sql}) {LINGUISTIC}"
        return f"lower({trimmed})" if "ci" in rules else f"({trimmed})"
    return f"floor({value.sql})" if type_.name == "datetimeoffset" else value.sql


def order_key(value: Value) -> str:
    return f"tsql.guid_order({value.sql})" if value.type.family == "guid" else equality_key(value)


def after_colon(value: Value) -> str:
    """The payload of a sql_variant or of a spatial value."""
    return f"regexp_replace({value.sql}, '^[^:]*:', '')"


def _to_integer(value: Value, to: SqlType, _: int | None) -> str | None:
    sql, family = value.sql, value.type.family
    if family == "binary":
        digits = f"right('0000000000000000' || encode({sql}, 'hex'), {2 * to.size})"
        sql = f"('x' || {digits})::bit({8 * to.size})::{'bigint' if to == BIGINT else 'integer'}"
        sql = f"({sql} << 16 >> 16)" if to.name == "smallint" else sql
    elif family == "text" and to.name == "bit":
        sql = f"replace(replace(lower({sql}), 'true', '1'), 'false', '0')::numeric"
    elif family in ("decimal", "float") and to.name != "bit":
        sql = f"trunc(({sql})::{value.type.postgres})"
    elif family != "text" and not value.type.is_number:
        return None
    if to.name == "bit":
        return f"({sql} <> 0)::integer::smallint"
    sql = f"({sql})::{to.postgres}"
    return f"tsql.in_range({sql}, 0, 255, 220, 'tinyint')" if to.name == "tinyint" else sql


def _to_fraction(value: Value, to: SqlType, _: int | None) -> str | None:
    if not value.type.is_number and value.type.family != "text":
        return None
    if to.family == "float":
        return f"({value.sql})::{to.postgres}"
    # Straight to numeric, Postgres would keep 15 digits of a float.
    every_digit = "::float8::text" if value.type.family == "float" else ""
    sql = f"({value.sql}){every_digit}::numeric({to.precision}, {to.scale})"
    if to.family == "money":
        limit = 2 ** (8 * to.size - 1)
        return f"tsql.in_range({sql}, {-limit}e-4, {limit - 1}e-4, 8115, '{to.name}')"
    return sql


@cache
def _outside_code_page(language: Language) -> str:
    return literal(stored_text(f"[^\0\x01-\x7f{language.upper_half}]"))


def _to_text(value: Value, to: SqlType, style: int | None) -> str | None:
    source = value.type
    sql = _as_text(value, to, style)
    if sql is None:
        return None
    language = language_of(to.collation)
    may_hold_more = source.is_unicode or language_of(source.collation) != language
    if not to.is_unicode and (may_hold_more or source.family in ("xml", "variant")):
        sql = f"regexp_replace({sql}, {_outside_code_page(language)}, '?', 'g')"
    if source.is_number and to.length != MAX:
        sql = f"tsql.fit({sql}, {to.length})"
    if to.is_padded:
        return f"rpad({sql}, {to.length})"
    fits = (
        to.length == MAX or source.is_number or (source.family == "text" and 0 < source.length <= to.length)
    )
    return sql if fits else f"left({sql}, {to.length})"


def _as_text(value: Value, to: SqlType, style: int | None) -> str | None:
    sql = value.sql
    match value.type.family, style or 0:
        case "text" | "xml", _:
            return sql
        case "integer" | "decimal", _:
            return f"({sql})::text"
        case "money", 0 | 2 | 126:
            return f"round({sql}, {4 if style else 2})::text"
        case "float", 0:
            return f"tsql.short_float_text({sql})"
        case "float", 1 | 2 | 3 | 126:
            return f"tsql.float_text({sql}, { {1: 8, 3: 17}.get(style or 0, 16) })"
        case "guid", _:
            return f"upper(({sql})::text)"
        case "moment", _:
            return moment_as_text(value, style)
        case "binary", 0 if to.is_unicode:
            return f"tsql.from_utf16({sql})"
        case "binary", 0:
            return f"tsql.decoded({sql}, {literal(language_of(to.collation).upper_half)})"
        case "binary", 1 | 2:
            return f"('{'0x' if style == 1 else ''}' || upper(encode({sql}, 'hex')))"
        case "clr", _:
            return sql if value.type.name == "hierarchyid" else after_colon(value)
    return None


def _to_binary(value: Value, to: SqlType, style: int | None) -> str | None:
    sql, source = value.sql, value.type
    match source.family:
        case "binary":
            pass
        case "text" if style in (1, 2):
            sql = f"decode(substr({sql}, {3 if style == 1 else 1}), 'hex')"
        case "text" | "xml" if source.is_unicode or source.family == "xml":
            sql = f"tsql.to_utf16({sql})"
        case "text":
            sql = f"tsql.encoded({sql}, {literal(language_of(source.collation).upper_half)})"
        case "guid":
            sql = f"tsql.guid_bytes({sql})"
        case "moment":
            sql = moment_as_binary(value)
        case "decimal":
            digits = f"abs({sql}) * 1e{source.scale}"
            head = f"{literal(bytes([source.precision, source.scale, 0, 0]), to)}, 3, ({sql} >= 0)::integer"
            words = f"1 + {' + '.join(f'({digits} >= {2**bits})::integer' for bits in (32, 64, 96))}"
            sql = f"(set_byte({head}) || tsql.little_endian({digits}, 4 * ({words})))"
        case "integer" | "money" | "float":
            scaled = f"int8send((({sql})::numeric * 1e{source.scale})::bigint)"
            sent = f"float{source.size}send({sql})" if source.family == "float" else scaled
            size = to.length if to.is_padded or 0 < to.length < source.size else source.size
            return f"tsql.last_bytes(tsql.zeros({size}) || tsql.last_bytes({sent}, {source.size}), {size})"
        case _:
            return None
    if to.is_padded:
        sql = f"{sql} || tsql.zeros({to.length})"
    return sql if to.length == MAX else f"substr({sql}, 1, {to.length})"


def _to_moment(value: Value, to: SqlType, _: int | None) -> str | None:
    if value.type.family == "integer" and to.name in ("datetime", "smalldatetime"):
        ticks = f"(({convert(value, INT).sql} + {DAYS_BEFORE_1900}) * {TICKS_PER_DAY})"
        value = Value(ticks, sql_type("date"))
    return to_moment(value, to)


def _to_guid(value: Value, to: SqlType, _: int | None) -> str | None:
    return f"({value.sql})::uuid" if value.type.family == "text" else None


def _to_opaque(value: Value, to: SqlType, _: int | None) -> str | None:
    if value.type.family != "text":
        return None
    if to.name in ("geometry", "geography"):
        return f"tsql.spatial({value.sql}, {4326 if to.name == 'geography' else 0})"
    return value.sql


def _variant_tag(type_: SqlType) -> str:
    return f"{type_.name} {type_.scale}" if type_.name in SCALED_MOMENTS else type_.name


def _to_variant(value: Value, to: SqlType, _: int | None) -> str | None:
    return f"('{_variant_tag(value.type)}:' || ({value.sql})::text)"


def _from_variant(value: Value, to: SqlType, style: int | None) -> str:
    branches = []
    for base in _VARIANT_BASES:
        inner = Value(f"payload::{base.postgres}", base.with_length(MAX) if base.length else base)
        try:
            converted = convert(inner, to, style).sql
        except SqlError as error:
            converted = f"tsql.fail(529, {literal(str(error))} || left(payload, 0))::text::{to.postgres}"
        branches.append(f"WHEN '{_variant_tag(base)}' THEN {converted}")
    # OFFSET keeps the planner from folding a constant into the branches for other types.
    parts = f"(SELECT split_part({value.sql}, ':', 1), {after_colon(value)} OFFSET 0) v(tag, payload)"
    return f"(SELECT CASE tag {' '.join(branches)} END FROM {parts})"


_CONVERTERS = {
    "integer": _to_integer,
    "money": _to_fraction,
    "decimal": _to_fraction,
    "float": _to_fraction,
    "text": _to_text,
    "binary": _to_binary,
    "moment": _to_moment,
    "guid": _to_guid,
    "xml": _to_opaque,
    "clr": _to_opaque,
    "variant": _to_variant,
}
