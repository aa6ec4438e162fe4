"""Tells other data under the same keys from an older copy of the same rows."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from table_sync.model.keys import KEY, shown
from table_sync.planning.sides import Sides
from table_sync.target.sampling import Cell, side_by_side

SAMPLE_ROWS = 200
_SAMPLE_COLUMNS = 100
# Below this many rows, nothing can be said about what agrees by chance.
_FEW_ROWS = 8
# How far a column's agreement must lie above chance, on a scale from chance (0) to every row (1).
_BEYOND_CHANCE = 0.25


def spread(keys: pa.Array) -> pa.Array:
    """A sample from all over."""
    return keys.take(np.linspace(0, len(keys) - 1, min(len(keys), SAMPLE_ROWS)).astype(np.int64))


def example_of_other_data(sides: Sides, keys: pa.Array) -> str | None:
    """One difference in words, if the rows with these keys look like different rows on the two sides."""
    plan = sides.plan
    pairs = [pair for pair in plan.pairs if pair not in plan.key and pair.source.type != "rowversion"]
    sampled: list[object] = []
    columns: dict[str, list[Cell]] = {}
    for batch in filter(len, sides.reader.without_marks().batches(keys, SAMPLE_ROWS) if pairs else []):
        for pair, cells in side_by_side(sides.connection, plan, batch, pairs[:_SAMPLE_COLUMNS]).items():
            columns.setdefault(pair.source.name, []).extend(
                cell._replace(position=len(sampled) + cell.position) for cell in cells
            )
        sampled += map(shown, batch[KEY].to_pylist())
    # A column that was never filled holds nothing that could be lost.
    filled = {name: cells for name, cells in columns.items() if any(c.in_target is not None for c in cells)}
    if not looks_like_other_data(list(filled.values())):
        return None
    name = max(filled, key=lambda name: sum(cell.differs for cell in filled[name]))
    cell = next(cell for cell in filled[name] if cell.differs)
    return (
        f"For key {sampled[cell.position]}, {name} is {_quoted(cell.in_source)} in the source and "
        f"{_quoted(cell.in_target)} in the target."
    )


def looks_like_other_data(columns: Sequence[Sequence[Cell]]) -> bool:
    """In an older copy, a good part of the columns still agree, and not just as constants and flags do."""
    if not columns or len(columns[0]) < _FEW_ROWS:
        cells = [cell for column in columns for cell in column if cell.in_target is not None]
        return sum(cell.differs for cell in cells) * 2 > len(cells)
    if not any(sum(cell.differs for cell in column) * 2 > len(column) for column in columns):
        return False
    telling = [agreement for column in columns if (agreement := _agreement(column)) is not None]
    return sum(agreement >= _BEYOND_CHANCE for agreement in telling) * 3 < len(telling)


def _agreement(column: Sequence[Cell]) -> float | None:
    """Cohen's kappa. None for a column that is nearly constant on both sides."""
    in_source = Counter(cell.in_source for cell in column)
    by_chance = sum(in_source[cell.in_target] for cell in column) / len(column) ** 2
    equal = sum(not cell.differs for cell in column) / len(column)
    return None if min(by_chance, equal) > 0.9 else (equal - by_chance) / max(1 - by_chance, 0.1)


def _quoted(text: str | None) -> str:
    return "NULL" if text is None else repr(text)
