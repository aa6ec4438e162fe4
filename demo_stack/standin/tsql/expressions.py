"""Scalar expressions and conditions."""

from dataclasses import replace

from sqlglot import exp

from demo_stack.standin.catalog import SQL_SERVER_2016, Module
from demo_stack.standin.errors import SqlError, unsupported
from demo_stack.standin.sqltypes import (
    BIGINT,
    DEFAULT_COLLATION,
    FLOAT,
    INT,
    MAX,
    NULL,
    NVARCHAR_MAX,
    VARBINARY_MAX,
    SqlType,
    Value,
    language_of,
    literal,
    sql_type,
    stored_text,
)
from demo_stack.standin.tsql import functions, metadata
from demo_stack.standin.tsql.arithmetic import operate
from demo_stack.standin.tsql.conversions import LINGUISTIC, comparable, convert, order_key, unified
from demo_stack.standin.tsql.scope import Scope, late, only
from demo_stack.standin.tsql.stored_form import users_function
from demo_stack.standin.tsql.syntax import COMPARISONS, OPERATORS, Reader


def scalar(node: exp.Expr, scope: Scope) -> Value:
    value = _scalar(node, scope)
    member = scope.group_members.get(value.sql) if scope.group_members else None
    return Value(member, value.type) if member else value


def _scalar(node: exp.Expr, scope: Scope) -> Value:
    match node:
        case exp.Literal() if not node.is_string:
            return _number(node.this)
        case exp.Literal() | exp.National():
            return _text(node.this, national=isinstance(node, exp.National))
        case exp.HexString():
            raw = bytes.fromhex("0" * (len(node.this) % 2) + node.this)
            type_ = SqlType("varbinary", MAX if len(raw) > 8000 else len(raw) or 1)
            return Value(literal(raw, type_), type_)
        case exp.Null():
            return Value(literal(None, NULL), NULL)
        case exp.Column():
            return scope.column(node.table, node.name)
        case exp.Parameter():
            return _variable(node.this, scope)
        case exp.NextValueFor():
            database = scope.translation.database
            counter = database.existing(database.sequences, node.this)
            return convert(Value(f"nextval('{database.stored('s', counter.id)}')", BIGINT), counter.type)
        case exp.Paren():
            return scalar(node.this, scope)
        case exp.Neg():
            operand = scalar(node.this, scope)
            return Value(
                f"(- {operand.sql})", sql_type("smallint") if operand.type.size == 1 else operand.type
            )
        case exp.Convert():
            operand, to = scalar(node.this, scope), node.args["to"]
            if operand.type.family == to.family == "text":
                to = replace(to, collation=operand.type.collation)
            style = node.args["style"]
            # Before 2016, a float's style 3 is style 0 (cast-and-convert-transact-sql.md).
            if style == 3 and operand.type.family == "float" and _is_before_2016(scope):
                style = 0
            return convert(operand, to, style)
        case exp.Collate():
            operand, name = scalar(node.this, scope), node.expression.name
            collation = DEFAULT_COLLATION if name.upper() == "DATABASE_DEFAULT" else name
            if operand.type.family != "text":
                raise SqlError(447, f"Expression type {operand.type.name} is invalid for COLLATE clause.")
            return convert(operand, replace(operand.type, collation=collation))
        case exp.Case():
            return _case(node, scope)
        case exp.Subquery():
            sql, type_ = _single_column(node, scope)
            return Value(f"({sql})", type_)
        case exp.Anonymous():
            return _call(node, scope)
        case exp.Window():
            return _window(node, scope)
    if operator := OPERATORS.get(type(node)):
        return operate(operator.replace("^", "#"), scalar(node.this, scope), scalar(node.expression, scope))
    raise unsupported(f"{node.key.upper()} as a value")


def condition(node: exp.Expr, scope: Scope) -> str:
    match node:
        case exp.Paren():
            return condition(node.this, scope)
        case exp.And() | exp.Or():
            return f"({f' {node.key} '.join(condition(part, scope) for part in node.flatten())})"
        case exp.Not():
            return f"(NOT {condition(node.this, scope)})"
        case exp.Exists():
            return f"EXISTS ({scope.query(node.this).sql})"
        case exp.Is() if isinstance(node.expression, exp.Null):
            return f"({scalar(node.this, scope).sql} IS {'NOT ' if node.args.get('negate') else ''}NULL)"
        case exp.Between():
            bounds = [scalar(node.args[part], scope) for part in ("this", "low", "high")]
            return "({} BETWEEN {} AND {})".format(*comparable(bounds, ordered=True))
        case exp.In():
            return _membership(node, scope)
        case exp.Like():
            return _like(node, "", scope)
        case exp.Escape() if isinstance(node.this, exp.Like):
            return _like(node.this, node.expression.name, scope)
    if operator := COMPARISONS.get(type(node)):
        sides = [scalar(node.this, scope), scalar(node.expression, scope)]
        left, right = comparable(sides, ordered=operator not in ("=", "<>"))
        return f"({left} {operator} {right})"
    raise SqlError(4145, "An expression of non-boolean type specified where a condition is expected.")


def ordering(value: Value, node: exp.Expr) -> str:
    # The sum keeps Postgres from reading a constant as a column's position.
    key = "0 + 0" if value.sql.isdigit() else order_key(value)
    return f"{key} {'DESC NULLS LAST' if node.args.get('desc') else 'NULLS FIRST'}"


def _number(text: str) -> Value:
    if "e" in text.lower():
        return Value(literal(text, FLOAT), FLOAT)
    whole, point, fraction = text.partition(".")
    if not point and int(whole) < 2**31:
        return Value(whole, INT)
    return Value(text, sql_type("numeric", len(whole.lstrip("0") + fraction) or 1, len(fraction)))


def _text(text: str, *, national: bool) -> Value:
    codec = language_of(DEFAULT_COLLATION).codec
    stored = stored_text(text if national else text.encode(codec, "replace").decode(codec))
    length = MAX if len(stored) > (4000 if national else 8000) else len(stored) or 1
    return Value(literal(stored), SqlType("nvarchar" if national else "varchar", length))


def _variable(name: str, scope: Scope) -> Value:
    if name.startswith("@@"):
        return metadata.session_fact(name, scope.translation.database)
    if name in scope.arguments:
        return scope.arguments[name]
    if name not in scope.translation.variables:
        raise SqlError(137, f'Must declare the scalar variable "{name}".')
    return late(name, scope.translation.variables[name])


def _case(node: exp.Case, scope: Scope) -> Value:
    branches = node.args["ifs"]
    tests = [
        exp.EQ(this=node.this.copy(), expression=branch.this.copy()) if node.this else branch.this
        for branch in branches
    ]
    results = [branch.args["true"] for branch in branches] + [node.args.get("default") or exp.Null()]
    return _choice(tests, results, scope)


def _choice(tests: list[exp.Expr], results: list[exp.Expr], scope: Scope) -> Value:
    *values, otherwise = unified([scalar(result, scope) for result in results])
    arms = (
        f"WHEN {condition(test, scope)} THEN {value.sql}" for test, value in zip(tests, values, strict=True)
    )
    return Value(f"(CASE {' '.join(arms)} ELSE {otherwise.sql} END)", otherwise.type)


def _single_column(node: exp.Expr, scope: Scope) -> Value:
    query = scope.query(node)
    if len(query.columns) != 1:
        raise SqlError(116, "Only one expression can be specified in the select list of this subquery.")
    return Value(query.sql, query.columns[0][1])


def _membership(node: exp.In, scope: Scope) -> str:
    only(node, "this", "expressions", "query")
    sought = scalar(node.this, scope)
    if subquery := node.args.get("query"):
        sql, type_ = _single_column(subquery, scope)
        alias = scope.translation.alias()
        left, right = comparable([sought, Value(f"{alias}.member", type_)], ordered=False)
        return f"({left} IN (SELECT {right} FROM ({sql}) {alias}(member)))"
    left, *members = comparable([sought, *(scalar(item, scope) for item in node.expressions)], ordered=False)
    return f"({left} IN ({', '.join(members)}))"


def _like(node: exp.Like, escape: str, scope: Scope) -> str:
    text = scalar(node.this, scope)
    subject, pattern = (convert(side, NVARCHAR_MAX).sql for side in (text, scalar(node.expression, scope)))
    # SIMILAR TO knows the [a-z] of T-SQL's LIKE. Its other operators are put in brackets to make them plain.
    pattern = rf"regexp_replace({pattern}, '[|*+?(){{}}](?![^[]*\])', '[\&]', 'g')"
    if "_ci_" in text.type.collation.lower():
        subject, pattern = (f"lower({side} {LINGUISTIC})" for side in (subject, pattern))
    negation = "NOT " if node.args.get("negate") else ""
    return f"({subject} {negation}SIMILAR TO {pattern} ESCAPE {literal(escape)})"


def _call(node: exp.Anonymous, scope: Scope, window: str = "") -> Value:
    name, arguments = node.name, node.expressions
    if name.removesuffix(" DISTINCT") in functions.AGGREGATES and len(arguments) == 1:
        ungrouped = scope if window else replace(scope, group_members={})
        operand = Value("*", INT) if isinstance(arguments[0], exp.Star) else scalar(arguments[0], ungrouped)
        return functions.aggregate(name, operand, window)
    if window:
        raise unsupported(f"{name} with OVER")
    if name == "IIF":
        return _choice(arguments[:1], arguments[1:], scope)
    if name in functions.WITH_DATE_PART:
        return functions.with_date_part(
            name, arguments[0].name, [scalar(rest, scope) for rest in arguments[1:]]
        )
    if function := users_function(node, scope.translation.database):
        body, inner = entered(function, node, scope)
        return convert(scalar(body.scalar(), inner), function.returns or INT)
    values = [scalar(argument, scope) for argument in arguments]
    # Before 2016 it takes 8,000 bytes (hashbytes-transact-sql.md).
    if name == "HASHBYTES" and _is_before_2016(scope):
        values[-1] = Value(f"tsql.at_most_8000({convert(values[-1], VARBINARY_MAX).sql})", VARBINARY_MAX)
    return metadata.call(name, values, scope.translation) or functions.call(name, values)


def _is_before_2016(scope: Scope) -> bool:
    return scope.translation.database.version < SQL_SERVER_2016


def entered(function: Module, call: exp.Expr, scope: Scope) -> tuple[Reader, Scope]:
    """The body of a user's function, and the scope in which its parameters stand for the call's arguments."""
    if function.body is None:
        raise unsupported("calling a function of more than one statement")
    given = zip(function.parameters, call.expressions[1:], strict=True)
    arguments = {name: convert(scalar(node, scope), type_) for (name, type_), node in given}
    return Reader(function.body), Scope(scope.translation, arguments=arguments)


def _window(node: exp.Window, scope: Scope) -> Value:
    only(node, "this", "partition_by", "order", "over")
    clauses = []
    if partition := node.args.get("partition_by"):
        clauses.append(f"PARTITION BY {', '.join(order_key(scalar(part, scope)) for part in partition)}")
    if order := node.args.get("order"):
        keys = (ordering(scalar(item.this, scope), item) for item in order.expressions)
        clauses.append(f"ORDER BY {', '.join(keys)}")
    window = f" OVER ({' '.join(clauses)})"
    if node.this.name in ("ROW_NUMBER", "RANK", "DENSE_RANK"):
        return Value(f"{node.this.name}(){window}", BIGINT)
    return _call(node.this, scope, window)
