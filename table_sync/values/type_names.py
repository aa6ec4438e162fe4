"""Reads a Postgres type that a user names. Only the spelling made here ever reaches a statement."""

import re
from difflib import get_close_matches

from table_sync.model.columns import Family
from table_sync.model.errors import Refused

_FORM = re.compile(
    r"([a-z][a-z0-9 ]*?) ?(?:\( ?([0-9]{1,8}) ?(?:, ?(-?[0-9]{1,4}) ?)?\))?( with(?:out)? time zone)?"
)
_LONGEST = 10_485_760

# Each type as Postgres prints it, its other names, and the range of the number that may follow it.
_TYPES: dict[str, tuple[str, range | None]] = {
    "boolean": ("bool", None),
    "smallint": ("int2", None),
    "integer": ("int,int4", None),
    "bigint": ("int8", None),
    "numeric": ("decimal", range(1, 1001)),
    "real": ("float4", None),
    "double precision": ("float8,float", None),
    "character varying": ("varchar", range(1, _LONGEST + 1)),
    "character": ("char", range(1, _LONGEST + 1)),
    "time without time zone": ("time", range(7)),
    "timestamp without time zone": ("timestamp", range(7)),
    "timestamp with time zone": ("timestamptz", range(7)),
    **dict.fromkeys(
        ("text", "citext", "date", "uuid", "bytea", "json", "jsonb", "xml", "inet", "cidr", "macaddr"),
        ("", None),
    ),
    **dict.fromkeys(("geometry", "geography"), ("", None)),
}
_BY_SPELLING = {
    spelling: name
    for name, (others, _) in _TYPES.items()
    for spelling in (name, *others.split(","))
    if spelling
}
_FAMILIES = {
    "boolean": Family.BOOLEAN,
    **dict.fromkeys(("smallint", "integer", "bigint"), Family.INTEGER),
    "numeric": Family.DECIMAL,
    **dict.fromkeys(("real", "double precision"), Family.FLOAT),
    **dict.fromkeys(("character varying", "character", "text", "citext"), Family.TEXT),
    "date": Family.DATE,
    "time without time zone": Family.TIME,
    "timestamp without time zone": Family.TIMESTAMP,
    "timestamp with time zone": Family.INSTANT,
    "uuid": Family.UUID,
    "bytea": Family.BINARY,
}


def printed_type(text: str) -> str:
    """`VARCHAR (10)` becomes `character varying(10)`."""
    written = " ".join(text.lower().split())
    parts = _FORM.fullmatch(written)
    name = parts and _BY_SPELLING.get(parts[1] + (parts[4] or ""))
    if not parts or not name:
        near = get_close_matches(written.partition("(")[0], _BY_SPELLING, 1)
        advice = (
            f"Did you mean {near[0]}?" if near else "Name one such as text, bigint, numeric(12,2) or jsonb."
        )
        raise Refused(f"{text!r} is not a Postgres type that rowferry can create. {advice}", "column_types")
    size, scale = parts[2], parts[3]
    if size is None:
        return "character(1)" if name == "character" else name
    is_scale_wrong = scale is not None and (name != "numeric" or abs(int(scale)) > 1000)
    if int(size) not in (_TYPES[name][1] or ()) or is_scale_wrong:
        raise Refused(f"Postgres has no type {written}. Check the numbers in its brackets.", "column_types")
    if name == "numeric":
        return f"numeric({int(size)},{int(scale or 0)})"
    head, space, zone = name.partition(" with")
    return f"{head}({int(size)}){space}{zone}"


def family_of(type_name: str) -> Family | None:
    """Of a type as rowferry writes it or as Postgres prints it."""
    bare = re.sub(r"\(.*?\)", "", type_name).rpartition(".")[2]
    return _FAMILIES.get(_BY_SPELLING.get(bare, ""))
