"""Rows set aside. Each belongs to a range, which every pass looks at again while it has any."""

import json
from collections.abc import Sequence
from dataclasses import asdict

import sqlalchemy as sa
from pydantic import TypeAdapter
from sqlalchemy.dialects.postgresql import insert

from table_sync.model.keys import Key, shown
from table_sync.model.remedies import (
    Remedy,
)
from table_sync.model.set_aside import SetAside
from table_sync.registry.history import error_text
from table_sync.registry.tables.record import rejected_rows as table

_REMEDIES = TypeAdapter(tuple[Remedy, ...])


def list_set_aside(engine: sa.Engine, worker_id: int, limit: int | None = None) -> list[SetAside]:
    """In the order in which they were first set aside."""
    query = table.select().where(table.c.worker_id == worker_id).order_by(table.c.position).limit(limit)
    with engine.connect() as connection:
        return [
            SetAside(
                shown(json.loads(row.key)),
                row.column_name,
                row.reason,
                _REMEDIES.validate_python(row.remedies),
            )
            for row in connection.execute(query)
        ]


def counts_by_range(connection: sa.Connection, worker_id: int) -> dict[int, int]:
    query = sa.select(table.c.range_id, sa.func.count()).where(table.c.worker_id == worker_id)
    return dict(connection.execute(query.group_by(table.c.range_id)).all())


def keys_in(connection: sa.Connection, range_id: int) -> list[Key]:
    return [
        json.loads(key)
        for key in connection.scalars(sa.select(table.c.key).where(table.c.range_id == range_id))
    ]


def add(connection: sa.Connection, worker_id: int, range_id: int, rows: Sequence[SetAside]) -> None:
    if not rows:
        return
    statement = insert(table).values(worker_id=worker_id, range_id=range_id)
    changed = {name: statement.excluded[name] for name in ("range_id", "column_name", "reason", "remedies")}
    connection.execute(
        statement.on_conflict_do_update(index_elements=["worker_id", "key"], set_=changed),
        [
            {
                "key": json.dumps(row.key),
                "column_name": row.column,
                "reason": error_text(row.reason),
                "remedies": [asdict(remedy) for remedy in row.remedies],
            }
            for row in rows
        ],
    )


def release(connection: sa.Connection, worker_id: int, keys: Sequence[Key]) -> None:
    if keys:
        connection.execute(table.delete().where(table.c.worker_id == worker_id, _has_key(keys)))


def move_to_range(connection: sa.Connection, worker_id: int, keys: Sequence[Key], range_id: int) -> None:
    connection.execute(
        table.update().where(table.c.worker_id == worker_id, _has_key(keys)).values(range_id=range_id)
    )


def _has_key(keys: Sequence[Key]) -> sa.ColumnElement[bool]:
    return table.c.key == sa.any_(sa.literal([json.dumps(key) for key in keys], sa.ARRAY(sa.Text)))
