"""Gives a file the queue's schema. Tables that another program made are rebuilt, with all that they hold."""

import sqlite3
from collections.abc import Iterator
from importlib import resources
from pathlib import Path

from queue_db.errors import QueueError

SCHEMA_VERSION = 1

# The columns without which a table is not the documented one.
_ESSENTIAL = {
    "task_queue": {"id", "task_type", "status"},
    "worker_heartbeats": {"worker_id", "last_heartbeat"},
    "task_logs": {"id", "task_id", "event_type"},
}
_VIEWS = ("v_active_tasks", "v_worker_status", "v_task_stats")
# Renaming a table then leaves what refers to its name alone, and rows keep values that the queue wouldn't write.
_WHILE_REBUILDING = (
    "PRAGMA foreign_keys = {}; PRAGMA legacy_alter_table = {}; PRAGMA ignore_check_constraints = {}"
)


def refuse_other_tables(connection: sqlite3.Connection, path: Path) -> None:
    for table, essential in _ESSENTIAL.items():
        if (columns := _columns(connection, table)) and (lacking := essential - set(columns)):
            raise QueueError(
                f"The file {path} is not a queue: its table {table} lacks {', '.join(sorted(lacking))}. "
                "It was left as it is."
            )


def create_schema(connection: sqlite3.Connection) -> None:
    """In one transaction, so any number of processes can meet the file at once."""
    connection.executescript(_WHILE_REBUILDING.format("OFF", "ON", "ON"))
    try:
        with connection:
            connection.execute("BEGIN IMMEDIATE")
            if connection.execute("PRAGMA user_version").fetchone()[0] < SCHEMA_VERSION:
                _build(connection)
                connection.execute(f"PRAGMA user_version = {SCHEMA_VERSION}")
    finally:
        connection.executescript(_WHILE_REBUILDING.format("ON", "OFF", "OFF"))


def _build(connection: sqlite3.Connection) -> None:
    present = [table for table in _ESSENTIAL if _columns(connection, table)]
    attached = [
        row
        for row in connection.execute(
            "SELECT * FROM sqlite_master WHERE type IN ('index', 'trigger')"
        ).fetchall()
        if row["sql"] and row["tbl_name"].lower() in present
    ]
    for row in attached:
        connection.execute(f"DROP {row['type']} {_quoted(row['name'])}")
    for view in _VIEWS:
        connection.execute(f"DROP VIEW IF EXISTS {view}")
    for table in present:
        connection.execute(f"ALTER TABLE {table} RENAME TO former_{table}")
    for statement in _schema_statements():
        connection.execute(statement)
    for table in present:
        _move_rows(connection, f"former_{table}", table)
    own = {name.lower() for (name,) in connection.execute("SELECT name FROM sqlite_master")}
    for row in attached:
        if row["name"].lower() not in own:
            connection.execute(row["sql"])


def _move_rows(connection: sqlite3.Connection, former: str, table: str) -> None:
    theirs, own = _columns(connection, former), _columns(connection, table)
    for name, column in theirs.items():
        if name not in own:
            connection.execute(f"ALTER TABLE {table} ADD COLUMN {_quoted(column['name'])} {column['type']}")
    names = ", ".join(map(_quoted, theirs))
    values = ", ".join(
        f"coalesce({_quoted(name)}, {own[name]['dflt_value']})"
        if name in own and own[name]["dflt_value"]
        else _quoted(name)
        for name in theirs
    )
    # Ids of purged tasks are not handed out again.
    connection.execute("UPDATE sqlite_sequence SET name = ? WHERE name = ?", (table, former))
    connection.execute(f"INSERT INTO {table} ({names}) SELECT {values} FROM {former}")
    connection.execute(f"DROP TABLE {former}")


def _schema_statements() -> Iterator[str]:
    """One at a time, because `executescript` would end the transaction."""
    statement = ""
    for line in resources.files("queue_db").joinpath("schema.sql").read_text(encoding="utf-8").splitlines():
        if sqlite3.complete_statement(statement := f"{statement}{line}\n"):
            yield statement
            statement = ""


def _columns(connection: sqlite3.Connection, table: str) -> dict[str, sqlite3.Row]:
    return {row["name"].lower(): row for row in connection.execute(f"PRAGMA table_info({table})")}


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
