"""Columns for which a SELECT succeeds, and gives something other than the stored value."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from table_sync.model.columns import TableName
from table_sync.model.names import display_name
from table_sync.source.errors import NoSuchColumn
from table_sync.source.expressions import table_reference
from table_sync.source.server import Session

MASKS_IN_DATABASE = """
SELECT OBJECT_SCHEMA_NAME(object_id), OBJECT_NAME(object_id), name FROM sys.columns WHERE is_masked = 1
"""

# Before SQL Server 2022 the right exists only for a whole database, and the second answer is NULL.
MAY_UNMASK = """
SELECT HAS_PERMS_BY_NAME(QUOTENAME(DB_NAME()), 'DATABASE', 'UNMASK'),
       HAS_PERMS_BY_NAME(?, 'OBJECT', 'UNMASK', ?, 'COLUMN')
"""

_GRANT = "GRANT UNMASK to the login in ROWFERRY_SOURCE_URL"


class Guard(NamedTuple):
    """What `sys.columns` says of one column."""

    column: str
    is_masked: bool
    is_encrypted: bool
    is_computed: bool


def read_obscured(
    session: Session, table: TableName, guards: Sequence[Guard], *, is_view: bool
) -> tuple[tuple[str, str], ...]:
    """The columns whose values can't be trusted, each with the cause and a remedy."""
    masks = [(table, guard.column) for guard in guards if guard.is_masked]
    if is_view:
        # The catalogue doesn't tell a reader which columns a view is made from.
        with suppress(NoSuchColumn):
            masks = [(TableName(*owner), column) for *owner, column in session.rows(MASKS_IN_DATABASE)]
    masks = [(owner, column) for owner, column in masks if not _may_unmask(session, owner, column)]
    reasons = {}
    for column, _, is_encrypted, is_computed in guards:
        if is_encrypted:
            reasons[column] = "is Always Encrypted, so rowferry would read only ciphertext. Decrypt it"
        elif (table, column) in masks:
            reasons[column] = f"is masked, so rowferry would copy the mask. {_GRANT}"
        elif masks and (is_computed or is_view):
            owner, first = masks[0]
            reasons[column] = f"may be made from {owner}.{display_name(first)}, which is masked. {_GRANT}"
    return tuple(reasons.items())


def _may_unmask(session: Session, table: TableName, column: str) -> bool:
    [answers] = session.rows(MAY_UNMASK, [table_reference(table), column])
    return 1 in answers
