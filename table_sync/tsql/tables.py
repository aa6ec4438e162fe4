"""The FROM clause: tables, joins, subqueries and functions, each entered into the query's scope."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from table_sync.model.columns import Family, TableName
from table_sync.tsql import calls, json_text, pivots
from table_sync.tsql.collating import exact
from table_sync.tsql.conversions import as_text, convert
from table_sync.tsql.expressions import Expressions
from table_sync.tsql.scope import Local, Named, Rows, Scope, fresh_name
from table_sync.tsql.selects import Query, named, typed_nulls
from table_sync.tsql.spelling import all_of, called, enclosed, name, outside_quotes, string, table_name
from table_sync.tsql.surroundings import Relation, Untranslatable
from table_sync.tsql.syntax import expect_only, unknown
from table_sync.tsql.typed import BIGINT, NOT_COPIED, Type, Value, column_value, spelled_type

_ROW_LOCKS = {"updlock", "xlock"}
# They also keep others from inserting, which in Postgres takes a lock on the table.
_TABLE_LOCKS = {"holdlock", "serializable", "tablockx"}


@dataclass(frozen=True)
class Stored:
    """A table or a view, as a statement names it."""

    relation: Relation
    sql: str
    # None for one of the routine's own.
    source: TableName | None = None
    is_writable: bool = True


@dataclass(frozen=True)
class Tables:
    scope: Scope
    subqueries: Callable[[exp.Expr, Scope], Query]

    @property
    def _expressions(self) -> Expressions:
        return Expressions(self.scope, self.subqueries, seeks=True)

    def clause(self, node: exp.Expr) -> list[str]:
        """The lines of a statement's FROM, without that word."""
        return self._joined(self.table(node.args["from_"].this), node, 0)

    def table(self, node: exp.Expr) -> str:
        first = len(self.scope.tables)
        if node.args.get("pivots"):
            sql = self._pivoted(node)
        elif isinstance(node, exp.Values) or (isinstance(node, exp.Subquery) and node.alias):
            # A derived table sees the queries around this one, and not its neighbours.
            sql = self._derived(node, node, replace(self.scope, tables=[]))
        elif isinstance(node, exp.Subquery):
            expect_only(node, "this", "joins")
            sql = self.table(node.this)
        elif isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier | exp.Parameter):
            expect_only(node, "this", "db", "catalog", "alias", "hints", "joins")
            sql = self.named_table(node)
        elif isinstance(node, exp.Table):
            expect_only(node, "this", "db", "catalog", "alias", "joins")
            sql = self._function(node, [part for part in (node.catalog, node.db) if part], node.this)
        else:
            raise unknown(node)
        return enclosed("\n".join(self._joined(sql, node, first))) if node.args.get("joins") else sql

    def named_table(self, node: exp.Table) -> str:
        own = own_name(node)
        if not node.db and own.casefold() in self.scope.common:
            sql, columns = self.scope.common[own.casefold()]
            return self._entered(sql, node.alias or own, columns)
        stored = self.stored(node)
        return self.enter(stored, node.alias or own, hints_of(node))

    def stored(self, node: exp.Table) -> Stored:
        uses, own = self.scope.uses, own_name(node)
        local: Local | None = uses.locals.get(own.casefold()) if own[0] == "#" or not node.db else None
        if local is not None:
            return Stored(local.relation, local.sql, None, local.is_writable)
        if own[0] in "#@":
            raise Untranslatable(f"It uses {own}, which it doesn't create itself.")
        parts = [node.catalog, node.db, own] if node.catalog else [part.name for part in node.parts]
        found = uses.find(parts, uses.surroundings.relations, "table or view")
        uses.relations.add(found)
        relation = uses.surroundings.relations[found]
        return Stored(relation, table_name(relation.target), found, relation.design is not None)

    def enter(self, stored: Stored, own: str, hints: set[str]) -> str:
        sql = self._entered(stored.sql, own, columns_of(stored.relation))
        rows, design, uses = self.scope.tables.pop(), stored.relation.design, self.scope.uses
        by_name = {column: value.sql for column, value in rows.columns}
        whole = (
            index for index in (design.indexes if design else ()) if index.is_unique and not index.is_filtered
        )
        keys = [frozenset(by_name[column] for column in index.columns) for index in whole]
        lock = ""
        if uses.locks is not None and stored.source is not None:
            if hints & _TABLE_LOCKS or ("tablock" in hints and hints & _ROW_LOCKS):
                uses.locks.append(f"LOCK TABLE {stored.sql} IN SHARE ROW EXCLUSIVE MODE;")
            elif hints & {*_ROW_LOCKS, "readpast", "repeatableread"}:
                strength = "UPDATE" if hints & _ROW_LOCKS else "SHARE"
                waits = " SKIP LOCKED" if "readpast" in hints else " NOWAIT" * ("nowait" in hints)
                lock = f"FOR {strength} OF {rows.alias}{waits}"
        self.scope.tables.append(replace(rows, keys=keys, lock=lock, may_hide=bool(design and design.period)))
        return sql

    def _joined(self, sql: str, node: exp.Expr, first: int) -> list[str]:
        lines, tables = [sql], self.scope.tables
        for join in node.args.get("joins") or []:
            expect_only(join, "this", "side", "kind", "on", "hint")
            before, side = len(tables), join.side
            if join.this.args.get("pivots"):
                raise Untranslatable("rowferry translates PIVOT and UNPIVOT only of the first table in FROM.")
            if isinstance(join.this, exp.Lateral):
                side = "" if join.this.args.get("cross_apply") else "LEFT"
                applied = self._applied(join.this)
                applied = f"LATERAL {applied}" if "(" in outside_quotes(applied) else applied
                lines.append(f"LEFT JOIN {applied} ON true" if side else f"CROSS JOIN {applied}")
            elif on := join.args.get("on"):
                table = self.table(join.this)
                if side == "FULL":
                    require_equality(on)
                tests = replace(self._expressions, seeks=side != "FULL").conditions(on)
                lines.append(all_of(f"{side} JOIN {table} ON".lstrip(), tests))
            elif join.kind == "CROSS":
                lines.append(f"CROSS JOIN {self.table(join.this)}")
            else:
                lines[-1] += f", {self.table(join.this)}"
            start, end = (
                first if side in ("RIGHT", "FULL") else before,
                before if side == "RIGHT" else len(tables),
            )
            if side:
                tables[start:end] = [rows.as_optional() for rows in tables[start:end]]
        return lines

    def _applied(self, node: exp.Expr) -> str:
        inner = node.this
        if isinstance(inner, exp.Subquery | exp.Values):
            return self._derived(node if node.alias else inner, inner, self.scope)
        *qualifiers, call = inner.flatten() if isinstance(inner, exp.Dot) else [inner]
        if isinstance(call, exp.Parameter | exp.Identifier) and len(qualifiers) < 2:
            alias, schema = node.args.get("alias"), qualifiers[0].copy() if qualifiers else None
            return self.named_table(exp.Table(this=call.copy(), db=schema, alias=alias and alias.copy()))
        return self._function(node, [each.name for each in qualifiers], call)

    def _derived(self, aliased: exp.Expr, node: exp.Expr, outer: Scope) -> str:
        if isinstance(node, exp.Subquery):
            expect_only(node, "this", "alias", "joins")
        inside = node.this if isinstance(node, exp.Subquery) else node
        return self._of_query(aliased.alias, aliased.alias_column_names, self.subqueries(inside, outer))

    def _of_query(self, own: str, names: Sequence[str], found: Query) -> str:
        found = typed_nulls(found)
        header, columns = named(found.columns, names)
        return f"{self._entered(enclosed(found.sql), own, columns)} {header}"

    def _pivoted(self, node: exp.Expr) -> str:
        source = node.copy()
        [pivot, *others] = source.args.pop("pivots")
        source.set("joins", None)
        if others:
            raise Untranslatable("rowferry translates only one PIVOT or UNPIVOT of a table.")
        outer = replace(self.scope, tables=[])
        trial = replace(outer, uses=replace(outer.uses, aliases=set(), sequences=set()), tables=[])
        Tables(trial, self.subqueries).table(source)
        select = pivots.as_select(source, pivot, [own for own, _ in trial.columns_of("")])
        return self._of_query(pivot.alias, (), self.subqueries(select, outer))

    def _function(self, aliased: exp.Expr, qualifiers: Sequence[str], call: exp.Expr) -> str:
        value_of = replace(self._expressions, seeks=False).value
        if isinstance(call, exp.OpenJSON):
            return self._of_query(aliased.alias or "items", (), self._json_rows(call, value_of))
        if not isinstance(call, exp.Anonymous):
            raise unknown(call)
        if call.name.lower() == "string_split" and not qualifiers:
            return self._split(aliased.alias or "parts", [value_of(each) for each in call.expressions])
        signature, sql = calls.function_call(
            [*qualifiers, call.name], call.expressions, self.scope.uses, value_of
        )
        if not signature.columns or aliased.alias_column_names:
            raise unknown(call)
        return self._entered(
            sql, aliased.alias or call.name, columns_of(Relation(signature.target, signature.columns))
        )

    def _split(self, own: str, arguments: Sequence[Value]) -> str:
        if len(arguments) not in (2, 3) or (len(arguments) == 3 and arguments[2].constant not in (0, 1)):
            raise Untranslatable("STRING_SPLIT takes a text and a separator.")
        text, separator = (as_text(each) for each in arguments[:2])
        if (
            not isinstance(separator.constant, str)
            or separator.constant.lower() != separator.constant.upper()
        ):
            raise Untranslatable("rowferry translates STRING_SPLIT only at a constant that is no letter.")
        whole = exact(text, self.scope.uses.surroundings)
        # The empty text has one part, where `string_to_table` would give none.
        parts = called("regexp_split_to_table", whole, string(f"***={separator.constant}"))
        type_ = Type("nvarchar" if text.type.is_unicode else "varchar", length=text.type.length)
        columns = [("value", Value("value", type_, collation=text.collation))]
        if len(arguments) == 3 and arguments[2].constant:
            parts, columns = f"{parts} WITH ORDINALITY", [*columns, ("ordinal", Value("ordinal", BIGINT))]
        return f"{self._entered(parts, own, columns)} ({', '.join(column for column, _ in columns)})"

    def _json_rows(self, call: exp.Expr, value_of: calls.Values) -> Query:
        path = call.args.get("path")
        node = json_text.at_path(json_text.document_of(value_of(call.this)), path and value_of(path))
        item = name(fresh_name("item", self.scope.uses.aliases))
        elements = f"json_array_elements(CASE json_typeof({node}) WHEN 'array' THEN {node} END)"
        if not call.expressions:
            members = f"SELECT * FROM json_each(CASE json_typeof({node}) WHEN 'object' THEN {node} END)"
            numbered = (
                f"SELECT (e.place - 1)::text, e.value FROM {elements} WITH ORDINALITY AS e (value, place)"
            )
            rows = enclosed(f"{members}\nUNION ALL\n{numbered}")
            key = Value(f"{item}.key", Type("nvarchar", length=4000), collation="Latin1_General_BIN2")
            value = Value(f"({item}.value #>> '{{}}')", json_text.LONG_TEXT)
            return Query([("key", key), ("value", value)], [f"FROM {rows} AS {item} (key, value)"])
        rows = enclosed(
            f"SELECT * FROM {elements}\nUNION ALL\nSELECT {node} WHERE json_typeof({node}) = 'object'"
        )
        columns = []
        for column in call.expressions:
            own, kind = column.args.get("path"), column.args["kind"]
            place = f"({item}.value -> {string(column.name)})"
            place = json_text.at_path(f"{item}.value", value_of(own)) if own else place
            found = json_text.fragment(place) if column.args.get("as_json") else json_text.scalar(place)
            to = spelled_type(kind.name, [size.name for size in kind.expressions], usual_length=1)
            if to.family is Family.TEXT:
                found = replace(found, type=Type("varchar"))
            columns.append((column.name, convert(found, to)))
        return Query(columns, [f"FROM {rows} AS {item} (value)"])

    def _entered(self, sql: str, own: str, columns: Sequence[Named]) -> str:
        """Puts the columns in scope, under an alias that no other table of the statement has."""
        alias = name(fresh_name(own.lstrip("#@"), self.scope.uses.aliases))
        seen = [(column, value.seen_as(f"{alias}.{value.sql}")) for column, value in columns]
        self.scope.tables.append(Rows(own, seen, alias))
        return sql if sql == alias or sql.endswith(f".{alias}") else f"{sql} AS {alias}"


def require_equality(on: exp.Expr) -> None:
    """Of a FULL JOIN, which Postgres would refuse only when it runs."""
    on = on.unnest()
    pairs = (test for test in (on.flatten() if isinstance(on, exp.And) else [on]) if isinstance(test, exp.EQ))
    if on.find(exp.Column) and not any(
        e.this.find(exp.Column) and e.expression.find(exp.Column) for e in pairs
    ):
        raise Untranslatable("Postgres keeps the unmatched rows of both sides only where ON has an equality.")


def own_name(node: exp.Expr) -> str:
    return f"@{node.this.name}" if isinstance(node.this, exp.Parameter) else node.name


def hints_of(node: exp.Expr) -> set[str]:
    return {word.name.lower() for hint in node.args.get("hints") or [] for word in hint.expressions}


def columns_of(relation: Relation) -> list[Named]:
    """Those that the source has, in its order. The pieces of a time that the target adds are not among them."""
    design = relation.design
    held = {column.source.name: column for column in relation.columns if column.source.part is None}
    indexed = {column for index in design.indexes for column in index.columns} if design else relation.indexed
    columns = []
    for source in design.table.columns if design else [column.source for column in held.values()]:
        value = Value(name(source.name), NOT_COPIED)
        if column := held.get(source.name):
            is_never_null = design is not None and not source.nullable
            value = column_value(name(column.name), column)
            # Which type a view's column has is Postgres's choice.
            held_as = value.held_as if design else ""
            value = replace(
                value, is_indexed=source.name in indexed, is_never_null=is_never_null, held_as=held_as
            )
        columns.append((source.name, value))
    return columns
