"""Blocks, comments, and the marks of a draft."""

from collections.abc import Sequence

from table_sync.model.routines import DRAFT_MARK
from table_sync.tsql.spelling import comment_lines, indented
from table_sync.tsql.surroundings import Untranslatable


def commented(comments: Sequence[str]) -> list[str]:
    """One that starts with the mark of a draft gets a dash more."""
    lines = (line for comment in comments for line in comment_lines(comment))
    return [f"-{line}" if line.startswith(DRAFT_MARK) else line for line in lines]


def by_hand(error: Untranslatable, text: str) -> list[str]:
    where = f", line {error.line}" if error.line else ""
    return [*comment_lines(f"{DRAFT_MARK.removeprefix('-- ')}{where}: {error}"), *comment_lines(text)]


def block(head: str, lines: Sequence[str], *end: str) -> list[str]:
    inside = list(lines)
    while inside and not (inside[0] and inside[-1]):
        inside.pop(0 if not inside[0] else -1)
    is_empty = all(line.startswith("--") for line in inside)
    return [head, *map(indented, inside + ["NULL;"] * is_empty), *end]
