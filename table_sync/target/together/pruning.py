"""Takes out the changes that would break a constraint even with all the others made."""

from collections.abc import Iterator, Mapping, Sequence

from table_sync.model.columns import TableName
from table_sync.target.catalog import ForeignKey
from table_sync.target.connection import Cursor
from table_sync.target.ddl import qualified
from table_sync.target.together.changes import GONE, KIND, NEW, PLACE, REPLACED, Coming, listed, same

Tables = Mapping[TableName, Coming]


def prune(cursor: Cursor, tables: Tables, foreign_keys: Sequence[ForeignKey]) -> None:
    statements = [
        *(_orphans(tables, key) for key in foreign_keys if key.child in tables),
        *(_still_needed(tables, key) for key in foreign_keys if key.parent in tables),
        *(statement for coming in tables.values() for statement in _duplicates(coming)),
    ]
    # A change that is taken out can be the one that another relied on.
    while sum(cursor.execute(statement.encode()).rowcount for statement in statements):
        pass


def _orphans(tables: Tables, key: ForeignKey) -> str:
    has_parent = _will_hold(tables, key.parent, key.parent_columns, "x", key.columns)
    return (
        f"DELETE FROM {tables[key.child].name} x WHERE x.{KIND} <> {GONE} "
        f"AND ({listed(key.columns, 'x')}) IS NOT NULL AND NOT {has_parent}"
    )


def _still_needed(tables: Tables, key: ForeignKey) -> str:
    """Nothing may cascade into a row that stays, even where another parent takes over the value."""
    parent = tables[key.parent]
    is_lost = f"NOT {_will_hold(tables, key.parent, key.parent_columns, 't', key.parent_columns)}"
    if key.cascades:
        is_lost = f"(x.{KIND} IN ({GONE}, {REPLACED}) OR {is_lost})"
    has_children = _will_hold(tables, key.child, key.columns, "t", key.parent_columns)
    return (
        f"DELETE FROM {parent.name} x USING {parent.table} t "
        f"WHERE x.{KIND} <> {NEW} AND {parent.same_key('x', 't')} AND {is_lost} AND {has_children}"
    )


def _duplicates(coming: Coming) -> Iterator[str]:
    for columns in (columns for columns, is_unique in coming.plan.target.indexes if is_unique):
        stays = (
            f"SELECT FROM {coming.table} o WHERE {same('o', columns, 'x', columns)} AND NOT {coming.has('o')}"
        )
        comes_first = (
            f"SELECT FROM {coming.name} y WHERE {same('y', columns, 'x', columns)} AND y.{KIND} <> {GONE} "
            f"AND (y.{KIND}, y.{PLACE}) < (x.{KIND}, x.{PLACE})"
        )
        for clash in (stays, comes_first):
            yield f"DELETE FROM {coming.name} x WHERE x.{KIND} <> {GONE} AND EXISTS ({clash})"


def _will_hold(
    tables: Tables, table: TableName, columns: Sequence[str], row: str, values: Sequence[str]
) -> str:
    """Whether, with all changes made, the table has a row with these values of `row`."""
    matches = same("o", columns, row, values)
    if table not in tables:
        return f"EXISTS (SELECT FROM {qualified(table)} o WHERE {matches})"
    coming = tables[table]
    return (
        f"(EXISTS (SELECT FROM {coming.table} o WHERE {matches} AND NOT {coming.has('o')}) "
        f"OR EXISTS (SELECT FROM {coming.name} o WHERE {matches} AND o.{KIND} <> {GONE}))"
    )
