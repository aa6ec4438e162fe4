"""Rows that a write would delete or overwrite. A question names them, and its answer covers no more."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

# What someone is asked to agree to.
Consent = Literal["delete", "overwrite"]


@dataclass(frozen=True)
class Loss:
    # In the worker's own table.
    own: int = 0
    # By table, the rows that foreign keys would delete or change along with those.
    cascaded: dict[str, int] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.own or self.cascaded)

    def __add__(self, other: "Loss") -> "Loss":
        return Loss(self.own + other.own, dict(Counter(self.cascaded) + Counter(other.cascaded)))

    def __sub__(self, other: "Loss") -> "Loss":
        """What is left of this one, and never less than nothing."""
        return Loss(max(0, self.own - other.own), dict(Counter(self.cascaded) - Counter(other.cascaded)))

    def covers(self, other: "Loss") -> bool:
        return not other - self
