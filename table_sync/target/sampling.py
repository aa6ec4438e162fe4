"""The values of a few rows on both sides, next to each other."""

from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa
import sqlalchemy as sa

from table_sync.model.pairs import Pair
from table_sync.model.plan import Plan
from table_sync.target.connection import cursor
from table_sync.target.ddl import quote
from table_sync.target.stage import staged
from table_sync.values.convert import convert_batch

_CHARACTERS = 60


class Cell(NamedTuple):
    # The row's position in the batch.
    position: int
    # Both are cut short.
    in_source: str | None
    in_target: str | None
    differs: bool


def side_by_side(
    connection: sa.Connection, plan: Plan, batch: pa.RecordBatch, columns: Sequence[Pair]
) -> dict[Pair, list[Cell]]:
    """Of the rows that fit the target and whose key it has."""
    rows = convert_batch(batch, plan.pairs, plan.choices).rows
    with connection.begin(), cursor(connection) as opened, staged(opened, plan, plan.pairs, rows) as stage:
        stage.run("SET LOCAL jit = off")
        stage.drop_unparsable()
        cells = ", ".join(
            f"json_build_array(s.n, {_text(stage.value(pair))}, {_text(f't.{quote(pair.target.name)}')}, "
            f"{stage.differs(pair)})"
            for pair in columns
        )
        found = stage.run(f"SELECT {cells} FROM {stage.joined()}").fetchall()
    return {
        pair: sorted((Cell(*row[place]) for row in found), key=_position)
        for place, pair in enumerate(columns)
    }


def _position(cell: Cell) -> int:
    return cell.position


def _text(value: str) -> str:
    return f"left(CAST({value} AS text), {_CHARACTERS})"
