"""Cuts work into groups."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

Item = TypeVar("Item")


def groups_of(items: Sequence[Item], size: int) -> Iterator[Sequence[Item]]:
    return (items[start : start + size] for start in range(0, len(items), size))
