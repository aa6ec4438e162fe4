"""One routine, or one event of a trigger, as a function of PL/pgSQL."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from table_sync.model.columns import Family
from table_sync.tsql import helpers, times
from table_sync.tsql.conversions import assigned, convert
from table_sync.tsql.declarations import Declared, TableDefinition, read_table
from table_sync.tsql.routines import temporary
from table_sync.tsql.routines.body import Body
from table_sync.tsql.routines.calling import STATUS
from table_sync.tsql.routines.changing import IDENTITY, can_stream
from table_sync.tsql.routines.cursors import Cursors
from table_sync.tsql.routines.frame import Frame, combined
from table_sync.tsql.routines.layout import by_hand
from table_sync.tsql.routines.results import Results, cursor_name, items_of, places_of
from table_sync.tsql.routines.statements import Statements, callee_of
from table_sync.tsql.routines.traits import gives_rows, mentions, trees_of
from table_sync.tsql.routines.undoing import Undoing
from table_sync.tsql.scope import Local
from table_sync.tsql.spelling import bare, called, clause, indented, name, string, table_name
from table_sync.tsql.surroundings import Effects, Parameter, Relation, Signature, Untranslatable
from table_sync.tsql.typed import DATETIME, INT, Type, Value, column_value, type_of

_HARMLESS_OPTIONS = (
    "RECOMPILE",
    "SCHEMABINDING",
    "ENCRYPTION",
    "EXECUTE AS CALLER",
    "EXEC AS CALLER",
    "CALLED",
    "INLINE",
)
_STRICT = "RETURNS NULL ON NULL INPUT"


@dataclass(frozen=True)
class Function:
    sql: str
    signature: Signature
    # In the order of their lines. With any, it is only a draft.
    problems: Sequence[Untranslatable]
    has_tables: bool


def function_of(frame: Frame, *, as_cursors: bool) -> Function:
    """Raises `NeedsCursors` unless that is given."""
    flow = frame.flow
    flow.mixes_types = frame.mixes_types
    for option in frame.text.options:
        if not option.startswith((*_HARMLESS_OPTIONS, _STRICT)):
            frame.opening += _noted(
                frame, Untranslatable(f"rowferry doesn't translate WITH {option}.").at(1), ""
            )
    results = _results(frame, as_cursors)
    frame.has_cursors = results.as_cursors or any(flow.of_kind("open"))
    _declare_variables(frame)
    undoing = Undoing(
        flow,
        frame.text.kind == "trigger",
        lambda each: (callee := callee_of(frame, each)) is None or bool(callee.effects.writes),
        lambda each: results.as_cursors and each in results.places,
    )
    _provide_state(frame, undoing)
    cursors = Cursors(frame)
    statements = Statements(frame, results, cursors, *_ending(frame, results))
    lines = Body(frame, statements, undoing).lines()
    try:
        cursors.require_unseen_writes()
    except Untranslatable as error:
        lines += _noted(frame, error, "")
    lasts = [each for each, steps in flow.next.items() if None in steps]
    if statements.leaving != ["RETURN;"] and (
        flow.start is None or any(each.kind != "return" for each in lasts)
    ):
        lines += statements.leaving[: -1 if statements.leaving[-1] == "RETURN;" else None]
    signature = replace(
        frame.signature,
        columns=frame.signature.columns or results.columns,
        cursors=tuple(
            results.cursors.get(place, ()) for place in range(max(results.cursors, default=-1) + 1)
        ),
        effects=_effects(frame, undoing),
    )
    problems = sorted(frame.problems, key=lambda each: each.line or 0)
    has_tables = any(local.sql.startswith("pg_temp.") for local in frame.locals.values())
    return Function(_spelled(frame, signature, lines), signature, problems, has_tables)


def _noted(frame: Frame, error: Untranslatable, text: str) -> list[str]:
    frame.problems.append(error)
    return by_hand(error, text)


def _results(frame: Frame, as_cursors: bool) -> Results:
    """Also settles whether the procedure has a return value."""
    flow, counts = frame.flow, {}
    for statement in (each for each in flow.statements if each in flow.next):
        callee = callee_of(frame, statement) if statement.kind == "execute" else None
        if count := len(callee.cursors) + bool(callee.columns) if callee else int(gives_rows(statement)):
            counts[statement] = count
            as_cursors |= bool(callee and callee.cursors)
    places = places_of(frame, counts)
    if frame.text.kind != "procedure":
        return Results(frame, places, as_cursors=False)
    codes = [tree.unnest() for each in flow.of_kind("return") for tree in trees_of(each)]
    has_status = any(code != exp.Literal.number(0) for code in codes) if counts else bool(codes)
    frame.signature = replace(frame.signature, has_status=has_status)
    has_more = has_status or any(each.is_output for each in frame.signature.parameters)
    return Results(frame, places, bool(counts) and (as_cursors or has_more or any(places.values())))


def _declare_variables(frame: Frame) -> None:
    """A variable belongs to the whole routine, wherever it is declared."""
    for declared, parameter in zip(frame.text.parameters, frame.signature.parameters, strict=True):
        own, sql = declared.name.casefold(), name(parameter.column.name)
        if parameter.rows:
            frame.locals[own] = Local(parameter.rows, _unnested(sql, parameter.rows), is_writable=False)
            frame.opening += _tested(sql, parameter.rows)
        else:
            frame.variables[own] = column_value(sql, parameter.column)
            frame.opening += _fitted(frame.variables[own])
    frame.opening += [f"{STATUS} := 0;"] * frame.signature.has_status
    for statement in frame.flow.of_kind("declare"):
        try:
            for declared in statement.declared:
                _declare(frame, declared)
        except Untranslatable as error:
            frame.opening += _noted(frame, error.at(statement.line), statement.text)


def _declare(frame: Frame, declared: Declared) -> None:
    if declared.table:
        frame.opening += temporary.create(frame, declared.name, read_table(declared.table))
    elif table_type := frame.names.table_type(declared.type):
        columns = list(frame.names.design.table_types[table_type])
        if any(column.is_identity for column in columns):
            raise Untranslatable(
                "rowferry doesn't translate a variable of a table type that has an identity."
            )
        frame.opening += temporary.create_with(frame, declared.name, columns, TableDefinition())
        frame.typed_tables.add(declared.name.casefold())
    else:
        frame.declare(declared.name, frame.names.scalar(declared.type))


def _unnested(parameter: str, rows: Relation) -> str:
    if not any(type_of(each.source).is_padded for each in rows.columns):
        return f"unnest({parameter})"
    items = (
        f"rpad({sql}, {each.source.length}) AS {name(each.name)}" if type_of(each.source).is_padded else sql
        for each in rows.columns
        for sql in [name("given", each.name)]
    )
    return f"(SELECT {', '.join(items)} FROM unnest({parameter}) AS given)"


def _tested(parameter: str, rows: Relation) -> list[str]:
    """For what a composite type doesn't refuse by itself."""
    columns = [(name("given", each.name), each.source) for each in rows.columns]
    faults = {
        ("not_null_violation", "NULL"): [f"{sql} IS NULL" for sql, each in columns if not each.nullable],
        ("string_data_right_truncation", "text"): [
            f"length(rtrim({sql})) > {each.length}"
            for sql, each in columns
            if each.family is Family.TEXT and each.length
        ],
    }
    lines = []
    for (error, what), tests in faults.items():
        message = string(f"A row of {parameter} has {what} that its column doesn't take.")
        test = f"IF EXISTS (SELECT FROM unnest({parameter}) AS given WHERE {' OR '.join(tests)}) THEN"
        lines += [test, f"    RAISE {error} USING MESSAGE = {message};", "END IF;"] if tests else []
    return lines


def _fitted(parameter: Value) -> list[str]:
    """Postgres hands a parameter on as it was given, where SQL Server cuts or rounds it to its type."""
    type_ = parameter.type
    if type_ == DATETIME:
        sql = called(helpers.DATETIME.sql, parameter.sql)
    elif type_.family is Family.DECIMAL:
        sql = f"{parameter.sql}::{type_.in_postgres}"
    elif type_.family in (Family.TEXT, Family.BINARY):
        wide = {Family.TEXT: "nvarchar" if type_.is_unicode else "varchar"}.get(type_.family, "varbinary")
        sql = convert(replace(parameter, type=Type(wide)), type_).sql
    elif type_.family in (Family.TIMESTAMP, Family.INSTANT) and type_.scale < 6:
        wide = "datetime2" if type_.family is Family.TIMESTAMP else type_.name
        sql = convert(replace(parameter, type=Type(wide, scale=7)), type_).sql
    else:
        sql = (
            f"{parameter.sql}::time({type_.scale})"
            if type_.family is Family.TIME and type_.scale < 6
            else parameter.sql
        )
    return [] if sql == parameter.sql else [f"{parameter.sql} := {bare(sql)};"]


def _provide_state(frame: Frame, undoing: Undoing) -> None:
    """Variables for what SQL Server keeps by itself, as far as the routine asks for it."""
    for own, wanted, first in (
        ("@@rowcount", "row_count", ""),
        ("@@error", "error", "0"),
        ("@@fetch_status", "fetch_status", "-1"),
    ):
        if frame.is_mentioned(own):
            frame.provide(own, wanted, INT, first)
    if frame.is_mentioned(*IDENTITY):
        frame.provide("@@identity", "last_identity", Type("decimal", 38))
        frame.variables["scope_identity()"] = frame.variables["@@identity"]
    if undoing.needs_count:
        count = frame.provide("@@trancount", "transactions", INT, str(int(undoing.is_trigger)))
        frame.variables["xact_state()"] = Value(f"least({count}, 1)", INT)
    # Postgres's clock stands still during a call, so a loop that waits for it would never end.
    flow = frame.flow
    if any(
        mentions(each, *times.CLOCKS) and (each.kind == "while" or flow.places[each].loop)
        for each in flow.statements
    ):
        for clock in (
            each for each in times.CLOCKS if frame.surroundings.zone or "utc" in each or "offset" in each
        ):
            now = times.now(clock, frame.surroundings.zone)
            frame.variables[f"{clock}()"] = now.seen_as(
                now.sql.replace("statement_timestamp()", "(SELECT clock_timestamp())")
            )
            frame.overall = replace(frame.overall, is_volatile=True)


def _ending(frame: Frame, results: Results) -> tuple[list[str], str]:
    """What a bare RETURN becomes, and the name of a returned table that needs no temporary one."""
    returns = frame.text.returns
    if frame.text.kind == "trigger" or frame.signature.returns:
        return ["RETURN NULL;"], ""
    if returns is None or not returns.name:
        return ["RETURN;"], ""
    table = read_table(returns.table)
    if can_stream(frame, returns.name, table):
        return ["RETURN;"], returns.name.casefold()
    frame.opening += temporary.create(frame, returns.name, table)
    local = frame.locals[returns.name.casefold()]
    values = [column_value(name("result", each.name), each) for each in local.relation.columns]
    select = clause("SELECT", items_of(values, frame.signature.columns))
    return [f"RETURN QUERY\n{select}\nFROM {local.sql} AS result;", "RETURN;"], ""


def _effects(frame: Frame, undoing: Undoing) -> Effects:
    flow = frame.flow
    has_tables = any(local.is_writable for local in frame.locals.values())
    own = Effects(
        is_volatile=has_tables,
        rolls_back=any(
            not (undoing.ends_in_error(each) or undoing.is_savepoint(each))
            for each in flow.of_kind("rollback")
        ),
    )
    halfway = False
    for write in (each for each in flow.next if undoing.writes_stored(each)):
        tried, callee = flow.places[write].catcher, callee_of(frame, write)
        if not (tried and undoing.is_rolled_back(write, tried)):
            later = flow.reach(flow.next[write])
            halfway |= any(each and flow.can_fail(each) and not flow.places[each].catcher for each in later)
            halfway |= bool(callee and callee.effects.can_fail_halfway)
    return replace(combined([own, frame.overall, *frame.effects.values()]), can_fail_halfway=halfway)


def _spelled(frame: Frame, signature: Signature, lines: Sequence[str]) -> str:
    declarations = [f"    {own} {rest};" for own, rest in frame.declarations.items()]
    statements = "\n".join([*frame.opening, "", *lines])
    statements = re.sub(r"\n{3,}", "\n\n", statements).strip("\n") or "NULL;"
    body = "\n".join(
        [
            "#variable_conflict use_variable",
            *["DECLARE"] * bool(declarations),
            *declarations,
            "BEGIN",
            indented(statements),
            "END",
        ]
    )
    tag = next(
        each
        for number in range(len(body))
        if (each := f"${'body' * bool(number)}{number or ''}$") not in body
    )
    effects = signature.effects
    is_volatile = effects.is_volatile or effects.writes or frame.text.kind == "trigger"
    traits = " STABLE" * (not is_volatile) + " STRICT" * (_STRICT in frame.text.options)
    # Without a target, it isn't known where citext will be.
    home = frame.surroundings.blind_type
    path = dict.fromkeys([signature.target.schema, *([home.schema, "public", "extensions"] if home else [])])
    return "\n".join(
        [
            f"CREATE OR REPLACE FUNCTION {table_name(signature.target)}{_listed(_parameters(frame, signature))}",
            *_returns(frame, signature),
            f"LANGUAGE plpgsql{traits}",
            f"SET search_path = {', '.join(map(name, path))}",
            f"AS {tag}\n{body}\n{tag};",
        ]
    )


def _listed(items: Sequence[str]) -> str:
    return (
        f"({', '.join(items)})" if len("".join(items)) < 40 else "(\n" + indented(",\n".join(items)) + "\n)"
    )


def _parameters(frame: Frame, signature: Signature) -> list[str]:
    """Behind one with a default, Postgres wants one on each. That of a required parameter raises an error."""
    spelled, has_defaults = [], False
    for declared, parameter in zip(frame.text.parameters, signature.parameters, strict=True):
        held_as = f"{table_name(parameter.rows.target)}[]" if parameter.rows else parameter.column.held_as
        default = (
            called(helpers.REQUIRED.sql, string(parameter.column.name), f"NULL::{held_as}") * has_defaults
        )
        if parameter.has_default:
            default, has_defaults = _default(frame, declared, parameter), True
        mode = "INOUT " * parameter.is_output
        spelled.append(f"{mode}{name(parameter.column.name)} {held_as}{' DEFAULT ' * bool(default)}{default}")
    outputs = [f"{STATUS} integer"] * signature.has_status
    outputs += [f"{cursor_name(place)} refcursor" for place in range(len(signature.cursors))]
    return spelled + [f"OUT {each}" for each in outputs]


def _default(frame: Frame, declared: Declared, parameter: Parameter) -> str:
    if (node := declared.default) is None:
        return "'{}'"
    # A bare word is text here.
    node = exp.National(this=node.name) if isinstance(node, exp.Column) else node
    value = frame.value(node, frame.scope())
    return assigned(value, type_of(parameter.column.source), is_declared=False)


def _returns(frame: Frame, signature: Signature) -> list[str]:
    if signature.columns:
        return [
            f"RETURNS TABLE {_listed([f'{name(each.name)} {each.held_as}' for each in signature.columns])}"
        ]
    if signature.returns or frame.text.kind == "trigger":
        return [f"RETURNS {signature.returns.held_as if signature.returns else 'trigger'}"]
    has_outputs = (
        signature.has_status or signature.cursors or any(each.is_output for each in signature.parameters)
    )
    return [] if has_outputs else ["RETURNS void"]
