"""Settings as people write them, on the command line and in files."""

import re
from collections.abc import Iterable

from table_sync.model.errors import Refused
from table_sync.model.names import split_list

_SECONDS_PER_UNIT = {
    **dict.fromkeys(("", "s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86_400),
}
_PAIR = re.compile(r"""\s*(?P<column>\[(?:[^]]|]])+]|"(?:[^"]|"")+"|[^=,["]+?)\s*=\s*(?P<value>\S.*?)\s*""")


def parse_interval(text: str) -> int:
    """Reads `300`, `5m`, `1.5h` or `1h 30min` as seconds."""
    part = r"(\d{1,12}(?:\.\d{1,2})?)(?![\d.])\s*([a-z]*)\s*"
    written = text.strip().lower()
    parts = re.findall(part, written) if re.fullmatch(f"(?:{part})+", written) else []
    if not parts or any(unit not in _SECONDS_PER_UNIT or (not unit and len(parts) > 1) for _, unit in parts):
        raise Refused(
            f"Can't read the interval {text!r}. Write a positive number of seconds, or 5m, 2h or 1d.",
            "interval_seconds",
        )
    return round(sum(float(number) * _SECONDS_PER_UNIT[unit] for number, unit in parts))


def written_interval(seconds: int) -> str:
    """The inverse of `parse_interval`, in the largest unit that is exact."""
    unit = next(unit for unit in "dhms" if seconds % _SECONDS_PER_UNIT[unit] == 0)
    return f"{seconds // _SECONDS_PER_UNIT[unit]}{unit}"


def split_pairs(written: Iterable[str], field: str) -> dict[str, str]:
    """Reads each `COLUMN=VALUE`. Blank ones are passed over, so one blank alone empties the setting."""
    pairs: dict[str, str] = {}
    for text in filter(str.strip, written):
        found = _PAIR.fullmatch(text)
        if found is None or re.search(r",[^()]*=", found["value"]):
            raise Refused(f"Can't read {text!r}. Write COLUMN=VALUE, for one column at a time.", field)
        (column,) = split_list(found["column"])
        is_enclosed = field == "column_names" and found["value"][0] in '["'
        value = split_list(found["value"])[0] if is_enclosed else found["value"]
        if column.casefold() in map(str.casefold, pairs):
            raise Refused(f"{column} is given twice.", field)
        pairs[column] = value
    return pairs
