"""Numbers that can occur more than once."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

Flags = np.ndarray[Any, np.dtype[np.bool_]]


class Multiset:
    def __init__(self, numbers: ArrayLike) -> None:
        self._distinct, self._left = np.unique(np.asarray(numbers, np.int64), return_counts=True)

    def __len__(self) -> int:
        return int(self._left.sum())

    def left(self) -> list[int]:
        """Each once."""
        numbers: list[int] = self._distinct[self._left > 0].tolist()
        return numbers

    def take(self, numbers: ArrayLike) -> Flags:
        """Takes out each of these for as long as there is one left, and says which it took."""
        numbers = np.asarray(numbers, np.int64)
        is_taken = np.zeros(len(numbers), bool)
        if len(self._distinct):
            order = np.argsort(numbers, kind="stable")
            wanted = numbers[order]
            places = np.searchsorted(self._distinct, wanted).clip(max=len(self._distinct) - 1)
            earlier_copies = np.arange(len(wanted)) - np.searchsorted(wanted, wanted)
            is_there = (self._distinct[places] == wanted) & (earlier_copies < self._left[places])
            np.subtract.at(self._left, places[is_there], 1)
            is_taken[order] = is_there
        return is_taken
