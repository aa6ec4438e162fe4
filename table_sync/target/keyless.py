"""Writes to a table that has no key. A row there is known by the hash of its values."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import sqlalchemy as sa

from table_sync.model.plan import Plan
from table_sync.target.checksums import held_hash, held_hashes, staged_hash
from table_sync.target.connection import Cursor, run_alone
from table_sync.target.ddl import literal, qualified
from table_sync.target.keys import Integers, integers
from table_sync.target.stage import STAGE, staged
from table_sync.values.convert import convert_batch

_PAGE_ROWS = 50_000

# The transaction waits for whole scans of the source, and deleting scans the whole target.
_NO_TIME_LIMITS = b"SET LOCAL idle_in_transaction_session_timeout = 0; SET LOCAL statement_timeout = 0"

_DELETE_COPIES = """
DELETE FROM {table} WHERE (tableoid, ctid) IN (
    SELECT part, address FROM (
        SELECT t.tableoid AS part, t.ctid AS address, gone.copies, row_number() OVER (PARTITION BY gone.hash) AS place
        FROM {table} t JOIN unnest({hashes}, {copies}) AS gone (hash, copies) ON gone.hash = {hash}
    ) AS found WHERE place <= copies)
"""


def lift_time_limits(cursor: Cursor) -> None:
    cursor.execute(_NO_TIME_LIMITS)


def count_all(connection: sa.Connection, plan: Plan) -> int:
    return int(run_alone(connection, f"SELECT count(*) FROM {qualified(plan.target.name)}")[0][0])


def hashes_held(connection: sa.Connection, plan: Plan) -> Integers:
    return np.concatenate([integers(None), *held_hashes(connection, _by_name(plan), _PAGE_ROWS)])


def hashes_to_be(cursor: Cursor, plan: Plan, batch: pa.RecordBatch) -> Integers:
    """The hash that each row will have in the target; 0 for one that doesn't fit."""
    ready = convert_batch(batch, plan.pairs, plan.choices)
    ready.require_columns()
    order = [1 + plan.pairs.index(pair) for pair in _by_name(plan).pairs]
    # Rolled back, or the transaction would keep a lock for every batch's stage.
    with (
        cursor.connection.transaction(force_rollback=True),
        staged(cursor, plan, _by_name(plan).pairs, ready.rows.select([0, *order])) as stage,
    ):
        stage.drop_unparsable()
        [(packed,)] = stage.run(
            f"SELECT string_agg(int8send(s.n) || int8send({staged_hash(stage)}), '') FROM {STAGE} s"
        )
    positions, found = integers(packed).reshape(-1, 2).T
    hashes = np.zeros(len(batch), np.int64)
    hashes[positions] = found
    return hashes


def delete_copies(cursor: Cursor, plan: Plan, hashes: Integers) -> int:
    """Deletes one row for each item, so further equal rows stay. Returns how many it found."""
    distinct, copies = np.unique(hashes, return_counts=True)
    statement = _DELETE_COPIES.format(
        table=qualified(plan.target.name),
        hash=held_hash(_by_name(plan)),
        hashes=_array(distinct.tolist()),
        copies=_array(copies.tolist()),
    )
    return cursor.execute(statement.encode()).rowcount


def _by_name(plan: Plan) -> Plan:
    """Hashes are stored, so they must not depend on the order of the source's columns."""
    return replace(plan, pairs=tuple(sorted(plan.pairs, key=lambda pair: pair.source.name)))


def _array(numbers: Sequence[int]) -> str:
    return f"CAST({literal('{' + ','.join(map(str, numbers)) + '}')} AS bigint[])"
