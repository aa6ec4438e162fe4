"""The values worth trying for one parameter or column."""

from collections.abc import Iterator, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import chain
from typing import Any
from uuid import UUID

from table_sync.model.columns import WHOLE_RANGES, Family, SourceColumn
from table_sync.prove.hints import Beside
from table_sync.prove.literals import Lacking, fitted
from table_sync.prove.samples import Samples

_MOST_CONSTANTS = 10
# A number that may count a loop's rounds stays below this.
_MOST_ROUNDS = 1000
_LOOPING = ("WHILE", "GOTO", "MAXRECURSION", "REPLICATE")
_LONGEST_TEXT = 4000
_MOMENTS = ("2024-02-29T13:45:30", "2001-01-01", "2030-12-31T23:59:59")
_PLAIN: dict[Family | None, tuple[Any, ...]] = {
    Family.BOOLEAN: (True, False),
    Family.INTEGER: (1, 2, 3, 5, 10, 4, 25),
    Family.DECIMAL: (1, "2.5", "10.25", 3, "0.1", 100),
    Family.FLOAT: (1, 2.5, 0.25, 10, 100),
    Family.TEXT: ("a", "Ab", "b", "1", "12", "a b,c", "<a/>"),
    Family.TIME: ("13:45:30", "00:00:00", "23:59:59"),
    Family.UUID: tuple(str(UUID(int=(2**128 - 1) // 15 * each)) for each in (1, 10)),
    Family.BINARY: (b"\x01", b"\xfe\x00"),
    **dict.fromkeys((Family.DATE, Family.TIMESTAMP, Family.INSTANT), _MOMENTS),
}


class Values:
    """For one parameter or column."""

    def __init__(
        self,
        column: SourceColumn,
        beside: Sequence[Beside],
        constants: Sequence[Any],
        samples: Samples,
        words: set[str],
    ) -> None:
        self.column, self._words = column, words
        held = [
            (each, fit(samples.values(each.table, each.column.name), column))
            for each in dict.fromkeys(beside)
        ]
        self.beside = next((each for each, values in held if values), None)
        parents = (value for each in beside for value in samples.parents(each.table, each.column.name))
        self.held = list(dict.fromkeys(chain(*(values for _, values in held), fit(list(parents), column))))
        self.constants = fit(constants, column)[:_MOST_CONSTANTS]
        self.is_written = any(each.is_written for each in beside)
        self.looked_up = [each for each in beside if not each.is_written]
        keys = [each for each in beside if each.is_written and samples.is_a_key(each.table, each.column.name)]
        # A foreign key has to find its parent, so only the rest of a unique key can be new.
        self.must_be_new = any(
            not samples.parents(each.table, each.column.name)
            and samples.is_unique(each.table, each.column.name)
            for each in keys
        )
        # Postgres's keys count trailing spaces, which no routine can mend.
        self._takes_spaces = not keys
        self.usual = (
            self.held
            or list(dict.fromkeys([*fit(_PLAIN[column.family], column), *self.constants[:3]]))
            or [None]
        )

    def missing(self, number: int = 1) -> Any:
        """One that its columns don't hold."""
        family, length = self.column.family, self.column.length or 20
        if family is Family.TEXT:
            made: Any = f"Zq{number}"[-length:]
        elif family is Family.UUID:
            made = UUID(int=2**127 + number)
        elif family is Family.BINARY:
            made = bytes([255 - number % 100])
        else:
            made = _shifted(max(self.held, default=self.usual[0]), number, self.column, timedelta(days=400))
        return next(iter(fit([made], self.column)), self.usual[-1])

    def near(self, value: Any) -> list[Any]:
        """Those that a slip in a comparison with the value would treat otherwise."""
        if isinstance(value, str) and self.column.type != "xml":
            return list(self._near_text(value.rstrip(" ")))
        steps = [_shifted(value, step, self.column, timedelta(days=1)) for step in (1, -1)]
        midnight = (
            [value.replace(hour=0, minute=0, second=0, microsecond=0)] if isinstance(value, datetime) else []
        )
        return fit([*steps, *midnight], self.column)

    def edges(self) -> list[Any]:
        """The most telling first."""
        ordered = sorted(self.held, key=str if self.column.family is Family.UUID else None)
        beside_constants = (near for each in self.constants for near in self.near(each)[:2])
        listed = [
            None,
            *self.constants,
            self.missing(),
            *self._extremes(),
            *ordered[:1],
            *ordered[-1:],
            *beside_constants,
        ]
        return list(dict.fromkeys(fit(listed, self.column)))

    def _near_text(self, text: str) -> Iterator[str]:
        yield text.swapcase()
        if self._takes_spaces:
            yield f"{text}  "
        yield text[: (len(text) + 1) // 2].rstrip(" ")
        if self._takes_spaces and self._length:
            # The parameter cuts this one back to the text.
            yield f"{text.ljust(self._length)}z"
        if "LIKE" in self._words:
            yield from (f"{text[:2]}%", text[1:3], f"_{text[1:]}")

    @property
    def _length(self) -> int:
        """Zero where it is too long to fill."""
        length = self.column.length or 0
        return length if length <= _LONGEST_TEXT else 0

    def _extremes(self) -> list[Any]:
        column = self.column
        if column.family is Family.TEXT:
            full = ("Wx" * self._length)[: self._length]
            return ["", " " if self._takes_spaces else "", "O'é", full, f"{full}z"]
        if column.family is Family.INTEGER:
            highest = WHOLE_RANGES[column.type][1]
            return [0, -1, 1, min(_MOST_ROUNDS, highest), highest if self._words.isdisjoint(_LOOPING) else 0]
        if column.family is Family.DECIMAL:
            # A parameter rounds what it is given.
            return [0, -1, *(Decimal(each).scaleb(-column.scale - 1) for each in (4, 16)), "999.99"]
        return [0, -1.5] if column.family is Family.FLOAT else list(_PLAIN[column.family])


def fit(values: Sequence[Any], column: SourceColumn) -> list[Any]:
    return list(
        dict.fromkeys(each for value in values if (each := fitted(value, column)) is not Lacking.UNFIT)
    )


def _shifted(value: Any, steps: int, column: SourceColumn, span: timedelta) -> Any:
    """A decimal's step is its last digit."""
    try:
        if isinstance(value, bool):
            return not value
        if isinstance(value, time):
            return (datetime.combine(date(2000, 1, 2), value) + timedelta(minutes=steps)).time()
        if isinstance(value, date):
            return value + steps * span
        if isinstance(value, Decimal):
            return value + Decimal(steps).scaleb(-min(column.scale, 2))
        return value + steps if isinstance(value, int | float) else Lacking.UNFIT
    except OverflowError:
        return Lacking.UNFIT
