"""Keeps all tables of a database once many are asked for, and checks each for changes before it is used."""

import threading
import time
from dataclasses import dataclass, field
from typing import Any

from table_sync.model.columns import SourceTable, TableName
from table_sync.source.design_questions import ANY_OBJECT, COLUMN_SPELLINGS
from table_sync.source.questions import Question, ask, by_first, one_object, unicode
from table_sync.source.server import Session
from table_sync.source.tables import (
    ORIGIN,
    Spellings,
    column_question,
    column_rows,
    index_question,
    indexes_of,
    table_of,
)

# Altering a table, or making an index on it, moves its date.
_STAMP = "object_id, CAST(modify_date AS datetime2(3)), max_column_id_used"
_STAMPS = Question(f"SELECT {unicode('SCHEMA_NAME(schema_id)')}, {unicode('name')}, {_STAMP} FROM sys.tables")
_STAMP_OF_ONE = Question(f"SELECT {_STAMP} FROM sys.tables WHERE object_id = @id")
_KEPT_SECONDS = 300
# All tables are read once this many have been asked for, and they are at least that share of all.
_FEW, _SHARE = 8, 1 / 50


@dataclass
class _Kept:
    since: float = field(default_factory=time.monotonic)
    asked_for: set[TableName] = field(default_factory=set)
    table_count: int | None = None
    tables: dict[TableName, tuple[tuple[Any, ...], SourceTable]] | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)


def kept_table(session: Session, name: TableName) -> SourceTable | None:
    """None where the table has to be read by itself."""
    stamp, table = _tables(session, name).get(name, (None, None))
    if table is None:
        return None
    stamps, origin = ask(session, [_STAMP_OF_ONE, ORIGIN], one_object(name))
    return table if stamps == [stamp] and (not origin or origin[0][0] == table.origin) else None


def _tables(session: Session, wanted: TableName) -> dict[TableName, tuple[tuple[Any, ...], SourceTable]]:
    known, key = session.server.known, (session.database, _Kept)
    kept: _Kept = known.setdefault(key, _Kept())
    if time.monotonic() - kept.since > _KEPT_SECONDS:
        kept = known[key] = _Kept()
    with kept.lock:
        kept.asked_for.add(wanted)
        if kept.tables is None and len(kept.asked_for) >= _FEW:
            kept.table_count = kept.table_count or session.rows("SELECT COUNT(*) FROM sys.tables")[0][0]
            if len(kept.asked_for) >= (kept.table_count or 0) * _SHARE:
                kept.tables = _read_all(session)
        return kept.tables or {}


def _read_all(session: Session) -> dict[TableName, tuple[tuple[Any, ...], SourceTable]]:
    """The stamps come first, so a change during the read makes one stale."""
    questions = [
        _STAMPS,
        COLUMN_SPELLINGS,
        column_question(ANY_OBJECT),
        index_question(ANY_OBJECT),
        ORIGIN,
    ]
    stamps, written, all_columns, all_indexes, origin = ask(session, questions)
    spellings, columns_of, index_rows_of = Spellings(written), by_first(all_columns), by_first(all_indexes)
    tables = {}
    for schema, table, *stamp in stamps:
        name = spellings.table(TableName(schema, table))
        columns = column_rows(columns_of.get(stamp[0], []), spellings.columns(name))
        indexes = indexes_of(index_rows_of.get(stamp[0], []), columns)
        # No stamp shows a lost right to unmask, or for sure a dropped unique index that stands in for a primary key.
        if any(index.is_primary_key for index in indexes) and not any(column.is_masked for column in columns):
            tables[name] = (
                tuple(stamp),
                table_of(session, name, columns, indexes, [], is_view=False, origin=origin),
            )
    return tables
