"""Columns for which a SELECT succeeds, and gives something other than the stored value."""

from collections.abc import Sequence
from typing import NamedTuple

from table_sync.model.columns import TableName
from table_sync.model.groups import groups_of
from table_sync.model.names import display_name
from table_sync.source.expressions import table_reference
from table_sync.source.server import Session
from table_sync.source.sql import Sql

_MASKS_IN_DATABASE = """
SELECT OBJECT_SCHEMA_NAME(object_id), OBJECT_NAME(object_id), name FROM sys.columns WHERE is_masked = 1
"""
# The column's answer counts a DENY too. Before SQL Server 2022 it is NULL: the right is for a whole database.
_MAY_UNMASK = """
SELECT COALESCE(HAS_PERMS_BY_NAME(?, 'OBJECT', 'UNMASK', ?, 'COLUMN'),
                HAS_PERMS_BY_NAME(QUOTENAME(DB_NAME()), 'DATABASE', 'UNMASK'))
"""
_MASKS_PER_BATCH = 500
_GRANT = "GRANT UNMASK to the source's login, and revoke any DENY of it"


class Mask(NamedTuple):
    table: TableName
    column: str


class Guard(NamedTuple):
    """What `sys.columns` says of one column."""

    column: str
    is_encrypted: bool
    is_computed: bool


def masks_in_database(session: Session) -> list[Mask]:
    """For a view: the catalogue doesn't tell a reader which columns it is made from."""
    if session.is_before_2016:
        return []
    return [Mask(TableName(*owner), column) for *owner, column in session.rows(_MASKS_IN_DATABASE)]


def in_force(session: Session, masks: Sequence[Mask]) -> list[Mask]:
    """Those that the login may not look behind."""
    statements = [Sql(_MAY_UNMASK, (table_reference(table), column)) for table, column in masks]
    batches = groups_of(statements, _MASKS_PER_BATCH)
    answers = [rows[0][0] for batch in batches for rows in session.results(batch)]
    return [mask for mask, answer in zip(masks, answers, strict=True) if answer != 1]


def obscured_columns(
    table: TableName, guards: Sequence[Guard], masks: Sequence[Mask], *, is_view: bool
) -> tuple[tuple[str, str], ...]:
    """The columns whose values can't be trusted, each with the cause and a remedy. `masks` are in force."""
    masks = [mask for mask in masks if is_view or mask.table == table]
    reasons = {}
    for column, is_encrypted, is_computed in guards:
        if is_encrypted:
            reasons[column] = "is Always Encrypted, so rowferry would read only ciphertext. Decrypt it"
        elif (table, column) in masks:
            reasons[column] = f"is masked, so rowferry would copy the mask. {_GRANT}"
        elif masks and (is_computed or is_view):
            owner, first = masks[0]
            reasons[column] = f"may be made from {owner}.{display_name(first)}, which is masked. {_GRANT}"
    return tuple(reasons.items())
