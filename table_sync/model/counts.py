"""Numbers and long lists as they stand in a sentence."""

from collections.abc import Sequence


def counted(count: int, noun: str = "row") -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def first_names(names: Sequence[object], most: int = 5) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(str, names[:most])) + rest
