"""An expression as SQL Server stores it: names in brackets, numbers in parentheses, BETWEEN and IN spelled out.

Microsoft documents where it stands (sys-check-constraints-transact-sql.md) but not its form, so details may differ.
"""

from dataclasses import dataclass

from sqlglot import exp

from demo_stack.standin.catalog import Database, Module, Table
from demo_stack.standin.errors import unsupported
from demo_stack.standin.sqltypes import MAX, SCALED_MOMENTS, SqlType
from demo_stack.standin.tsql.syntax import COMPARISONS, OPERATORS, Reader

_FACTORS = (exp.Mul, exp.Div, exp.Mod)
_WITH_DATE_PART = ("DATEADD", "DATEDIFF", "DATEDIFF_BIG", "DATEPART")


def stored_form(text: str, table: Table, database: Database) -> str:
    return f"({_Writer(table, database).write(Reader(text).condition())})"


def users_function(call: exp.Expr, database: Database) -> Module | None:
    """The parser reads `dbo.Name(…)` as a method of the column `dbo`."""
    owner = call.expressions[0] if call.name.startswith(".") else None
    return (
        database.find(database.modules, [owner.name, call.name[1:]])
        if isinstance(owner, exp.Column)
        else None
    )


def _bracketed(*names: str) -> str:
    return ".".join(f"[{name.replace(']', ']]')}]" for name in names)


def _bare(node: exp.Expr) -> exp.Expr:
    """Without its parentheses, and as AND or OR where it is BETWEEN or IN."""
    node = node.unnest()
    if isinstance(node, exp.Between):
        low = exp.GTE(this=node.this.copy(), expression=node.args["low"].copy())
        return exp.And(
            this=low, expression=exp.LTE(this=node.this.copy(), expression=node.args["high"].copy())
        )
    if isinstance(node, exp.In):
        tests: list[exp.Expr] = [exp.EQ(this=node.this.copy(), expression=m.copy()) for m in node.expressions]
        node = tests.pop()
        while tests:
            node = exp.Or(this=node, expression=tests.pop())
    return node


def _type(type_: SqlType) -> str:
    if type_.family == "decimal":
        return f"[{type_.name}]({type_.precision},{type_.scale})"
    if type_.name in SCALED_MOMENTS:
        return f"[{type_.name}]({type_.scale})"
    return (
        f"[{type_.name}]({'max' if type_.length == MAX else type_.length})"
        if type_.length
        else f"[{type_.name}]"
    )


@dataclass
class _Writer:
    table: Table
    database: Database

    def write(self, node: exp.Expr) -> str:
        match node := _bare(node):
            case exp.Literal() | exp.Neg() if node.is_number:
                return f"({node.sql()})"
            case exp.Literal() | exp.National():
                return "{}'{}'".format("N" * isinstance(node, exp.National), node.this.replace("'", "''"))
            case exp.HexString():
                return f"0x{node.this.upper()}"
            case exp.Null():
                return "NULL"
            case exp.Column():
                column = self.table.find_column(node.name)
                return _bracketed(column.name if column else node.name)
            case exp.NextValueFor():
                return f"NEXT VALUE FOR {_bracketed(*node.this)}"
            case exp.Neg():
                return f" -{self._operand(node.this, *OPERATORS)}"
            case exp.Convert():
                style = "" if node.args["style"] is None else f",({node.args['style']})"
                return f"CONVERT({_type(node.args['to'])},{self.write(node.this)}{style})"
            case exp.Collate():
                return f"({self.write(node.this)}) collate {node.expression.name}"
            case exp.Case():
                return self._case(node)
            case exp.Anonymous():
                return self._call(node)
        if operator := OPERATORS.get(type(node)):
            # Only a product inside a sum goes without parentheses.
            enclosed = [kind for kind in OPERATORS if isinstance(node, _FACTORS) or kind not in _FACTORS]
            return operator.join(self._operand(side, *enclosed) for side in (node.this, node.expression))
        return self._condition(node)

    def _condition(self, node: exp.Expr) -> str:
        match node:
            case exp.And():
                return f"{self._operand(node.this, exp.Or)} AND {self._operand(node.expression, exp.And, exp.Or)}"
            case exp.Or():
                return f"{self.write(node.this)} OR {self._operand(node.expression, exp.Or)}"
            case exp.Not() if isinstance(node.this, exp.Is):
                return f"{self.write(node.this.this)} IS NOT NULL"
            case exp.Not():
                return f"NOT {self._operand(node.this, exp.And, exp.Or)}"
            case exp.Is():
                return f"{self.write(node.this)} IS {'NOT ' if node.args.get('negate') else ''}NULL"
            case exp.Like():
                negation = "NOT " if node.args.get("negate") else ""
                return f"{negation}{self.write(node.this)} like {self.write(node.expression)}"
            case exp.Escape():
                return f"{self.write(node.this)} escape {self.write(node.expression)} "
        if operator := COMPARISONS.get(type(node)):
            return operator.join(self._operand(side, *OPERATORS) for side in (node.this, node.expression))
        raise unsupported(f"{node.key.upper()} in a definition")

    def _operand(self, node: exp.Expr, *enclosed: type) -> str:
        return f"({self.write(node)})" if isinstance(_bare(node), enclosed) else self.write(node)

    def _case(self, node: exp.Case) -> str:
        words = ["case", *([self.write(node.this)] if node.this else [])]
        for branch in node.args["ifs"]:
            words += ["when", self.write(branch.this), "then", self.write(branch.args["true"])]
        otherwise = node.args.get("default")
        return " ".join([*words, f"else {self.write(otherwise)}" if otherwise else "", "end"])

    def _call(self, node: exp.Anonymous) -> str:
        name, arguments = node.name, node.expressions
        if function := users_function(node, self.database):
            return f"{_bracketed(function.schema, function.name)}({','.join(map(self.write, arguments[1:]))})"
        if name.startswith("."):
            return f"{self.write(arguments[0])}.{_bracketed(name[1:])}({','.join(map(self.write, arguments[1:]))})"
        if name == "IIF":
            return "case when {} then {} else {} end".format(*map(self.write, arguments))
        if name in ("YEAR", "MONTH", "DAY"):
            return f"datepart({name.lower()},{self.write(arguments[0])})"
        written = list(map(self.write, arguments))
        if name in _WITH_DATE_PART:
            written[0] = arguments[0].name.lower()
        return f"{name.lower()}({','.join(written)})"
