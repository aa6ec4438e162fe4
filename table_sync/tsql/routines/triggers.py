"""Triggers. They fire once for each statement, and Postgres allows transition tables only for one event each.

Postgres's INSTEAD OF sees one row at a time. So that part only gathers the rows, and the statement's end does the rest.
"""

import zlib
from collections.abc import Callable
from dataclasses import replace

from sqlglot import exp

from table_sync.model.columns import TableName
from table_sync.model.names import suffixed
from table_sync.tsql import helpers
from table_sync.tsql.declarations import TableDefinition
from table_sync.tsql.reading import RoutineText
from table_sync.tsql.routines import temporary
from table_sync.tsql.routines.frame import Frame
from table_sync.tsql.routines.layout import block, by_hand
from table_sync.tsql.routines.traits import is_quiet, mentions, trees_of
from table_sync.tsql.routines.translating import Function, function_of
from table_sync.tsql.scope import Local
from table_sync.tsql.spelling import bracketed, name, string, table_name
from table_sync.tsql.surroundings import Relation, Untranslatable
from table_sync.tsql.typed import BIT, INT, Value, column_value
from table_sync.tsql.writes import storing

_TRANSITIONS = {
    "INSERT": {"inserted": "NEW"},
    "UPDATE": {"inserted": "NEW", "deleted": "OLD"},
    "DELETE": {"deleted": "OLD"},
}
_THE_ROW = "coalesce(NEW, OLD)"
_UNCOUNTED = (
    "It stands in for a write to a table, and Postgres would tell the application that no row was written."
)


def trigger_of(
    text: RoutineText, table: TableName, target: TableName, frame_for: Callable[[TableName], Frame]
) -> list[Function]:
    """One for each event, with the statements that put it on its table."""
    if not text.events:
        raise Untranslatable("It fires on no INSERT, UPDATE or DELETE.")
    functions = []
    for event in text.events:
        own = suffixed(target.table, f"_{event.lower()}") if len(text.events) > 1 else target.table
        functions.append(_of_event(frame_for(replace(target, table=own)), table, event))
    return functions


def _of_event(frame: Frame, table: TableName, event: str) -> Function:
    relation, target = frame.surroundings.relations.get(table), frame.signature.target
    if relation is None or not (relation.design or frame.text.is_instead_of):
        raise Untranslatable("Its table is not one that rowferry created.")
    on, transitions = table_name(relation.target), _TRANSITIONS[event]
    for own in ("inserted", "deleted"):
        frame.locals[own] = Local(
            relation, own if own in transitions else f"(SELECT * FROM {on} WHERE false)", False
        )
    # A setting's name allows few characters, and few of them.
    setting = f"rowferry.trigger_{zlib.crc32(table_name(target).encode()):08x}"
    frame.own_trigger = (table, setting)
    is_own_write = f"IF current_setting({string(setting)}, true) = (pg_trigger_depth() - 1)::text THEN"
    frame.opening += [
        "-- As in SQL Server, it doesn't fire for its own writes.",
        *block(is_own_write, [f"RETURN {_THE_ROW if frame.text.is_instead_of else 'NULL'};"], "END IF;"),
    ] * _may_write(frame, table)
    if frame.text.is_instead_of:
        firings = _gathering(frame, relation, event)
    else:
        _require_no_idle_cascade(frame, relation, event)
        referencing = " ".join(f"{side} TABLE AS {own}" for own, side in transitions.items())
        firings = {"": f"AFTER {event} ON {on}\nREFERENCING {referencing}\nFOR EACH STATEMENT"}
    statements = _updated_columns(frame, relation, event, setting)
    start = frame.flow.start
    if start and mentions(start, "@@rowcount"):
        count, rows = frame.provide("@@rowcount", "row_count", INT), frame.locals[next(iter(transitions))]
        frame.opening.append(f"{count} := (SELECT count(*) FROM {rows.sql});")
    function = function_of(frame, as_cursors=False)
    statements += (
        f"CREATE TRIGGER {name(suffixed(target.table, suffix))} {when} EXECUTE FUNCTION {table_name(target)}();"
        for suffix, when in firings.items()
    )
    return replace(function, sql="\n\n".join([function.sql, *statements]))


def _gathering(frame: Frame, relation: Relation, event: str) -> dict[str, str]:
    """Fills `inserted` and `deleted` in place of the write. Gives when it fires, by the suffix of each trigger."""
    on, is_view = table_name(relation.target), relation.design is None
    if not (is_view or frame.flow.always_fails(frame.flow.start)):
        frame.problems.append(problem := Untranslatable(_UNCOUNTED).at(1))
        frame.opening += by_hand(problem, "")
    frame.has_cursors = any(frame.flow.of_kind("open"))
    copied = [column for column in relation.columns if column.source.part is None]
    sources = [replace(column.source, nullable=True, is_identity=False) for column in copied]
    emptying, adding = [], []
    for own, side in _TRANSITIONS[event].items():
        emptying += temporary.create_with(frame, f"#{own}", sources, TableDefinition())
        frame.locals[own] = rows = replace(frame.locals.pop(f"#{own}"), is_writable=False)
        values = [column_value(f"{side}.{name(column.name)}", column) for column in copied]
        adding.append(f"INSERT INTO {rows.sql}\nVALUES {bracketed(storing(rows.relation.columns)(values))};")
    # What a row's trigger gives back is counted. On a table it would be written too.
    counted = _THE_ROW if is_view else "NULL"
    frame.opening += [
        *block("IF TG_LEVEL = 'ROW' THEN", [*adding, f"RETURN {counted};"]),
        *block("ELSIF TG_WHEN = 'BEFORE' THEN", [*emptying, "RETURN NULL;"], "END IF;"),
    ]
    return {
        "_start": f"BEFORE {event} ON {on}\nFOR EACH STATEMENT",
        "_row": f"{'INSTEAD OF' if is_view else 'BEFORE'} {event} ON {on}\nFOR EACH ROW",
        "": f"AFTER {event} ON {on}\nFOR EACH STATEMENT",
    }


def _updated_columns(frame: Frame, relation: Relation, event: str, setting: str) -> list[str]:
    """UPDATE(column) asks whether the SET has the column. A trigger on it notes that, and its name sorts first."""
    calls = (
        call
        for each in frame.flow.statements
        for tree in trees_of(each)
        for call in tree.find_all(exp.Anonymous)
    )
    asked = {
        call.expressions[0].name.casefold()
        for call in calls
        if call.name.lower() == "update" and call.expressions
    }
    statements = []
    for place, column in enumerate(relation.columns):
        if (own := column.source.name.casefold()) not in asked:
            continue
        sql = str(event == "INSERT").lower()
        if event == "UPDATE":
            note = string(f"{setting}_{place}")
            sql = frame.hidden(
                f"sets_{column.name}", f"boolean := coalesce(current_setting({note}, true) = 'yes', false)"
            )
            frame.opening.append(f"PERFORM set_config({note}, '', true);")
            trigger = name(suffixed(f"!{frame.signature.target.table}", f"_{place}"))
            statements.append(
                f"CREATE TRIGGER {trigger} AFTER UPDATE OF {name(column.name)} ON {table_name(relation.target)}\n"
                f"FOR EACH STATEMENT EXECUTE FUNCTION {helpers.NOTE_UPDATE.sql}({note});"
            )
        frame.variables[f"update({own})"] = Value(sql, BIT)
    return statements


def _may_write(frame: Frame, table: TableName) -> bool:
    statements = frame.flow.of_kind("insert", "update", "delete", "merge", "execute")
    return any(mentions(each, table.table.casefold(), "exec", "execute") for each in statements)


def _require_no_idle_cascade(frame: Frame, relation: Relation, event: str) -> None:
    """A cascade that finds no row fires the trigger in Postgres, and doesn't in SQL Server."""
    assert relation.design is not None
    actions = {"DELETE": ("CASCADE",), "UPDATE": ("SET NULL", "SET DEFAULT")}.get(event, ())
    keys = relation.design.foreign_keys
    if not any(
        key.on_delete in actions or (event == "UPDATE" and key.on_update != "NO ACTION") for key in keys
    ):
        return
    flow = frame.flow
    asks = ("inserted", "deleted", "@@rowcount")
    for each in flow.reach([flow.start], lambda each: each.kind in ("if", "open") and mentions(each, *asks)):
        is_felt = each and (
            each.kind in ("raiserror", "throw", "rollback") or not (is_quiet(each) or each.kind == "select")
        )
        if each and is_felt and not mentions(each, *asks):
            raise Untranslatable("A cascade that finds no row would run this in Postgres too.").at(each.line)
