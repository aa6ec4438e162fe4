"""INSERT, UPDATE, DELETE and MERGE."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from table_sync.tsql.calls import is_default
from table_sync.tsql.conversions import stored_in
from table_sync.tsql.expressions import Expressions, ordered
from table_sync.tsql.functions import alike
from table_sync.tsql.queries import common_tables, expressions_in, has_one_row, query, row_count, selected
from table_sync.tsql.scope import Named, Rows, Scope, fresh_name
from table_sync.tsql.selects import Query
from table_sync.tsql.spelling import all_of, bracketed, clause, compact, enclosed, indented, name
from table_sync.tsql.surroundings import Column, Untranslatable
from table_sync.tsql.syntax import expect_only, unknown
from table_sync.tsql.tables import Stored, Tables, hints_of, own_name, require_equality
from table_sync.tsql.typed import NULL, Value, common_type


@dataclass(frozen=True)
class Write:
    table: Stored
    # Without its WITH and its RETURNING.
    body: str
    common: str = ""
    # What its OUTPUT gives.
    output: Sequence[Named] = ()
    # Of an INSERT into a table that has one.
    identity: str | None = None
    is_single: bool = False

    def returning(self, items: Sequence[str]) -> str:
        return self.body + ("\n" + clause("RETURNING", items) if items else "")

    def then(self, alias: str, items: Sequence[str], rest: str) -> str:
        """`rest` reads what it returns, as `alias (…)`."""
        head = f"{self.common.rstrip()},\n" if self.common else "WITH "
        return f"{head}{alias} AS {enclosed(self.returning(items))}\n{rest}"


def write(node: exp.Expr, outer: Scope, rows: Query | None = None) -> Write:
    """`rows` stands for the EXEC of an INSERT."""
    scope = outer.inner()
    common = common_tables(node, scope)
    if isinstance(node, exp.Insert):
        found = _insert(node, scope, rows)
    else:
        found = _merge(node, scope) if isinstance(node, exp.Merge) else _change(node, scope)
    return replace(found, common=common)


def written_table(node: exp.Expr, scope: Scope) -> Stored:
    if not isinstance(node, exp.Table) or (not node.db and own_name(node).casefold() in scope.common):
        raise Untranslatable("rowferry translates a write only to a table, not to a subquery or a WITH.")
    stored = Tables(scope, query).stored(node)
    if not stored.is_writable:
        raise Untranslatable(
            f"It writes to {own_name(node)}, and rowferry translates a write only to a table."
        )
    return stored


def filled_columns(table: Stored, listed: Sequence[exp.Expr]) -> list[Column]:
    """Without a list, those that SQL Server doesn't fill itself."""
    design = table.relation.design
    assert design is not None
    computed = {each.column for each in design.computed}
    own = {
        c.name for c in design.table.columns if c.is_identity or c.name in computed or c.type == "rowversion"
    }
    names = [each.name for each in listed] or [c.name for c in design.table.columns if c.name not in own]
    held = {column.source.name.casefold(): column for column in table.relation.columns}
    for each in names:
        if each.casefold() not in held:
            raise Untranslatable(f"It writes {each}, which is no column that is copied.")
        if held[each.casefold()].source.name in own:
            raise Untranslatable(f"It writes {each}, which SQL Server fills by itself.")
    return [held[each.casefold()] for each in names]


def storing(columns: Sequence[Column]) -> Callable[[Sequence[Value]], list[str]]:
    def items(values: Sequence[Value]) -> list[str]:
        _require_same_number(values, columns)
        return [stored_in(value, column) for value, column in zip(values, columns, strict=True)]

    return items


def _require_same_number(values: Sequence[object], columns: Sequence[Column]) -> None:
    if len(values) != len(columns):
        raise Untranslatable(f"It inserts {len(values)} values into {len(columns)} columns.")


def _insert(node: exp.Expr, scope: Scope, rows: Query | None) -> Write:
    expect_only(node, "this", "expression", "returning", "with_")
    table, source = written_table(node.this.this, scope), node.expression
    own = scope.inner()
    head = (
        f"INSERT INTO {Tables(own, query).enter(table, own_name(node.this.this), hints_of(node.this.this))}"
    )
    if not node.args.get("returning") and not _identity_of(table, own.tables[0]):
        head = f"INSERT INTO {table.sql}"
    is_single = source is None or (isinstance(source, exp.Values) and len(source.expressions) == 1)
    if source is None or isinstance(source, exp.Values):
        body = head + _listed_values(table, node.this.expressions, source, expressions_in(scope))
    else:
        columns = filled_columns(table, node.this.expressions)
        # The order decides which row gets which identity.
        rows = rows or query(ordered(source), scope)
        names, is_single = bracketed(name(column.name) for column in columns), rows.is_never_empty
        body = f"{head} {names}\n{rows.reshaped(storing(columns), scope.uses.aliases)}"
    output = _output(node, replace(own, tables=[replace(own.tables[0], name="inserted")]))
    return Write(table, compact(body), "", output, _identity_of(table, own.tables[0]), is_single)


def _identity_of(table: Stored, rows: Rows) -> str | None:
    identities = {column.source.name for column in table.relation.columns if column.source.is_identity}
    return next((value.sql for own, value in rows.columns if own in identities), None)


def _listed_values(
    table: Stored, listed: Sequence[exp.Expr], rows: exp.Expr | None, expressions: Expressions
) -> str:
    if rows is None:
        return " DEFAULT VALUES"
    columns = filled_columns(table, listed)
    for row in rows.expressions:
        _require_same_number(row.expressions, columns)
    by_column = zip(columns, *(row.expressions for row in rows.expressions), strict=True)
    stored = [_of_one_column(nodes, column, expressions) for column, *nodes in by_column]
    spelled = clause("VALUES", map(bracketed, zip(*stored, strict=True)))
    return f" {bracketed(name(column.name) for column in columns)}\n{spelled}"


def _of_one_column(nodes: Sequence[exp.Expr], column: Column, expressions: Expressions) -> list[str]:
    """SQL Server gives the values of several rows one type before it stores them."""
    values = [None if is_default(node) else expressions.value(node) for node in nodes]
    given = [value for value in values if value is not None and value.type != NULL]
    if len({value.family for value in given}) > 1:
        values = [value and alike(value, common_type(given)) for value in values]
    return ["DEFAULT" if value is None else stored_in(value, column) for value in values]


def _assignments(
    table: Stored, nodes: Sequence[exp.Expr], expressions: Expressions, *, is_single: bool
) -> str:
    if not all(
        isinstance(each.this, exp.Column) and not isinstance(each.expression, exp.EQ) for each in nodes
    ):
        raise Untranslatable("rowferry doesn't translate an UPDATE that also sets variables.")
    columns = filled_columns(table, [each.this for each in nodes])
    design = table.relation.design
    unique = {c for index in (design.indexes if design else ()) if index.is_unique for c in index.columns}
    for each, column in zip(nodes, columns, strict=True):
        is_shifted = isinstance(each.expression, exp.Add | exp.Sub) and any(
            read.name.casefold() == each.this.name.casefold() for read in each.expression.find_all(exp.Column)
        )
        if is_shifted and column.source.name in unique and not is_single:
            raise Untranslatable(
                f"It shifts the key {column.source.name}, which Postgres tests after every row."
            )
    values = (
        _of_one_column([each.expression], column, expressions)[0]
        for each, column in zip(nodes, columns, strict=True)
    )
    return clause(
        "SET", (f"{name(column.name)} = {value}" for column, value in zip(columns, values, strict=True))
    )


def _change(node: exp.Expr, scope: Scope) -> Write:
    """An UPDATE or a DELETE. Its table may be named again in FROM, which in Postgres would be another."""
    expect_only(node, "this", "expressions", "from_", "joins", "where", "limit", "returning", "with_")
    joins = node.args.get("joins") or []
    listed = [node.args["from_"].this, *(join.this for join in joins)] if node.args.get("from_") else []
    target = _named_again(node, listed)
    table = written_table(target, scope)
    is_inner = not any(
        join.side or isinstance(join.this, exp.Lateral) or join.this.args.get("joins") for join in joins
    )
    reads_old = isinstance(node, exp.Update) and any(
        each.table.lower() == "deleted"
        for each in (node.args.get("returning") or exp.Null()).find_all(exp.Column)
    )
    is_picky = node.args.get("limit") or "readpast" in hints_of(node.this) | hints_of(target)
    if is_inner and not (is_picky or reads_old or any(each.args.get("pivots") for each in listed)):
        return _joined_change(node, table, target, listed, scope)
    return _change_by_key(node, table, target, scope)


def _named_again(node: exp.Expr, listed: Sequence[exp.Expr]) -> exp.Expr:
    """The table that is written: by its alias, else by its name if that is there once or once without an alias."""
    written: exp.Table = node.this
    own = own_name(written).casefold()
    if not written.db and (aliased := [each for each in listed if each.alias.casefold() == own]):
        return aliased[0]
    nested = (inner for each in listed for inner in each.walk(prune=lambda n: isinstance(n, exp.Select)))
    same = [
        each
        for each in nested
        if isinstance(each, exp.Table)
        and own_name(each).casefold() == own
        and (each.db or "dbo").casefold() == (written.db or "dbo").casefold()
    ]
    chosen = same if len(same) < 2 else [each for each in same if not each.alias]
    if same and not (len(chosen) == 1 and any(chosen[0] is each for each in listed)):
        raise Untranslatable(
            f"It is not clear which {own_name(written)} in its FROM is the one that it writes."
        )
    return chosen[0] if chosen else written


def _joined_change(
    node: exp.Expr, table: Stored, target: exp.Expr, listed: Sequence[exp.Expr], scope: Scope
) -> Write:
    tables, tests = Tables(scope, query), []
    hints = hints_of(target) | hints_of(node.this)
    head = tables.enter(table, target.alias or own_name(target), hints)
    written, others = scope.tables[0], []
    if listed and target is not node.this:
        # An ON sees only the tables before it, so they come into scope in their order.
        scope.tables.clear()
    for each in listed:
        if each is target:
            scope.tables.append(written)
        else:
            others.append(tables.table(each))
        if each.parent and (on := each.parent.args.get("on")):
            tests += expressions_in(scope, seeks=True).conditions(on)
    if any(rows.lock for rows in scope.tables if rows is not written):
        raise Untranslatable("Postgres can't lock the rows of a table that an UPDATE or a DELETE only reads.")
    if where := node.args.get("where"):
        tests += expressions_in(scope, seeks=True).conditions(where.this)
    return _spelled_change(node, table, head, written, written, others, tests, scope)


def _change_by_key(node: exp.Expr, table: Stored, target: exp.Expr, scope: Scope) -> Write:
    """The statement's own FROM finds the rows, and they are joined to the table by its key."""
    tables, top = Tables(scope, query), node.args.get("limit")
    own = target.alias or own_name(target)
    if target is node.this:
        if node.args.get("from_"):
            raise Untranslatable("rowferry translates this write only if its FROM names its table.")
        source = tables.enter(table, own, hints_of(target))
    else:
        source = "\n".join(tables.clause(node))
    old = next(rows for rows in scope.tables if rows.name == own)
    where = node.args.get("where")
    tests = expressions_in(scope, seeks=True).conditions(where.this) if where else []
    apart = scope.inner()
    head = Tables(apart, query).enter(table, "written", hints_of(node.this))
    new, key = apart.tables[0], _key_of(table)
    same = _same_row(key, new, old)
    if len(scope.tables) > 1:
        if top is None:
            return _spelled_change(node, table, head, new, old, [source], same + tests, scope)
        if isinstance(node, exp.Update) or node.args.get("returning") or not key:
            raise Untranslatable(
                "Over a join, rowferry translates TOP only in a plain DELETE from a table with a key."
            )
        keys = clause("SELECT DISTINCT", (dict(old.columns)[each].sql for each in key))
        lines = [keys, f"FROM {source}", *([all_of("WHERE", tests)] if tests else []), _limit(top, scope)]
        return _spelled_change(node, table, head, new, old, [_chosen_once(lines, old)], same, scope)
    lines = [
        f"SELECT *{', ctid' * (not key)}",
        f"FROM {source}",
        *([all_of("WHERE", tests)] if tests else []),
    ]
    lines += [] if top is None else [_limit(top, scope)]
    # The lock makes it read a row that another has just changed, as the write itself would.
    lines.append("FOR UPDATE" + " SKIP LOCKED" * ("readpast" in hints_of(target) | hints_of(node.this)))
    return _spelled_change(node, table, head, new, old, [_chosen_once(lines, old)], same, scope)


def _key_of(table: Stored) -> Sequence[str]:
    design = table.relation.design
    return next((index.columns for index in design.indexes if index.is_primary_key), ()) if design else ()


def _same_row(key: Sequence[str], new: Rows, old: Rows) -> list[str]:
    same = [f"{dict(new.columns)[each].sql} = {dict(old.columns)[each].sql}" for each in key]
    return same or [f"{new.alias}.ctid = {old.alias}.ctid"]


def _limit(top: exp.Expr, scope: Scope) -> str:
    if top.args["limit_options"].args.get("percent"):
        raise unknown(top)
    return f"LIMIT {row_count(top.expression, expressions_in(scope))}"


def _chosen_once(lines: Sequence[str], rows: Rows) -> str:
    """Without MATERIALIZED, Postgres may choose the rows anew for each that it writes."""
    chosen = "WITH chosen AS MATERIALIZED " + enclosed("\n".join(lines)) + "\nTABLE chosen"
    return f"{enclosed(chosen)} AS {rows.alias}"


def _spelled_change(
    node: exp.Expr,
    table: Stored,
    head: str,
    new: Rows,
    old: Rows,
    others: Sequence[str],
    tests: list[str],
    scope: Scope,
) -> Write:
    is_update = isinstance(node, exp.Update)
    lines = [f"UPDATE {head}" if is_update else f"DELETE FROM {head}"]
    if is_update:
        # With the row that is written as its own source, a change by another is not overwritten.
        current = [replace(new, name=old.name) if rows is old else rows for rows in scope.tables]
        expressions = expressions_in(replace(scope, tables=current))
        lines.append(_assignments(table, node.expressions, expressions, is_single=has_one_row(node, scope)))
    lines += [clause("FROM" if is_update else "USING", others)] * bool(others)
    lines += [all_of("WHERE", tests)] if tests else []
    seen = [replace(old, name="deleted"), *[replace(new, name="inserted")] * is_update]
    output = _output(
        node, replace(scope, tables=[*seen, *(rows for rows in scope.tables if rows is not old)])
    )
    return Write(table, compact("\n".join(lines)), "", output)


def _merge(node: exp.Expr, scope: Scope) -> Write:
    if node.args.get("returning"):
        raise Untranslatable("Before version 17, Postgres's MERGE has no OUTPUT.")
    expect_only(node, "this", "using", "on", "whens", "with_")
    table, tables = written_table(node.this, scope), Tables(scope, query)
    source = tables.table(node.args["using"])
    alone = replace(scope, tables=list(scope.tables))
    head = tables.enter(table, node.this.alias or own_name(node.this), hints_of(node.this))
    whens, marker = node.args["whens"].expressions, None
    by_source = any(when.args["source"] for when in whens)
    on = expressions_in(scope, seeks=not by_source).conditions(node.args["on"])
    if by_source:
        # Before version 17, Postgres's MERGE sees only the rows that its source names. So that names them all.
        require_equality(node.args["on"])
        old, apart, marker = scope.tables.pop(), scope.inner(), name(fresh_name("source", scope.uses.aliases))
        marked = f"({source} CROSS JOIN (SELECT true) AS {marker} (is_there))"
        source = enclosed(f"{marked}\n{all_of(f'FULL JOIN {head} ON', on)}")
        head = Tables(apart, query).enter(table, "written", set())
        on = _same_row(_key_of(table), apart.tables[0], old)
        scope.tables.append(replace(apart.tables[0], name=old.name))
    lines = [f"MERGE INTO {head}", f"USING {source}", all_of("ON", on)]
    for when in whens:
        has_row, then = when.args["matched"] or when.args["source"], when.args["then"]
        seen = (
            replace(scope, tables=scope.tables[-1:]) if when.args["source"] else scope if has_row else alone
        )
        expressions = expressions_in(seen)
        tests = [f"{marker}.is_there{' IS NULL' * bool(when.args['source'])}"] if marker and has_row else []
        tests += expressions.conditions(when.args["condition"]) if when.args["condition"] else []
        if isinstance(then, exp.Insert):
            action = "INSERT" + _listed_values(table, then.this.expressions, then.expression, expressions)
        elif isinstance(then, exp.Update):
            action = f"UPDATE {_assignments(table, then.expressions, expressions, is_single=False)}"
        else:
            action = "DELETE"
        case = " AND ".join([f"WHEN {'NOT ' * (not has_row)}MATCHED", *tests])
        lines += [f"{case} THEN", indented(action)]
    return Write(table, "\n".join(lines))


def _output(node: exp.Expr, scope: Scope) -> list[Named]:
    if (returning := node.args.get("returning")) is None:
        return []
    if returning.find(exp.Subquery):
        raise unknown(returning)
    return [column for each in returning.expressions for column in selected(each, expressions_in(scope))]
