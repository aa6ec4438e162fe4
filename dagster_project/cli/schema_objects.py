"""How commands list the objects that are not carried over: what needs action first, and the rest counted."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from dagster_project.wording import worded
from table_sync.model import first_names

if TYPE_CHECKING:
    from table_sync.schema import SchemaObject

VerboseFlag = Annotated[
    bool, typer.Option("--verbose", help="List everything, in place of counting the rest.")
]

_MOST_REASONS_PER_KIND = 10
_TO_EXCLUDE = "If you have made one by hand, or can do without it, run `rowferry exclude --object NAME`."


def blocking_section(objects: Iterable["SchemaObject"], verbose: bool) -> str:
    blocking = [each for each in objects if each.blocks]
    listed = section(f"The cut-over refuses without these ({len(blocking):,})", _lines(blocking, verbose))
    return listed and f"{listed}\n{_TO_EXCLUDE}"


def by_hand_section(objects: Iterable["SchemaObject"], verbose: bool) -> str:
    left = [each for each in objects if each.needs_attention and not each.blocks]
    return section(f"Left by hand, and blocking nothing ({len(left):,})", _lines(left, verbose))


def excluded_section(objects: Iterable["SchemaObject"], verbose: bool) -> str:
    left = [each for each in objects if each.stays_behind]
    return section(f"Left behind on purpose ({len(left):,})", _lines(left, verbose))


def section(heading: str, lines: Iterable[str]) -> str:
    items = [line.replace("\n", "\n  ") for line in lines]
    return "\n- ".join([f"{heading}:", *items]) if items else ""


def _lines(objects: Sequence["SchemaObject"], verbose: bool) -> Iterator[str]:
    """Rare kinds come first, so that one check isn't lost among hundreds of triggers."""
    kinds: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for each in objects:
        kinds[each.noun][worded(each.explanation, each.remedies)].append(each.name)
    for noun, reasons in sorted(kinds.items(), key=lambda kind: sum(map(len, kind[1].values()))):
        if verbose:
            yield from (f"{name} ({noun}): {reason}" for reason, names in reasons.items() for name in names)
            continue
        groups = list(reasons.items())
        for reason, names in groups[:_MOST_REASONS_PER_KIND]:
            yield f"{first_names(names)} ({noun}): {reason}"
        if others := sum(len(names) for _, names in groups[_MOST_REASONS_PER_KIND:]):
            yield f"{others:,} more ({noun}), for other reasons."
