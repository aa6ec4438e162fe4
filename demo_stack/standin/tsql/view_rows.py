"""Turns rows of the catalogue into a system view, as one login sees it."""

import json
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import NamedTuple

from demo_stack.standin.catalog import SQL_SERVER_2016, SQL_SERVER_2017, Database, Table
from demo_stack.standin.sqltypes import NVARCHAR_MAX, SqlType, literal, sql_type, stored_text
from demo_stack.standin.tsql.scope import Query

Row = tuple[object, ...]


class Live(NamedTuple):
    """A cell that Postgres works out when the view is read."""

    sql: str


class Sight(NamedTuple):
    database: Database
    login: str
    tables: list[Table]
    sees_definitions: bool


Rows = Callable[[Sight], Iterable[Row]]
# Each view's columns by the version that brought them, and its rows.
VIEWS: dict[str, tuple[dict[int, str], Rows]] = {}


def view(name: str, columns: str, since_2016: str = "", since_2017: str = "") -> Callable[[Rows], Rows]:
    """A column is `name:type`, or a bare name for a sysname."""

    def register(rows: Rows) -> Rows:
        VIEWS[name] = {0: columns, SQL_SERVER_2016: since_2016, SQL_SERVER_2017: since_2017}, rows
        return rows

    return register


@lru_cache(maxsize=128)
def database_view(name: str, database: Database, login: str) -> Query:
    by_version, rows = VIEWS[name]
    declaration = " ".join(columns for version, columns in by_version.items() if version <= database.version)
    sight = Sight(database, login, database.visible_tables(login), database.allows(login, "VIEW DEFINITION"))
    # Without the right, a definition is NULL (metadata-visibility-configuration.md).
    shown = [sight.sees_definitions or not column.endswith(":definition") for column in declaration.split()]
    return as_query(
        declaration,
        (
            tuple(cell if is_shown else None for cell, is_shown in zip(row, shown, strict=False))
            for row in rows(sight)
        ),
    )


def as_query(declaration: str, rows: Iterable[Row]) -> Query:
    named = (column.partition(":") for column in declaration.split())
    columns = [(name, _type(type_name)) for name, _, type_name in named]
    cells = [[int(cell) if isinstance(cell, bool) else cell for cell in row] for row in rows]
    fields = [f"f{n}" for n in range(len(columns))]
    if any(isinstance(cell, Live) for row in cells for cell in row):
        listed = ", ".join(f"({', '.join(map(_cell, row, (t for _, t in columns)))})" for row in cells)
        return Query(f"SELECT * FROM (VALUES {listed}) r({', '.join(fields)})", columns)
    records = [dict(zip(fields, row, strict=True)) for row in cells]
    typed = ", ".join(f"{field} {type_.postgres}" for field, (_, type_) in zip(fields, columns, strict=True))
    text = literal(stored_text(json.dumps(records, ensure_ascii=False, separators=(",", ":"))))
    return Query(f"SELECT * FROM json_to_recordset({text}::json) r({typed})", columns)


def _type(name: str) -> SqlType:
    return NVARCHAR_MAX if name in ("definition", "long") else sql_type(name or "sysname")


def _cell(cell: object, type_: SqlType) -> str:
    if isinstance(cell, Live):
        return f"({cell.sql})::{type_.postgres}"
    return literal(stored_text(cell) if isinstance(cell, str) else cell, type_)
