"""One number that stands for all the values of some rows, in whatever order."""

from dataclasses import dataclass
from typing import Any

import numpy as np

_MODULUS = 2**64


@dataclass(frozen=True)
class Checksum:
    """The number of rows, and the sum of their 64-bit hashes."""

    rows: int = 0
    total: int = 0

    @classmethod
    def summed(cls, rows: int, total: int) -> "Checksum":
        return cls(rows, total % _MODULUS)

    @classmethod
    def of(cls, hashes: np.ndarray[Any, np.dtype[np.int64]]) -> "Checksum":
        return cls.summed(len(hashes), int(hashes.sum()))

    def __add__(self, other: "Checksum") -> "Checksum":
        return self.summed(self.rows + other.rows, self.total + other.total)

    def __str__(self) -> str:
        return f"{self.total:016x}"
